"""Finds the text that the capture shortcut means, and tells a current selection from a stale one.

X11 keeps the last selection after the user has moved on, and every system keeps the clipboard.
"""

import math
import sys
import time
from typing import NamedTuple

from PySide6.QtCore import QObject
from PySide6.QtGui import QClipboard, QGuiApplication

from moonkeep.desktop.session import is_wayland
from moonkeep.ui.clipping import Clipping, read_clipping
from moonkeep.ui.floating_window import can_connect_to_x11

MAX_AGE_SECONDS = 60
OWNER_TIMEOUT_SECONDS = 0.4
_SELECTION, _CLIPBOARD = QClipboard.Mode.Selection, QClipboard.Mode.Clipboard
_PASSWORD_FORMAT = "x-kde-passwordManagerHint"


class Selection(NamedTuple):
    clipping: Clipping
    is_stale: bool
    is_owner_responsive: bool = True  # if False, `clipping` is empty


class SelectionTracker(QObject):
    """Records when the selection and the clipboard change. It reads them only on request."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        # A selection from before the start is still checked against the focus. The clipboard cannot be.
        self._changed_at = {_SELECTION: time.monotonic(), _CLIPBOARD: -math.inf}
        self._clipboard = QGuiApplication.clipboard()
        self._clipboard.changed.connect(self._record_change)
        self._last_text_hash: int | None = None

    def take_selection(self) -> Selection:
        """Return the newer of the selection and the clipboard. Until it changes, it is stale afterwards."""
        modes = [_CLIPBOARD, _SELECTION] if self._clipboard.supportsSelection() else [_CLIPBOARD]
        candidates = []
        for mode in sorted(modes, key=self._changed_at.__getitem__, reverse=True):
            is_responsive = self._probe_owner(mode)
            if clipping := self._read_clipping(mode) if is_responsive else Clipping(""):
                candidates.append(Selection(clipping, self._is_stale(mode, clipping), is_responsive))
                if not candidates[-1].is_stale:
                    break
        selection = min(candidates, key=lambda item: item.is_stale, default=Selection(Clipping(""), False))
        if selection.is_owner_responsive:  # otherwise the user can try again
            self._changed_at = dict.fromkeys(self._changed_at, -math.inf)
            self._last_text_hash = hash(selection.clipping.text)
        return selection

    def _record_change(self, mode: QClipboard.Mode) -> None:
        self._changed_at[mode] = time.monotonic()

    def _probe_owner(self, mode: QClipboard.Mode) -> bool:
        """Return whether `mode` can be read. On X11, Qt blocks for seconds per unanswered request."""
        is_own = self._clipboard.ownsSelection() if mode == _SELECTION else self._clipboard.ownsClipboard()
        if is_own or not can_connect_to_x11():
            return True
        from moonkeep.desktop import x11

        selection_name = "PRIMARY" if mode == _SELECTION else "CLIPBOARD"
        return x11.probe_selection_owner(selection_name, OWNER_TIMEOUT_SECONDS)

    def _read_clipping(self, mode: QClipboard.Mode) -> Clipping | None:
        # Chromium sets both on a copy, and only the clipboard has the links and the page.
        is_copy_recent = time.monotonic() - self._changed_at[_CLIPBOARD] <= MAX_AGE_SECONDS
        if (
            mode == _SELECTION
            and is_copy_recent
            and self._probe_owner(_CLIPBOARD)
            and self._clipboard.text(_SELECTION) == self._clipboard.text(_CLIPBOARD)
        ):
            mode = _CLIPBOARD
        mime_data = self._clipboard.mimeData(mode)
        if mime_data is None or mime_data.hasFormat(_PASSWORD_FORMAT):
            return None
        clipping = read_clipping(mime_data)
        return clipping if clipping.text.strip() or clipping.is_image else None

    def _is_stale(self, mode: QClipboard.Mode, clipping: Clipping) -> bool:
        if sys.platform == "darwin":
            # Qt learns of a change there only when the app is activated, so the age is unknown.
            return hash(clipping.text) == self._last_text_hash
        if time.monotonic() - self._changed_at[mode] > MAX_AGE_SECONDS:
            return True
        if mode == _SELECTION and can_connect_to_x11() and not is_wayland():
            from moonkeep.desktop import x11

            return x11.is_selection_in_other_program()
        return False
