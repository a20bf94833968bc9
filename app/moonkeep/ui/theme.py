"""Colors, fonts, icons and the style sheet of the light and dark themes."""

from dataclasses import asdict, dataclass
from functools import cache
from string import Template
from typing import Literal

from PySide6.QtCore import QByteArray, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontDatabase, QFontInfo, QGuiApplication, QPainter, QPalette
from PySide6.QtSvg import QSvgRenderer
from PySide6.QtWidgets import QApplication

from moonkeep.common.assets import RESOURCES_DIRECTORY


@dataclass(frozen=True)
class ThemeColors:
    page: str
    sidebar: str
    card: str
    hover: str
    selected: str
    line: str
    text: str
    muted: str
    accent: str
    on_accent: str
    tint: str
    danger: str
    moon: str
    series: tuple[str, ...]  # for the agents in a chart


LIGHT = ThemeColors(
    page="#ffffff",
    sidebar="#f4f5f9",
    card="#f7f8fb",
    hover="#eff0f6",
    selected="#e6e8f4",
    line="#e1e3ed",
    text="#1b1e33",
    muted="#62677f",
    accent="#3a45a0",
    on_accent="#ffffff",
    tint="#eceefb",
    danger="#bb3345",
    moon="#d3a326",
    series=("#3a45a0", "#d3a326", "#8f9be3", "#4f9d94", "#b8709a", "#8b8fa3", "#c9763f", "#4aa3d1"),
)
DARK = ThemeColors(
    page="#181a2a",
    sidebar="#121422",
    card="#1f2235",
    hover="#24273d",
    selected="#2b2f4a",
    line="#2d314a",
    text="#e9eaf4",
    muted="#989db8",
    accent="#efd48a",
    on_accent="#1b1e33",
    tint="#302e35",
    danger="#ff8f9a",
    moon="#f6e7ae",
    series=("#efd48a", "#7f8ce6", "#6dbcb2", "#d393b8", "#c5cbf5", "#7c819c", "#e09a6a", "#62b4de"),
)

_STYLE_SHEET = Template("""
QWidget { color: $text; }
#panel, #page, QScrollArea, QTableView { background: $page; border: none; }
#preview, #preview #page { background: transparent; }
#sidebar { background: $sidebar; border-right: 1px solid $line; }
QTableView { selection-background-color: transparent; outline: none; padding-top: 6px; }
#bar { background: $page; border: none; border-bottom: 1px solid $line; }
#snackbar { background: $tint; border: 1px solid $accent; border-radius: 10px; }
#key { background: $card; border: 1px solid $line; border-radius: 5px; }
#dropzone { background: $page; border: 1px solid $line; border-radius: 12px; }
#rule { background: $line; }
#card { background: $card; border: 1px solid $line; border-radius: 10px; }
#strip { background: $tint; border: none; border-bottom: 1px solid $line; }
#banner { background: $tint; border-radius: 10px; }
#sheet { background: $page; border: 1px solid $line; border-radius: 14px; }

QPushButton {
    background: $card; border: 1px solid $line; border-radius: 7px; padding: 5px 12px; outline: none;
}
QPushButton:hover { background: $selected; }
QPushButton[kind="primary"] {
    background: $accent; border-color: $accent; color: $on_accent; font-weight: 600;
}
QPushButton[kind="danger"] { color: $danger; }
QPushButton[kind="quiet"], QPushButton[kind="link"], QPushButton[kind="icon"],
QPushButton[kind="nav"], QPushButton[kind="tab"], QPushButton[kind="value"], QPushButton[kind="fold"] {
    background: transparent; border-color: transparent; color: $muted; padding: 4px 8px;
}
QPushButton[kind="link"] { color: $accent; font-weight: 600; }
QPushButton[kind="icon"] { padding: 5px; }
QPushButton[kind="nav"] { text-align: left; padding: 7px 8px 7px 34px; }
QPushButton[kind="tab"] { padding: 5px 12px; }
QPushButton[kind="value"] { color: $text; }
QPushButton[kind="chip"] { color: $muted; border-radius: 11px; padding: 2px 10px; }
QPushButton[picker="true"] { padding-right: 24px; text-align: left; }
QPushButton[kind="fold"] { padding-left: 22px; }
QPushButton[kind="quiet"]:hover, QPushButton[kind="link"]:hover, QPushButton[kind="icon"]:hover,
QPushButton[kind="nav"]:hover, QPushButton[kind="tab"]:hover, QPushButton[kind="value"]:hover {
    background: $hover;
}
QPushButton[kind="nav"]:checked, QPushButton[kind="tab"]:checked { background: $selected; color: $text; }
QPushButton[kind="tile"] { border-radius: 10px; }
QPushButton[kind="tile"]:checked { background: $tint; border-color: $accent; }
QPushButton:focus { border-color: $accent; }
QPushButton[kind="primary"]:focus { border-color: $muted; }
QPushButton:disabled { background: $card; border-color: $line; color: $muted; }

QLineEdit, QPlainTextEdit {
    background: $page; border: 1px solid $line; border-radius: 7px; padding: 4px 6px;
    selection-background-color: $accent; selection-color: $on_accent; placeholder-text-color: $muted;
}
QLineEdit[kind="bare"], QPlainTextEdit[kind="bare"] { background: transparent; border-color: transparent; }
QLineEdit[kind="bare"]:hover, QPlainTextEdit[kind="bare"]:hover { border-color: $line; }
QLineEdit:focus, QPlainTextEdit:focus,
QLineEdit[kind="bare"]:focus, QPlainTextEdit[kind="bare"]:focus { border-color: $accent; }
QLineEdit[kind="search"] { background: transparent; border: none; padding: 0; }
QPlainTextEdit[kind="search"] { background: transparent; border-color: transparent; padding: 6px 6px 2px; }
QTextEdit[kind="view"] {
    background: transparent; border: none; selection-background-color: $accent; selection-color: $on_accent;
}
QPlainTextEdit[kind="code"] { background: $card; }

QMenu { background: $card; border: 1px solid $line; padding: 4px; menu-scrollable: 1; }
QMenu::item { padding: 6px 20px 6px 12px; border-radius: 6px; }
QMenu::item:selected { background: $selected; }
QMenu::item:disabled { color: $muted; }
QMenu::separator { height: 1px; background: $line; margin: 4px 8px; }
QMenu::indicator { width: 0; }
QMenu::item:checked { color: $accent; }
QToolTip { background: $card; color: $text; border: 1px solid $line; padding: 4px; }

QScrollBar { background: transparent; border: none; }
QScrollBar:vertical { width: 8px; margin: 4px 0; }
QScrollBar:horizontal { height: 8px; margin: 0 4px; }
QScrollBar::handle { background: $line; border-radius: 2px; margin: 2px; min-height: 32px; min-width: 4px; }
QScrollBar::handle:hover { background: $muted; }
QScrollBar::add-line, QScrollBar::sub-line { width: 0; height: 0; }
QScrollBar::add-page, QScrollBar::sub-page { background: none; }
QProgressBar { background: $line; border: none; border-radius: 2px; max-height: 4px; }
QProgressBar::chunk { background: $accent; border-radius: 2px; }
""")

