"""The `learn.*` methods."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path

from moonkeep.api.methods.learning import (
    LearningResult,
    ScanTranscripts,
    SendExcerpts,
    SkipExcerpts,
    StopLearning,
    TranscriptScan,
)
from moonkeep.api.types import Session
from moonkeep.common.errors import ConflictError, MoonkeepError, NotFoundError, ValidationError
from moonkeep.common.i18n import tr
from moonkeep.common.jobs import run_in_thread
from moonkeep.common.slices import map_in_slices
from moonkeep.core.capabilities import get_capabilities
from moonkeep.core.ids import find_id
from moonkeep.core.secrets import mask_secrets
from moonkeep.core.workspace import Workspace
from moonkeep.importers.discovery import SourceDiscovery
from moonkeep.importers.transcripts.scanner import (
    READERS,
    ScannedTranscript,
    TranscriptFile,
    iter_transcript_files,
)
from moonkeep.service.conversations.repository import ConversationRepository
from moonkeep.service.inbox.repository import MAX_PENDING_ITEMS
from moonkeep.service.inbox.submissions import Inbox
from moonkeep.service.learning.batches import Batch, build_batches
from moonkeep.service.learning.excerpts import Excerpt, ExcerptCollector
from moonkeep.service.learning.repository import TranscriptRepository
from moonkeep.service.learning.scan_process import ScanInterruptedError, ScanProcess, start_scan_process
from moonkeep.service.runtime.rpc_method import register_rpc_method
from moonkeep.service.runtime.scheduler import Caller, Job
from moonkeep.service.state.context import ServiceContext
from moonkeep.service.state.erasure_registry import ErasedMemories
from moonkeep.service.tasks.agent_launcher import AgentLauncher, AgentProcess, AgentRun, AgentRunResult


class LearningMethods:
    def __init__(
        self,
        context: ServiceContext,
        conversations: ConversationRepository,
        inbox: Inbox,
        launcher: AgentLauncher,
    ) -> None:
        self._context, self._conversations, self._inbox, self._launcher = (
            context,
            conversations,
            inbox,
            launcher,
        )
        self._repository = TranscriptRepository(context)
        # The excerpts that the last scan showed, by id. Nothing else can be sent.
        self._excerpts: dict[str, Excerpt] = {}
        # The client whose scan or send is running.
        self._owner: Caller | None = None
        self._is_stopping = False
        self._scan_process: ScanProcess | None = None
        self._agent_process: AgentProcess | None = None
        context.erasure_registry.register_store(self)

    @register_rpc_method(ScanTranscripts)
    def scan_transcripts(self, request: ScanTranscripts, caller: Caller) -> Job[TranscriptScan]:
        _validate_agent(request.agent)
        context = self._context
        scope = context.workspaces.resolve_workspace(request.workspace) if request.workspace else None
        with self._run_exclusively(caller):
            files = yield from _list_files(request.environment or os.environ)
            versions = self._repository.get_versions()
            yield from self._repository.delete_transcripts(versions.keys() - {file.path for file in files})
            files = [file for file in files if request.agent in (None, file.agent)]
            changed_files = [file for file in files if versions.get(file.path) != file.version]
            if changed_files and not self._is_stopping:
                yield from self._read_files(changed_files, caller)
            collector, skipped_line_count, unreadable_count = ExcerptCollector(), 0, 0
            for file in files:
                yield None
                if (transcript := self._repository.load_transcript(file.path)) is None:
                    unreadable_count += 1
                    continue
                skipped_line_count += transcript.skipped_line_count
                if (workspace := self._find_workspace(transcript)) and (
                    not scope or scope.id == workspace.id
                ):
                    collector.add_transcript(transcript, workspace)
            excerpts = yield from collector.build_excerpts(self._repository.get_handled_ids())
            shown = sorted(excerpts, key=attrgetter("rank"), reverse=True)[: request.limit]
            batches = build_batches(context, self._inbox, shown)
            token_counts = yield from map_in_slices(Batch.estimate_tokens, batches)
            if self._is_stopping:  # after an erase, `excerpts` may quote the erased text
                raise ScanInterruptedError
        self._excerpts = {excerpt.finding.id: excerpt for excerpt in shown}
        return {
            "items": [excerpt.serialize() for excerpt in shown],
            "total": len(excerpts),
            "tokens": sum(token_counts),
            "transcripts": len(files),
            "read_transcripts": len(changed_files),
            "unreadable_transcripts": unreadable_count,
            "skipped_lines": skipped_line_count,
        }

    @register_rpc_method(SendExcerpts)
    def send_excerpts(self, request: SendExcerpts, caller: Caller) -> Job[LearningResult]:
        _validate_agent(request.via)
        excerpts = self._get_excerpts(request.ids)
        sent_count = token_count = 0
        item_ids, errors = set[str](), dict[str, str]()
        with self._run_exclusively(caller):
            for batch in build_batches(self._context, self._inbox, excerpts):
                agent = request.via or batch.excerpts[0].agent
                if self._is_stopping or agent in errors:
                    continue
                self._context.events.publish_progress(caller, "learn", sent_count, len(excerpts))
                result = yield from self._run_batch(batch, agent, request.environment or os.environ)
                token_count += result.token_count or 0
                item_ids |= batch.item_ids
                # A run that reached its step limit would do so again, at the same cost.
                if result.outcome in ("completed", "exhausted"):
                    self._mark_handled(batch.excerpts)
                    sent_count += len(batch.excerpts)
                elif result.outcome == "failed":
                    errors[agent] = f"{get_capabilities(agent).title}: {mask_secrets(result.error_message)}"
        return {
            "sent": sent_count,
            "suggestions": len(item_ids),
            "tokens": token_count,
            "errors": list(errors.values()),
        }

    @register_rpc_method(SkipExcerpts)
    def skip_excerpts(self, request: SkipExcerpts) -> None:
        # An id that is already handled is no error, so that `learn --skip ID` can be repeated.
        handled_ids = self._repository.get_handled_ids()
        all_ids = {*self._excerpts, *handled_ids}
        ids = (find_id(reference, all_ids) or reference for reference in request.ids)
        new_ids = [excerpt_id for excerpt_id in ids if excerpt_id not in handled_ids]
        self._mark_handled(self._get_excerpts(new_ids))

    @register_rpc_method(StopLearning)
    def stop_learning(self, request: StopLearning) -> None:
        self.close()

    def scrub_erased(self, erased: ErasedMemories) -> None:
        self._excerpts = {}
        self.close()

    def close(self) -> None:
        """End the running scan or send. What it has finished is kept."""
        self._is_stopping = True
        if self._scan_process:
            self._scan_process.kill()
        if self._agent_process:
            self._agent_process.stop()

    @contextmanager
    def _run_exclusively(self, caller: Caller) -> Iterator[None]:
        if self._owner:
            raise ConflictError(tr("Moonkeep is already learning from transcripts. Wait until it ends."))
        self._owner, self._is_stopping = caller, False
        caller.add_close_callback(lambda: self.close() if self._owner is caller else None)
        try:
            yield
        finally:
            self._owner = self._scan_process = self._agent_process = None

    def _read_files(self, files: Sequence[TranscriptFile], caller: Caller) -> Job[None]:
        read_bytes, total_bytes, reported_percent = 0, sum(file.size for file in files), -1
        with start_scan_process(files) as process:
            self._scan_process = process
            for file in files:
                if transcript := (yield from process.read_result()):
                    self._repository.save_transcript(file, transcript)
                read_bytes += file.size
                if (percent := 100 * read_bytes // max(total_bytes, 1)) != reported_percent:
                    reported_percent = percent
                    self._context.events.publish_progress(caller, "learn_scan", read_bytes, total_bytes)

    def _find_workspace(self, transcript: ScannedTranscript) -> Workspace | None:
        """Return `None` if `transcript` has no findings, or if the user has turned memory off for it."""
        if not transcript.findings or "\0" in transcript.cwd:
            return None
        workspace = self._context.workspaces.resolve_directory(transcript.cwd)
        conversation = self._conversations.get_conversation(transcript.session_id)
        is_disabled = self._context.access_policy.get_disabled_reason(workspace)
        return None if is_disabled or (conversation and not conversation.writing) else workspace

    def _run_batch(self, batch: Batch, agent: str, environment: Mapping[str, str]) -> Job[AgentRunResult]:
        workspaces = (item.workspace for excerpt in batch.excerpts for item in excerpt.occurrences)
        for workspace in {workspace.id: workspace for workspace in workspaces}.values():
            if reason := self._context.access_policy.get_disabled_reason(workspace):
                return AgentRunResult("failed", reason)
        if self._inbox.repository.item_count + len(batch.excerpts) > MAX_PENDING_ITEMS:
            return AgentRunResult("failed", tr("The inbox is nearly full. Review it first."))
        # As a subagent, the run stays out of the list of conversations.
        cwd = batch.excerpts[0].occurrences[0].cwd
        session = Session(id=f"learn-{batch.excerpts[0].finding.id}", cwd=cwd, agent=agent, subagent=True)
        run = AgentRun(
            agent=agent, prompt=batch.render_prompt(), session=session, writer=batch, environment=environment
        )
        try:
            process = self._agent_process = self._launcher.start_run(run)
        except MoonkeepError as error:
            return AgentRunResult("failed", str(error))
        yield process.result
        return process.result.result()

    def _get_excerpts(self, excerpt_ids: Sequence[str]) -> list[Excerpt]:
        if unknown_ids := set(excerpt_ids) - self._excerpts.keys():
            raise NotFoundError(
                tr("Excerpt {id} is not in the last scan. Scan again.", id=min(unknown_ids)[:80])
            )
        return [self._excerpts[excerpt_id] for excerpt_id in dict.fromkeys(excerpt_ids)]

    def _mark_handled(self, excerpts: Sequence[Excerpt]) -> None:
        self._repository.mark_handled(item.finding.id for excerpt in excerpts for item in excerpt.occurrences)
        for excerpt in excerpts:
            self._excerpts.pop(excerpt.finding.id, None)


def _list_files(environment: Mapping[str, str]) -> Job[list[TranscriptFile]]:
    home = Path(environment.get("USERPROFILE" if os.name == "nt" else "HOME") or Path.home())
    return run_in_thread(lambda: list(iter_transcript_files(SourceDiscovery(home, environment))))


def _validate_agent(name: str | None) -> None:
    if name is not None and name not in READERS:
        raise ValidationError(
            tr("Unknown agent {name}. Use: {names}.", name=name[:40], names=", ".join(READERS))
        )
