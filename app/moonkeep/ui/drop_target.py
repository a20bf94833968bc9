"""Accepts text and files dragged from other programs, always as a copy."""

import mimetypes
from pathlib import Path
from typing import override

from PySide6.QtCore import QEvent, QMimeData, QObject, Qt, Signal
from PySide6.QtGui import QDropEvent
from PySide6.QtWidgets import QWidget

from moonkeep.ui.clipping import Clipping, read_clipping


class DropTarget(QObject):
    hovered = Signal(bool)
    clipping_dropped = Signal(Clipping)
    file_dropped = Signal(Path)

    def __init__(self, widget: QWidget) -> None:
        super().__init__(widget)
        widget.setAcceptDrops(True)
        widget.installEventFilter(self)

    @override
    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.DragLeave:
            self.hovered.emit(False)
        if not isinstance(event, QDropEvent):  # drag enter and drag move events are QDropEvents too
            return False
        mime_data = event.mimeData()
        if event.source() or not (mime_data.hasText() or mime_data.hasUrls() or mime_data.hasImage()):
            return False
        # Editors propose MoveAction, which would delete the text from the source document.
        event.setDropAction(Qt.DropAction.CopyAction)
        if event.dropAction() != Qt.DropAction.CopyAction:
            return False
        event.accept()
        self.hovered.emit(event.type() != QEvent.Type.Drop)
        if event.type() == QEvent.Type.Drop:
            self._emit_dropped_data(mime_data)
        return True

    def _emit_dropped_data(self, mime_data: QMimeData) -> None:
        # With HTML, a file's URL is a link or an image in a local page.
        urls = [] if mime_data.hasHtml() else mime_data.urls()
        paths = [Path(url.toLocalFile()) for url in urls if url.isLocalFile()]
        for path in paths:
            if (mimetypes.guess_file_type(path)[0] or "").startswith("image/"):
                self.clipping_dropped.emit(Clipping("", is_image=True))
            else:
                self.file_dropped.emit(path)
        if not paths:
            self.clipping_dropped.emit(read_clipping(mime_data))