_current_colors: ThemeColors | None = None


def get_colors() -> ThemeColors:
    return _current_colors or LIGHT


def get_faint_color() -> QColor:
    color = QColor(get_colors().muted)
    color.setAlpha(140)
    return color


def get_highlight_color() -> QColor:
    """Return the translucent background of a search match."""
    return QColor(245, 196, 60, 70 if get_colors() is DARK else 110)


def get_removal_color() -> QColor:
    """Return the translucent background of removed text."""
    color = QColor(get_colors().danger)
    color.setAlpha(40)
    return color


def apply_theme(theme: Literal["system", "light", "dark"]) -> None:
    """Set the application's palette and style sheet."""
    global _current_colors  # noqa: PLW0603 - one theme per application, as with Qt's palette
    is_system_dark = QGuiApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark
    colors = DARK if theme == "dark" or (theme == "system" and is_system_dark) else LIGHT
    if colors == _current_colors:
        return
    if _current_colors is None:
        QApplication.setStyle("Fusion")
        QApplication.setFont(create_font())
    _current_colors = colors
    QApplication.setPalette(QPalette(QColor(colors.card), QColor(colors.page)))
    application = QApplication.instance()
    assert isinstance(application, QApplication)
    application.setStyleSheet(_STYLE_SHEET.substitute(asdict(colors)))


def create_font(size_offset: int = 0, *, bold: bool = False) -> QFont:
    """Return the system font, `size_offset` pixels larger than the body text."""
    font = QApplication.font()
    font.setPixelSize(max(13, QFontInfo(font).pixelSize()) + size_offset)
    font.setWeight(QFont.Weight.DemiBold if bold else QFont.Weight.Normal)
    return font


def create_code_font() -> QFont:
    font = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont)
    font.setPixelSize(create_font(-1).pixelSize())
    return font


def paint_icon(painter: QPainter, name: str, area: QRectF, color: str) -> None:
    _load_icon_renderer(name, color).render(painter, area)


@cache
def _load_icon_renderer(name: str, color: str) -> QSvgRenderer:
    svg = (RESOURCES_DIRECTORY / "icons" / f"{name}.svg").read_bytes()
    return QSvgRenderer(QByteArray(svg.replace(b"currentColor", color.encode())))
