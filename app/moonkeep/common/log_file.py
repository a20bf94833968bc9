"""Logging to a rotated file. Each file has one writer: the holder of the store lock, or of the tray's."""

import logging.handlers
from pathlib import Path

_MAX_LOG_BYTES = 500_000


def configure_logging(path: Path, log_level: str) -> None:
    """Log Moonkeep's records at `log_level` or above, and libraries' warnings, to the file at `path`."""
    handler = logging.handlers.RotatingFileHandler(
        path, maxBytes=_MAX_LOG_BYTES, backupCount=1, encoding="utf-8", delay=True, errors="backslashreplace"
    )
    logging.basicConfig(handlers=[handler], format="%(asctime)s %(levelname)s %(name)s %(message)s")
    logging.getLogger("moonkeep").setLevel(log_level.upper())
    # On a full disk, each failed record would otherwise print a traceback to stderr.
    logging.raiseExceptions = False
