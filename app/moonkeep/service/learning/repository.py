"""The findings of each scanned transcript, and the ids of those that were sent or skipped."""

import copy
from collections.abc import Iterable

import msgspec

from moonkeep.common.jobs import Job
from moonkeep.common.slices import SliceTimer
from moonkeep.importers.transcripts.scanner import ScannedTranscript, TranscriptFile
from moonkeep.service.state.context import ServiceContext
from moonkeep.service.state.erasure_registry import ErasedMemories


class TranscriptRepository:
    def __init__(self, context: ServiceContext) -> None:
        self._db = context.db
        context.erasure_registry.register_store(self)

    def get_versions(self) -> dict[str, str]:
        """Return the `TranscriptFile.version` of each scanned file, by path."""
        return dict(self._db.execute("SELECT path, version FROM transcripts"))

    def load_transcript(self, path: str) -> ScannedTranscript | None:
        rows = self._db.execute("SELECT body FROM transcripts WHERE path = ?", (path,))
        return msgspec.json.decode(rows[0][0], type=ScannedTranscript) if rows else None

    def save_transcript(self, file: TranscriptFile, transcript: ScannedTranscript) -> None:
        row = (file.path, file.version, msgspec.json.encode(transcript))
        self._db.execute("INSERT OR REPLACE INTO transcripts VALUES (?, ?, ?)", row)

    def delete_transcripts(self, paths: Iterable[str]) -> Job[None]:
        rows = ((path,) for path in paths)
        return self._db.execute_in_slices("DELETE FROM transcripts WHERE path = ?", rows)

    def get_handled_ids(self) -> set[str]:
        return {finding_id for (finding_id,) in self._db.execute("SELECT id FROM handled_findings")}

    def mark_handled(self, finding_ids: Iterable[str]) -> None:
        rows = ((finding_id,) for finding_id in finding_ids)
        self._db.execute_many("INSERT OR IGNORE INTO handled_findings VALUES (?)", rows)

    def scrub_erased(self, erased: ErasedMemories) -> Job[None]:
        timer = SliceTimer()
        for path in self.get_versions():
            yield from timer.yield_if_expired()
            if not (transcript := self.load_transcript(path)):
                continue
            quoting_ids = {
                finding.id
                for finding in transcript.findings
                if any(map(erased.quotes.has_quote, (finding.text, finding.context, finding.error)))
            }
            if quoting_ids:
                self.mark_handled(quoting_ids)  # the file still has them
                findings = [finding for finding in transcript.findings if finding.id not in quoting_ids]
                body = msgspec.json.encode(copy.replace(transcript, findings=findings))
                self._db.execute("UPDATE transcripts SET body = ? WHERE path = ?", (body, path))
