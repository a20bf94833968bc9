"""The encoder model's download, and the row that shows download and indexing progress."""

from typing import Literal

from PySide6.QtCore import QObject, Signal

from moonkeep.api.events import Event
from moonkeep.api.methods.model import InstallModel
from moonkeep.common.i18n import tr
from moonkeep.ui.controls import Button, ProgressBar
from moonkeep.ui.fields import LineEdit
from moonkeep.ui.layout import ContentContainer, create_column
from moonkeep.ui.panel.options import build_option_row
from moonkeep.ui.service_state import ServiceState

_ModelState = Literal["off", "downloading", "indexing", "ready"]


class ModelDownload(QObject):
    """The state of the download. The panel owns it, so that it outlives any page."""

    changed = Signal()

    def __init__(self, service: ServiceState, parent: QObject) -> None:
        super().__init__(parent)
        self.error = self.mirror = ""
        self._service = service
        self._byte_progress: tuple[int, int] | None = None
        service.event_received.connect(self._on_event)
        service.status_changed.connect(self.changed)

    @property
    def state(self) -> _ModelState:
        if self._byte_progress:
            return "downloading"
        return self._service.status["semantic"] if self._service.status else "off"

    @property
    def progress(self) -> tuple[int, int] | None:
        """`(done, total)` of the running download or indexing, or None."""
        if self.state == "indexing" and (status := self._service.status):
            return status["indexing"]["done"], status["indexing"]["total"]
        return self._byte_progress

    def start_download(self) -> None:
        self._byte_progress, self.error = (0, 1), ""
        reply = self._service.send(InstallModel(mirror=self.mirror.strip() or None))
        reply.add_callbacks(self, lambda _: self._finish_download(""), self._finish_download)
        self.changed.emit()

    def _finish_download(self, error: str) -> None:
        self._byte_progress, self.error = None, error
        self.changed.emit()
        if error:
            self._service.request_failed.emit(tr("The model was not installed. Settings › Recall says why."))

    def _on_event(self, event: Event) -> None:
        if event["type"] == "progress" and event["task"] == "model" and self._byte_progress:
            self._byte_progress = event["done"], event["total"]
            self.changed.emit()


class SemanticRecallRow(ContentContainer):
    def __init__(self, download: ModelDownload, *, with_icon: bool = False) -> None:
        super().__init__()
        self._download, self._with_icon = download, with_icon
        self._rendered_state: object = None
        self._progress = ProgressBar("")
        download.changed.connect(self._show_state)
        self._show_state()

    def _show_state(self) -> None:
        download = self._download
        if self._rendered_state != (download.state, download.error):
            self._rendered_state = download.state, download.error
            self._rebuild_row(download.state, download.error)
        if download.progress:
            self._progress.set_progress(*download.progress)

    def _rebuild_row(self, state: _ModelState, error: str) -> None:
        description = {
            # A test keeps the size equal to `manifest.DOWNLOAD_BYTES`, which the UI must not import.
            "off": tr("Understands other words and languages. A 220 MB download; runs offline."),
            "downloading": tr("Downloading the model…"),
            "indexing": tr("Reading your memories. Keywords answer meanwhile."),
            "ready": tr("On, and running on this computer."),
        }[state]
        self._progress = ProgressBar(description)
        self._progress.setFixedWidth(120)
        label = tr("Try again") if error else tr("Download")
        button = Button(label, self._download.start_download) if state == "off" else None
        icon = ("check" if state == "ready" else "recall") if self._with_icon else ""
        option_row = build_option_row(
            tr("Recall by meaning"), description, self._progress, button, icon=icon, error=error
        )
        self.set_content(create_column(option_row, self._build_mirror_field() if error else None))

    def _build_mirror_field(self) -> LineEdit:
        field = LineEdit(
            tr("Mirror"), self._download.mirror, tr("Address of a Hugging Face mirror, if you need one")
        )
        field.textChanged.connect(self._set_mirror)
        field.returnPressed.connect(self._download.start_download)
        return field

    def _set_mirror(self, text: str) -> None:
        self._download.mirror = text
