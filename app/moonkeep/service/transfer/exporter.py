"""The `export.write` method."""

import logging
from itertools import chain
from pathlib import Path

from moonkeep.api.methods.transfer import ExportResult, WriteExport
from moonkeep.common.atomic_file import write_file_atomically
from moonkeep.common.errors import StorageError, ValidationError
from moonkeep.common.i18n import tr
from moonkeep.common.jobs import run_in_thread
from moonkeep.common.slices import map_in_slices, run_in_slices
from moonkeep.core.memory import Memory
from moonkeep.importers.moonkeep_markdown import encode_markdown, get_section_key
from moonkeep.service.runtime.rpc_method import register_rpc_method
from moonkeep.service.runtime.scheduler import Job
from moonkeep.service.state.context import ServiceContext
from moonkeep.service.transfer.files import parse_absolute_path
from moonkeep.storage.document import Document, encode_document
from moonkeep.storage.files import list_wal_files

logger = logging.getLogger(__name__)


class Exporter:
    def __init__(self, context: ServiceContext) -> None:
        self._context = context

    @register_rpc_method(WriteExport)
    def write_export(self, request: WriteExport) -> Job[ExportResult]:
        output_path = self._validate_output_path(parse_absolute_path(request.path))
        export_format = request.format or (
            "markdown" if output_path.suffix.lower() in (".md", ".markdown") else "json"
        )
        store_document = self._context.store.to_document()
        resolver = self._context.workspaces
        aliases = resolver.resolve_workspace(request.workspace).get_aliases() if request.workspace else None
        selected = [
            memory
            for memory in store_document.memories
            if (not aliases or memory.workspace in aliases)
            and (export_format == "json" or memory.state != "trashed")
        ]
        # Omit locked memories entirely: a placeholder with the same id could later overwrite the real text.
        exported = selected if request.reveal else [memory for memory in selected if not memory.locked]
        # No store id or revision, so that using the export as memory.json deletes no omitted memory.
        document = Document(
            workspaces=[
                workspace for workspace in store_document.workspaces if not aliases or workspace.id in aliases
            ],
            erased_ids=() if aliases else store_document.erased_ids,
            memories=exported,
        )
        chunks = (
            encode_document(document)
            if export_format == "json"
            else (yield from _encode_markdown_chunks(document))
        )
        try:
            yield from run_in_thread(lambda: write_file_atomically(output_path, chunks))
        except OSError as error:
            raise StorageError(
                tr(
                    "Cannot write {path}: {cause}. Choose a writable directory.",
                    path=output_path,
                    cause=error.strerror,
                )
            ) from None
        logger.info("Exported %d memories as %s", len(exported), export_format)
        return {
            "path": str(output_path),
            "format": export_format,
            "memories": len(exported),
            "hidden": len(selected) - len(exported),
        }

    def _validate_output_path(self, output_path: Path) -> Path:
        paths = self._context.paths
        database = paths.state_db.resolve()
        own_paths = (paths.memory_file, paths.settings, paths.sync_membership, paths.lock, paths.log)
        if output_path.resolve() in (*map(Path.resolve, own_paths), database, *list_wal_files(database)):
            raise ValidationError(
                tr("{path} is one of Moonkeep's own files. Choose another output path.", path=output_path)
            )
        if output_path.exists() and not output_path.is_file():
            raise ValidationError(
                tr("{path} is not a regular file. Give a file name for the export.", path=output_path)
            )
        return output_path


def _encode_markdown_chunks(document: Document) -> Job[list[bytes]]:
    """Group the memories into sections and encode them, yielding between slices."""
    sections: dict[tuple[object, ...], list[Memory]] = {}
    yield from run_in_slices(
        lambda memory: sections.setdefault((memory.workspace, get_section_key(memory)), []).append(memory),
        document.memories,
    )
    fragments = encode_markdown(
        chain.from_iterable(map(sections.__getitem__, sorted(sections))), document.workspaces
    )
    return (yield from map_in_slices(bytes, fragments))
