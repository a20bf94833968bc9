"""The `share.*` methods, which write memories into a repository's AGENTS.md."""

import codecs
import difflib
import hashlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from moonkeep.api.methods.transfer import PreviewShare, RunShare, ShareRequest, ShareResult
from moonkeep.common.atomic_file import write_file_atomically
from moonkeep.common.errors import ConflictError, StorageError, ValidationError
from moonkeep.common.i18n import tr
from moonkeep.common.jobs import run_in_thread
from moonkeep.common.slices import map_in_slices
from moonkeep.common.text_decoding import decode_text
from moonkeep.core.changes import revise_memory
from moonkeep.core.memory import GLOBAL_WORKSPACE_ID, Memory
from moonkeep.core.secrets import find_secrets
from moonkeep.importers.discovery import find_checkout_root
from moonkeep.importers.formats import read_notes_source
from moonkeep.importers.note_files import MAX_NOTES_BYTES
from moonkeep.importers.shared_notes import format_note_text, insert_notes, list_note_texts
from moonkeep.service.notes.follower import Follower
from moonkeep.service.notes.matching import NoteMatcher
from moonkeep.service.runtime.rpc_method import register_rpc_method
from moonkeep.service.runtime.scheduler import Job
from moonkeep.service.state.context import ServiceContext
from moonkeep.service.transfer.import_report import create_report
from moonkeep.service.transfer.workspace_mapper import WorkspaceMapper
from moonkeep.storage.change_set_writer import ChangeSetWriter, split_into_batches

_FILENAME = "AGENTS.md"


class _SharePlan(NamedTuple):
    path: Path
    memories: list[Memory]
    old_data: bytes
    new_data: bytes
    result: ShareResult


class Sharing:
    def __init__(self, context: ServiceContext, follower: Follower) -> None:
        self._context, self._follower = context, follower

    @register_rpc_method(PreviewShare)
    def preview_share(self, request: PreviewShare) -> Job[ShareResult]:
        return (yield from self._plan_share(request)).result

    @register_rpc_method(RunShare)
    def run_share(self, request: RunShare) -> Job[ShareResult]:
        # Earlier changes to the file come first. Afterwards its other notes would count as seen.
        yield from self._follower.sync_sources(list(self._follower.repository.sources))
        return (yield from self._follower.run_exclusively(self._write_notes(request)))

    def _write_notes(self, request: RunShare) -> Job[ShareResult]:
        path, memories, old_data, new_data, result = yield from self._plan_share(request)
        stored = self._context.store.memories
        if (
            request.digest not in (None, result["digest"])
            or any(stored.get(memory.id) is not memory for memory in memories)
            or _read_file(path) != old_data
        ):
            raise ConflictError(
                tr("{path} or a memory has changed since the preview. Preview it again.", path=path)
            )
        if not memories:
            return result
        self._context.store.check_writable()
        try:
            path.touch()  # with the user's umask, which the atomic write then preserves
            write_file_atomically(path, new_data, preserve_mode=True)
        except OSError as error:
            raise StorageError(
                tr("Cannot write {path}: {cause}. Check its permissions.", path=path, cause=error.strerror)
            ) from None
        result["change_set"] = yield from self._link_memories(path, memories)
        return result

    def _link_memories(self, path: Path, memories: Sequence[Memory]) -> Job[int | None]:
        """Make `memories` follow their new notes, without importing the other notes in the file."""
        context, follower = self._context, self._follower
        content = read_notes_source(path, follower.discovery)
        mapper = WorkspaceMapper(context, {}, None, {})
        reading = follower.create_reading(path, content, mapper)
        matcher = NoteMatcher(context, follower.repository, create_report(path, content))
        yield from matcher.match_notes([reading], lambda _: None)
        ids_by_text = {format_note_text(memory.content): memory.id for memory in memories}
        writer = ChangeSetWriter(context.store, action="share", reason=str(path))
        for matches in split_into_batches(matcher.matches, lambda match: match.note.content):
            changes = []
            for match in matches:
                link, note = match.link, match.note
                link.key, link.files = match.key, link.files | match.files
                if memory := context.store.memories.get(ids_by_text.pop(note.content, "")):
                    mapper.register_destination(match.workspace_key)
                    follower.repository.delete_links(memory.id)
                    link.memory_id = memory.id
                    link.record_note(note)
                    # Another request may have edited the memory since the file was written.
                    text = (
                        note.content if format_note_text(memory.content) == note.content else memory.content
                    )
                    changes.append(revise_memory(memory, context.clock(), content=text, origin=note.origin))
            writer.commit_changes(changes)
            follower.repository.save_links(match.link for match in matches)
            yield None
        follower.save_reading(reading, matcher)
        return writer.change_set_id

    def _plan_share(self, request: ShareRequest) -> Job[_SharePlan]:
        found = yield from map_in_slices(self._find_shareable_memory, request.ids)
        memories = list({memory.id: memory for memory in found}.values())
        path = self._find_directory(request.workspace, memories) / _FILENAME
        return (yield from run_in_thread(partial(_build_plan, path, memories)))

    def _find_shareable_memory(self, memory_id: str) -> Memory:
        memory = self._context.memory_index.find_memory(memory_id)
        if memory.locked or find_secrets(memory) or memory.state != "active":
            raise ValidationError(
                tr(
                    "Memory {id} is locked, has a secret or is not active, so it cannot be shared.",
                    id=memory.id,
                )
            )
        return memory

    def _find_directory(self, reference: str | None, memories: Sequence[Memory]) -> Path:
        """Return the checkout that `reference` names, or else the first of the memories' workspace."""
        references = (
            {reference} if reference else {memory.workspace for memory in memories} - {GLOBAL_WORKSPACE_ID}
        )
        if not memories or len(references) != 1 or GLOBAL_WORKSPACE_ID in references:
            raise ValidationError(
                tr("Choose memories of one repository, or name the repository as the workspace.")
            )
        (reference,) = references
        workspace = self._context.workspaces.resolve_workspace(reference)
        checkout = find_checkout_root(Path(reference), Path.home()) if Path(reference).is_absolute() else None
        if directory := checkout or next(filter(Path.is_dir, map(Path, workspace.paths)), None):
            return directory
        raise ValidationError(
            tr("The workspace {name} has no directory on this computer.", name=workspace.name)
        )


