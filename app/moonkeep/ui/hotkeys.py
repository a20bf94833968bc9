"""Runs the session's global shortcut backend on a thread, and reports presses and errors as signals."""

import logging
from contextlib import closing
from threading import Thread

from PySide6.QtCore import QObject, Signal

from moonkeep.common.paths import Paths
from moonkeep.desktop.hotkeys.backend import HotkeyAction, HotkeyBackend, HotkeyError
from moonkeep.desktop.hotkeys.bindings import TextByAction, open_backend, validate_chords, write_tray_errors
from moonkeep.desktop.hotkeys.chord import convert_chord_to_keys

logger = logging.getLogger(__name__)


class HotkeyListener(QObject):
    pressed = Signal(str)  # a `HotkeyAction`
    error_changed = Signal()
    _binding_changed = Signal(object, object)  # (backend, errors by action), from the thread

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.errors: TextByAction = {}
        self.is_listening = False
        self._chords: TextByAction = {}
        self._backend: HotkeyBackend | None = None
        self._thread: Thread | None = None
        self._binding_changed.connect(self._on_binding_changed)

    @property
    def error_message(self) -> str:
        return " ".join(dict.fromkeys(self.errors.values()))

    def get_keys(self, action: HotkeyAction) -> str:
        """Return the keys of `action` in Qt's notation, or an empty string if it has no working shortcut."""
        return "" if action in self.errors else convert_chord_to_keys(self._chords.get(action, ""))

    def set_chords(self, chords: TextByAction) -> None:
        """Bind `chords` instead of the previous ones. An empty chord leaves its action unbound."""
        if chords == self._chords:
            return
        self.stop_listening()
        self._chords = chords
        valid_chords, errors = validate_chords(chords)
        if valid_chords:
            try:
                self._backend = open_backend()
            except HotkeyError as error:
                errors |= dict.fromkeys(valid_chords, str(error))
            else:
                self._thread = Thread(
                    target=self._run_backend, args=(self._backend, valid_chords), daemon=True
                )
                self._thread.start()
        self._set_errors(errors)

    def stop_listening(self) -> None:
        if self._backend and self._thread:
            self._backend.interrupt()
            self._thread.join()
        self._backend, self._thread, self._chords, self.is_listening = None, None, {}, False

    def _run_backend(self, backend: HotkeyBackend, chords: TextByAction) -> None:
        with closing(backend):
            try:
                self._binding_changed.emit(backend, backend.bind_chords(chords))
                for action in backend.iter_presses():
                    self.pressed.emit(action)
            except HotkeyError as error:
                self._binding_changed.emit(backend, dict.fromkeys(chords, str(error)))

    def _on_binding_changed(self, backend: HotkeyBackend, errors: TextByAction) -> None:
        if backend is self._backend:
            self._set_errors(self.errors | errors)
            self.is_listening = any(map(self.get_keys, self._chords))

    def _set_errors(self, errors: TextByAction) -> None:
        self.errors = errors
        for action, message in errors.items():
            logger.warning("The %s shortcut is unavailable: %s", action, message)
        write_tray_errors(Paths.from_environment(), errors)
        self.error_changed.emit()
