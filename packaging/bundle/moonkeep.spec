# PyInstaller: one directory with the three programs. On macOS, Moonkeep.app as well. See docs/install.md.
import sys
from pathlib import Path

from PyInstaller.utils.hooks import collect_submodules
from PySide6.QtCore import QSize
from PySide6.QtGui import QImageReader

from moonkeep import __version__
from moonkeep.common.assets import RESOURCES_DIRECTORY

SPEC_DIRECTORY = Path(SPECPATH)
BACKEND = {"win32": "win32", "darwin": "darwin"}.get(sys.platform)  # pynput's


def render_icon():
    """Return the path of a bitmap icon for Windows and macOS, which PyInstaller converts with Pillow."""
    if not BACKEND:
        return None
    reader = QImageReader(str(RESOURCES_DIRECTORY / "icons" / "moonkeep.svg"))
    reader.setScaledSize(QSize(1024, 1024))
    file = str(Path(workpath, "moonkeep.png"))
    reader.read().save(file)
    return file


def build_program(analysis, name, console):
    archive = PYZ(analysis.pure)
    return EXE(archive, analysis.scripts, exclude_binaries=True, name=name, console=console, icon=render_icon())


def prefer_interpreter_libraries(binaries):
    """Qt pulls in the system's OpenSSL and expat, which may be too old for Python's extension modules."""
    directory = Path(sys.base_prefix, "lib")
    return [
        (name, str(directory / name) if kind == "BINARY" and (directory / name).is_file() else source, kind)
        for name, source, kind in binaries
    ]


app = Analysis(
    [str(SPEC_DIRECTORY.parents[1] / "app" / "moonkeep" / "__main__.py")],
    datas=[(str(RESOURCES_DIRECTORY), "moonkeep/resources")],
    # Commands, SOCKS support and the pynput backend are imported by name.
    hiddenimports=[
        *collect_submodules("moonkeep"),
        "socksio",
        *(f"pynput.{package}._{BACKEND}" for package in ("keyboard", "mouse") if BACKEND),
    ],
    runtime_hooks=[str(SPEC_DIRECTORY / "restore_environment.py")],
    excludes=["hypothesis", "mypy", "pytest", "setuptools", "tkinter"],
)
# Analysed apart, so that it does not pay for the start-up hooks of Qt and `inspect`.
hook = Analysis([str(SPEC_DIRECTORY / "hook_entry.py")], excludes=["inspect"])

collection = COLLECT(
    # A macOS bundle starts the first program.
    build_program(app, "moonkeep-desktop", console=False),
    build_program(app, "moonkeep", console=True),
    build_program(hook, "moonkeep-hook", console=True),
    prefer_interpreter_libraries(app.binaries),
    app.datas,
    hook.binaries,
    hook.datas,
    name="moonkeep",
)

if sys.platform == "darwin":
    BUNDLE(
        collection,
        name="Moonkeep.app",
        icon=render_icon(),
        bundle_identifier="app.moonkeep.Moonkeep",
        version=__version__,
        info_plist={
            "CFBundleExecutable": "moonkeep-desktop",
            "LSUIElement": True,  # in the menu bar, not in the Dock
            "LSBackgroundOnly": False,  # PyInstaller sets it for console programs, and it forbids windows
            "NSHighResolutionCapable": True,
        },
    )
