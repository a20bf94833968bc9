"""The errors whose messages are shown to users and models."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # importing it would slow the start of every command
    import logging


class MoonkeepError(Exception):
    """Base class of expected failures. The translated message names the value and the remedy."""


class NotFoundError(MoonkeepError):
    """An id, name or path refers to nothing that exists."""


class ValidationError(MoonkeepError):
    """An argument, setting or file content is malformed, ambiguous or over a limit."""


class ConflictError(MoonkeepError):
    """The request is valid, but the current state does not allow it."""


class StorageError(MoonkeepError):
    """A file or the database could not be read or written."""


class UnsupportedVersionError(MoonkeepError):
    """A file has a newer format version than this release supports. It was not modified."""


@contextmanager
def suppress_storage_error(logger: logging.Logger, operation: str) -> Iterator[None]:
    """Log a `StorageError` as "Could not `operation`" and continue. For writes that are optional."""
    try:
        yield
    except StorageError as error:
        logger.warning("Could not %s: %s", operation, error)
