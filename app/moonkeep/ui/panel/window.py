"""The panel window: a sidebar, and pages that are built when they are first opened."""

from functools import partial
from pkgutil import resolve_name
from typing import override

from PySide6.QtCore import QMargins, QRect, QSize, Qt, Signal
from PySide6.QtGui import QKeyEvent, QKeySequence, QResizeEvent, QShortcut
from PySide6.QtWidgets import QFrame, QStackedLayout

from moonkeep.api.methods.memories import SortOrder
from moonkeep.ui.clipping import Clipping
from moonkeep.ui.drop_target import DropTarget
from moonkeep.ui.health import HealthMonitor
from moonkeep.ui.layout import create_column, create_row
from moonkeep.ui.panel.banners import Banners
from moonkeep.ui.panel.import_controller import ImportController
from moonkeep.ui.panel.list_page import ListPage
from moonkeep.ui.panel.memories import MemoriesPage
from moonkeep.ui.panel.model_download import ModelDownload
from moonkeep.ui.panel.page import Page, PageName, PanelContext
from moonkeep.ui.panel.sheet import Sheet
from moonkeep.ui.panel.sidebar import Sidebar
from moonkeep.ui.panel.snackbar import Snackbar
from moonkeep.ui.service_state import ServiceState

_MIN_SIZE, _PREFERRED_SIZE = QSize(600, 400), QSize(1000, 680)
_MIN_FULL_SIDEBAR_WIDTH_PX = 860
# Room for the window manager's frame, whose size is unknown until the window is shown.
_FRAME_MARGINS = QMargins(12, 44, 12, 12)
_CARD_COLUMN_WIDTH_PX = 388


class Panel(QFrame):
    clipping_dropped = Signal(Clipping, object)  # with the workspace filter's id, or None
    page_changed = Signal()
    quit_requested = Signal()

    def __init__(self, service: ServiceState, health: HealthMonitor) -> None:
        super().__init__()
        self.snackbar, self.sheet = Snackbar(self, service), Sheet(self)
        self.sheet.closed.connect(self._restore_focus)
        self.importer = ImportController(service, self.sheet, self.snackbar)
        download = ModelDownload(service, self)
        self._context = context = PanelContext(
            service,
            self.snackbar,
            self.sheet,
            self.importer,
            download,
            health,
            self.show_page,
            self._show_sorted_memories,
        )
        self.memories = MemoriesPage(context)
        self.current_page_name: PageName = "memories"
        self._pages: dict[PageName, Page] = {"memories": self.memories}
        self._stack = QStackedLayout()
        self._stack.addWidget(self.memories)
        self._sidebar, self._banners = Sidebar(service, download, self.show_page), Banners(service, health)
        main_column = create_column(self._banners, self._stack, gap=0, expanding=self._stack)
        self.setObjectName("panel")
        self.setWindowTitle("Moonkeep")
        self.setLayout(create_row(self._sidebar, main_column, gap=0))
        self.setMinimumSize(_MIN_SIZE)
        self.setGeometry(compute_initial_geometry(self.screen().availableGeometry()))
        drop_target = DropTarget(self)
        drop_target.clipping_dropped.connect(self._on_clipping_dropped)
        drop_target.file_dropped.connect(self.importer.enqueue_file)
        for keys, action in (
            ("Ctrl+F", partial(self.show_page, "memories")),
            ("Ctrl+N", self.start_note),
            ("Ctrl+,", partial(self.show_page, "settings")),
            ("Ctrl+Z", self.snackbar.undo_last_action),
            ("Ctrl+W", self.close),
            ("Ctrl+Q", self.quit_requested.emit),
        ):
            QShortcut(QKeySequence(keys), self, action)
        self.show_page("memories")

    @property
    def page(self) -> Page:
        return self._pages[self.current_page_name]

    def show_page(self, name: PageName, item_id: object = None) -> None:
        """Switch to the page `name`, and reveal the item `item_id` on it if one is given."""
        if name not in self._pages:
            self._pages[name] = self._create_page(name)
            self._stack.addWidget(self._pages[name])
        self.sheet.hide()
        self.current_page_name = name
        self._stack.setCurrentWidget(self.page)
        self._sidebar.highlight_page(name)
        self._sidebar.setVisible(name != "welcome")
        self.page.set_initial_focus()
        if item_id is not None and isinstance(self.page, ListPage):
            self.page.reveal_item(item_id)
        self.page_changed.emit()

    def bring_to_front(self) -> None:
        self._banners.update_banners()  # Qt emits no signal when a system tray becomes available
        self.setWindowState(self.windowState() & ~Qt.WindowState.WindowMinimized)
        self.show()
        self.raise_()
        self.activateWindow()

    def start_note(self) -> None:
        self.show_page("memories")
        self.memories.note.setFocus()

    def prepare_window(self) -> None:
        """Apply the style sheet and create the native window now, so that the first opening is fast."""
        self.ensurePolished()
        self.winId()

    @override
    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Escape moves the focus from the detail pane to the list; elsewhere it closes the window."""
        if event.key() != Qt.Key.Key_Escape:
            super().keyPressEvent(event)
        elif isinstance(self.page, ListPage) and self.page.is_in_detail(self.focusWidget()):
            self.page.list.setFocus()
        else:
            self.close()

    @override
    def resizeEvent(self, event: QResizeEvent) -> None:
        self.sheet.setGeometry(self.rect())
        self._sidebar.set_compact(self.width() < _MIN_FULL_SIDEBAR_WIDTH_PX)

    def _create_page(self, name: PageName) -> Page:
        """Import the page's module only now, since most pages are seldom opened and some take megabytes."""
        page_type: type[Page] = resolve_name(f"moonkeep.ui.panel.{name}:{name.title()}Page")
        return page_type(self._context)

    def _show_sorted_memories(self, sort: SortOrder) -> None:
        self.show_page("memories")
        self.memories.show_sorted(sort)

    def _restore_focus(self) -> None:
        if isinstance(self.page, ListPage) and self.page.list.isVisible():
            self.page.list.setFocus()
        else:
            self.page.set_initial_focus()

    def _on_clipping_dropped(self, clipping: Clipping) -> None:
        is_listing_memories = self.current_page_name == "memories"
        self.clipping_dropped.emit(clipping, self.memories.drop_workspace if is_listing_memories else None)


def compute_initial_geometry(screen_area: QRect) -> QRect:
    """Center the panel in `screen_area`, or left of the cards if it keeps its full sidebar there."""
    area = screen_area.marginsRemoved(_FRAME_MARGINS)
    geometry = QRect(area.topLeft(), _PREFERRED_SIZE.boundedTo(area.size()))
    geometry.moveCenter(area.center())
    if (free_width := area.width() - _CARD_COLUMN_WIDTH_PX) >= _MIN_FULL_SIDEBAR_WIDTH_PX:
        geometry.setWidth(min(geometry.width(), free_width))
        geometry.moveRight(min(geometry.right(), area.left() + free_width - 1))
    return geometry