def _build_plan(path: Path, memories: list[Memory]) -> _SharePlan:
    data = _read_file(path)
    old_text = decode_text(data, path)
    present_texts = set(list_note_texts(old_text))
    new_memories = {format_note_text(memory.content): memory for memory in memories}
    memories = [memory for text, memory in new_memories.items() if text not in present_texts]
    new_text = insert_notes(old_text, memories)
    if not new_memories.keys() <= set(list_note_texts(new_text)):
        raise ValidationError(
            tr(
                "A memory would not be read back from {path} as one note. Reword the memory, or close"
                " the code block or comment at the end of the file.",
                path=path,
            )
        )
    diff = difflib.unified_diff(
        old_text.splitlines(), new_text.splitlines(), _FILENAME, _FILENAME, lineterm=""
    )
    new_data = (codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b"") + new_text.encode()
    result: ShareResult = {
        "path": str(path),
        "diff": "\n".join(diff),
        "digest": hashlib.sha256(new_data).hexdigest(),
        "memories": len(memories),
        "change_set": None,
    }
    return _SharePlan(path, memories, data, new_data, result)


def _read_file(path: Path) -> bytes:
    if not path.resolve().is_relative_to(path.parent.resolve()):
        raise ValidationError(
            tr("{path} links to a file outside the repository. Remove the link.", path=path)
        )
    try:
        if path.stat().st_size > MAX_NOTES_BYTES or not path.is_file():
            raise ValidationError(tr("{path} is too large, or is not a regular file.", path=path))
        return path.read_bytes()
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise StorageError(
            tr(
                "Cannot read {path}: {cause}. Check the path and its permissions.",
                path=path,
                cause=error.strerror,
            )
        ) from None
