"""Decoding text that users wrote."""

from pathlib import Path

from moonkeep.common.errors import ValidationError
from moonkeep.common.i18n import tr


def decode_text(data: bytes, source: Path | str, encoding: str = "utf-8-sig") -> str:
    """Decode `data`, by default as UTF-8 with an optional byte order mark. Line endings are kept.

    Raises `ValidationError`, which names `source` and the line of the first invalid byte.
    """
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        message = tr("{path} is not UTF-8 text (line {line}). Save it as UTF-8.", path=source, line=line)
        raise ValidationError(message) from None
