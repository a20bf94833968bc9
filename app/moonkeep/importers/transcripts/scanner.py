"""Listing the transcripts on this computer, and scanning one."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from moonkeep.core import secrets
from moonkeep.core.capabilities import CLAUDE_CODE, CODEX, DSH, KNOWN_AGENTS
from moonkeep.importers.discovery import SourceDiscovery
from moonkeep.importers.transcripts.claude_code import ClaudeCodeReader
from moonkeep.importers.transcripts.codex import CodexReader
from moonkeep.importers.transcripts.dsh import DshReader
from moonkeep.importers.transcripts.findings import Finding, iter_findings
from moonkeep.importers.transcripts.reader import TranscriptReader

READERS: dict[str, type[TranscriptReader]] = {
    DSH.name: DshReader,
    CLAUDE_CODE.name: ClaudeCodeReader,
    CODEX.name: CodexReader,
}
# Increment this when the readers or the rules find more, so that unchanged files are scanned again.
_RULES_VERSION = 2


class TranscriptFile(msgspec.Struct, frozen=True):
    agent: str
    path: str
    size: int
    # Changes when the file, the rules or the secret rules do.
    version: str


class ScannedTranscript(msgspec.Struct, frozen=True):
    """The field names are the keys stored in state.db."""

    agent: str
    session_id: str
    cwd: str
    skipped_line_count: int
    findings: list[Finding]


def iter_transcript_files(discovery: SourceDiscovery) -> Iterator[TranscriptFile]:
    for agent, reader_type in READERS.items():
        home = discovery.get_config_directory(KNOWN_AGENTS[agent])
        for path in (path for pattern in reader_type.patterns for path in home.glob(pattern)):
            with suppress(OSError):  # the agent has just deleted it
                status = path.stat()
                if path.is_file() and str(path).isprintable():
                    version = (
                        f"{_RULES_VERSION}.{secrets.RULES_VERSION} {status.st_size} {status.st_mtime_ns}"
                    )
                    yield TranscriptFile(agent, str(path), status.st_size, version)


def scan_transcript(file: TranscriptFile) -> ScannedTranscript | None:
    """Return `None` if `file` cannot be read."""
    reader = READERS[file.agent](Path(file.path))
    try:
        findings = list({finding.id: finding for finding in iter_findings(reader)}.values())
    except OSError:
        return None
    return ScannedTranscript(file.agent, reader.session_id, reader.cwd, reader.skipped_line_count, findings)
