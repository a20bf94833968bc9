"""Installs the model in a child process, and applies the `recall.semantic` setting."""

import logging
import subprocess
import threading
from concurrent.futures import Future
from functools import partial

from moonkeep.api.methods.model import InstallModel, InstallResult
from moonkeep.common.entry_points import build_module_command
from moonkeep.common.errors import ConflictError, MoonkeepError
from moonkeep.common.i18n import tr
from moonkeep.common.jobs import run_in_thread
from moonkeep.common.processes import NO_WINDOW_FLAGS
from moonkeep.recall.model import manifest
from moonkeep.recall.model.availability import get_unavailable_reason
from moonkeep.service.runtime.rpc_method import register_rpc_method
from moonkeep.service.runtime.scheduler import Caller, Job
from moonkeep.service.state.context import ServiceContext

logger = logging.getLogger(__name__)


class ModelInstaller:
    def __init__(self, context: ServiceContext) -> None:
        self._context = context
        self._process: subprocess.Popen[str] | None = None
        self._error_future: Future[str] = Future()
        self._callers: list[Caller] = []
        context.settings.on_change.add(self._apply_settings)
        self._apply_settings()

    @register_rpc_method(InstallModel)
    def install_model(self, request: InstallModel, caller: Caller) -> Job[InstallResult]:
        """Install the model unless it is valid, then enable it. Concurrent requests share one process."""
        if reason := get_unavailable_reason():
            raise ConflictError(reason)
        context = self._context
        verify_files = partial(manifest.is_model_valid, context.paths.model)
        is_valid = not self._process and (yield from run_in_thread(verify_files))
        if self._process or not is_valid:  # another request may have started the installer meanwhile
            error_future = self._error_future if self._process else self._start_installer(request)
            self._callers.append(caller)
            yield error_future
            self._callers.remove(caller)
            if error_future is self._error_future:
                self._process = None
            if error_message := error_future.result():
                raise MoonkeepError(error_message)
        context.notices.clear_notices("model")
        if not context.settings.current.recall.semantic:
            context.settings.set_value("recall.semantic", True)
        self._apply_settings()
        return {"path": str(context.paths.model)}

    def close(self) -> None:
        """Terminate the installer process. Partial downloads are kept, so the next attempt resumes."""
        if self._process:
            self._process.terminate()
            self._process.wait()

    def _apply_settings(self) -> None:
        context = self._context
        previous_state = context.recall.semantic_state
        context.recall.set_semantic_enabled(
            context.settings.current.recall.semantic, on_demand=not context.is_resident
        )
        if context.recall.semantic_state != previous_state:
            context.on_status_change.notify()

    def _start_installer(self, request: InstallModel) -> Future[str]:
        # Close the corrupt model's files, so that they can be replaced.
        self._context.recall.set_semantic_enabled(False)
        # A child process, because conversion would block prompts, and its 600 MB would not be returned to the
        # OS.
        command = build_module_command("model", "build", str(self._context.paths.model))
        options = {"from": request.source_directory, "mirror": request.mirror}
        command += [f"--{name}={value}" for name, value in options.items() if value]
        logger.info("Installing the model in %s", self._context.paths.model)
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            creationflags=NO_WINDOW_FLAGS,
        )
        self._error_future = Future()
        threading.Thread(
            target=self._read_installer_output, args=(self._process, self._error_future), daemon=True
        ).start()
        return self._error_future

    def _read_installer_output(self, process: subprocess.Popen[str], error_future: Future[str]) -> None:
        """Forward the byte counts that `process` prints, then set `error_future` to its error or ""."""
        error_message = tr("The model installation was interrupted. Run `moonkeep model install` to resume.")
        with process:
            for line in map(str.strip, process.stdout or ()):
                if line.isdecimal():
                    self._context.scheduler.schedule_callback(0, partial(self._report_progress, int(line)))
                elif line:
                    error_message = line
        level = logging.WARNING if process.returncode else logging.INFO
        logger.log(level, "The model installer exited with status %d", process.returncode)
        error_future.set_result(error_message if process.returncode else "")

    def _report_progress(self, downloaded_bytes: int) -> None:
        for caller in self._callers:
            self._context.events.publish_progress(caller, "model", downloaded_bytes, manifest.DOWNLOAD_BYTES)
