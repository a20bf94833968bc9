"""Scanning transcripts in a child process. On a thread, the parsing would hold the GIL and delay prompts."""

import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import msgspec

from moonkeep.common.entry_points import build_module_command
from moonkeep.common.errors import MoonkeepError
from moonkeep.common.i18n import tr
from moonkeep.common.jobs import run_on_executor
from moonkeep.common.processes import NO_WINDOW_FLAGS
from moonkeep.importers.transcripts.scanner import ScannedTranscript, TranscriptFile
from moonkeep.service.runtime.scheduler import Job


class ScanInterruptedError(MoonkeepError):
    def __init__(self) -> None:
        super().__init__(tr("The scan was interrupted. Run `moonkeep learn` again to resume."))


class ScanProcess:
    def __init__(self, process: subprocess.Popen[bytes], executor: ThreadPoolExecutor) -> None:
        assert process.stdout
        self._read_line: Callable[[], bytes] = process.stdout.readline
        self._executor = executor
        self.kill = process.kill

    def read_result(self) -> Job[ScannedTranscript | None]:
        """Return the result of `scan_transcript` for the next file."""
        line = yield from run_on_executor(self._executor, self._read_line)
        if not line.endswith(b"\n"):
            raise ScanInterruptedError
        transcript: ScannedTranscript | None = msgspec.json.decode(line, type=ScannedTranscript | None)
        return transcript


@contextmanager
def start_scan_process(files: Sequence[TranscriptFile]) -> Iterator[ScanProcess]:
    with tempfile.TemporaryFile() as input_file:
        input_file.write(msgspec.json.encode(files))
        input_file.seek(0)
        process = subprocess.Popen(
            build_module_command("scan-transcripts"),
            stdin=input_file,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            creationflags=NO_WINDOW_FLAGS,
        )
    with process, ThreadPoolExecutor(1) as executor:
        try:
            yield ScanProcess(process, executor)
        finally:
            process.kill()
