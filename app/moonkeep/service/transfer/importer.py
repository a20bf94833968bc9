"""The `import.*` methods: find, preview and import other tools' stores and notes."""

import logging
import time

from moonkeep.api.methods.transfer import (
    FindImportSources,
    ImportReport,
    ImportRequest,
    ImportSourceList,
    PreviewImport,
    RunImport,
)
from moonkeep.api.types import Session
from moonkeep.common.errors import ConflictError, MoonkeepError, NotFoundError, ValidationError
from moonkeep.common.i18n import tr
from moonkeep.common.jobs import run_in_thread
from moonkeep.importers.formats import read_source
from moonkeep.importers.source import ConversationSwitches
from moonkeep.service.conversations.repository import ConversationRepository
from moonkeep.service.notes.follower import Follower
from moonkeep.service.runtime.rpc_method import register_rpc_method
from moonkeep.service.runtime.scheduler import Caller, Job
from moonkeep.service.state.context import ServiceContext
from moonkeep.service.transfer.files import parse_absolute_path
from moonkeep.service.transfer.import_report import create_report
from moonkeep.service.transfer.import_run import ImportRun
from moonkeep.service.transfer.workspace_mapper import WorkspaceMapper

logger = logging.getLogger(__name__)

_RECORDS_PER_PROGRESS_EVENT = 1000


class Importer:
    def __init__(
        self, context: ServiceContext, conversations: ConversationRepository, follower: Follower
    ) -> None:
        self._context, self._conversations, self._follower = context, conversations, follower
        self._discovery = follower.discovery

    @register_rpc_method(FindImportSources)
    def find_sources(self, request: FindImportSources) -> Job[ImportSourceList]:
        sources = yield from run_in_thread(self._discovery.find_sources)
        return {
            "items": [
                {"path": str(path), "format": source_format, "folder": str(directory) if directory else None}
                for path, source_format, directory in sources
            ]
        }

    @register_rpc_method(PreviewImport)
    def preview_import(self, request: PreviewImport, caller: Caller) -> Job[ImportReport]:
        return self._process_source(request, caller, should_commit=False)

    @register_rpc_method(RunImport)
    def run_import(self, request: RunImport, caller: Caller) -> Job[ImportReport]:
        start_time = time.perf_counter()
        if request.remap:  # only a pass over all records shows whether every key matches a workspace
            yield from self._process_source(request, caller, should_commit=False)
        report = yield from self._context.bulk_changes.run_exclusively(
            self._process_source(request, caller, should_commit=True, expected_digest=request.digest)
        )
        logger.info(
            "Imported %s records: %d added, %d updated, %d skipped",
            report["format"],
            report["added"],
            report["updated"],
            report["skipped"],
        )
        logger.debug("The import took %.2f s", time.perf_counter() - start_time)
        return report

    def _process_source(
        self,
        request: ImportRequest,
        caller: Caller,
        *,
        should_commit: bool,
        expected_digest: str | None = None,
    ) -> Job[ImportReport]:
        context, path = self._context, parse_absolute_path(request.path)
        source = yield from run_in_thread(lambda: read_source(path, self._discovery))
        if expected_digest not in (None, source.digest):
            raise ConflictError(tr("{path} has changed since the preview. Preview it again.", path=path))
        report = create_report(path, source)
        report["warnings"] += () if request.workspace or request.remap else source.warnings
        mapper = WorkspaceMapper(context, source.workspaces, request.workspace, request.remap or {})
        task_name, published_count = "import" if should_commit else "preview", 0

        def on_progress(record_count: int) -> None:
            nonlocal published_count
            if record_count >= published_count + _RECORDS_PER_PROGRESS_EVENT:
                published_count = record_count
                total_count = max(source.estimated_count, record_count + 1)
                context.events.publish_progress(caller, task_name, record_count, total_count)

        yield from context.memory_index.build_content_index()
        run = ImportRun(
            context,
            source,
            report,
            mapper,
            share_profile=request.share_profile,
            should_commit=should_commit,
            excluded_ids=frozenset(request.exclude or ()),
        )
        try:
            yield from run.process_records(on_progress)
            if source.note_files:
                yield from self._follower.import_notes(
                    request, source, report, on_progress, should_commit=should_commit, mapper=mapper
                )
        except MoonkeepError as error:
            if report["change_set"] is None:
                raise
            raise type(error)(
                tr("{cause} Part of {path} was imported. Import it again to finish.", cause=error, path=path)
            ) from error
        finally:
            if published_count:
                context.events.publish_progress(caller, task_name, published_count, published_count)
        if should_commit:
            for switches in source.switches:
                self._import_switches(switches)
                yield None
        elif unused_names := mapper.list_unused_remaps():
            raise NotFoundError(
                tr(
                    "{path} has no workspace {name}."
                    " Preview the import without remapping to list its workspaces.",
                    path=path,
                    name=unused_names[0],
                )
            )
        if report["problems"] and not report["total"]:
            raise ValidationError(
                tr("No memory in {path} could be read. {problem}", path=path, problem=report["problems"][0])
            )
        return report

    def _import_switches(self, switches: ConversationSwitches) -> None:
        """Store `switches`, unless the conversation is already known: then its current switches stay."""
        if self._conversations.get_conversation(switches.conversation_id) is None:
            conversation, _ = self._conversations.resolve_session(Session(switches.conversation_id))
            conversation.recall, conversation.writing = switches.recall, switches.writing
            conversation.consolidation = switches.consolidation
            self._conversations.save_conversation(conversation)
