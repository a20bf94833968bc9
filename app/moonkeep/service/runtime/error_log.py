"""Logging exceptions without user text, since erasing a memory does not scrub the log file."""

import logging
import traceback

from moonkeep.common.errors import MoonkeepError, StorageError


def log_exception(logger: logging.Logger, operation: str, error: BaseException) -> None:
    """Log that `operation` failed: a warning for an expected `error`, or an error with the stack trace."""
    if isinstance(error, MoonkeepError | OSError):
        logger.warning("%s failed: %s", operation, _describe_exception(error))
    else:
        stack_trace = "".join(traceback.format_tb(error.__traceback__)).rstrip()
        logger.error("%s failed: %s\n%s", operation, _describe_exception(error), stack_trace)


def _describe_exception(error: BaseException) -> str:
    # Storage and OS errors name files and system causes. Any other message may quote a memory or a prompt.
    message = f": {error}" if isinstance(error, StorageError | OSError) else ""
    cause = f", caused by {_describe_exception(error.__cause__)}" if error.__cause__ else ""
    return f"{type(error).__name__}{message}{cause}"
