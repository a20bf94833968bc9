"""Imports Qt without the import hook that PySide installs."""

import builtins
from importlib import import_module


def load_qt() -> None:
    """Call before any other import of PySide.

    To support `from __feature__ import`, which Moonkeep does not use, the hook reads and caches the source of
    every module imported afterwards. That costs the service about 10 MB.
    """
    original_import = builtins.__import__
    import_module("PySide6.QtCore")
    builtins.__import__ = original_import
