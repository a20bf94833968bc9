"""The paths of imports and exports."""

from pathlib import Path

from moonkeep.common.errors import ValidationError
from moonkeep.common.i18n import tr


def parse_absolute_path(raw_path: str) -> Path:
    """Reject a relative path: the service's working directory is not the caller's."""
    if "\0" in raw_path or not Path(raw_path).is_absolute():
        raise ValidationError(
            tr(
                "{path!r} is not an absolute path. Give the path from the file system root.",
                path=raw_path[:200],
            )
        )
    return Path(raw_path)
