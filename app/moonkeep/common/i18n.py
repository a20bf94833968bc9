"""The language of this process, and message translation."""

import locale
import os
from functools import cache

from moonkeep.common.assets import RESOURCES_DIRECTORY

_language = "en"


def set_language(setting: str) -> None:
    """Set the language from `setting`: `en`, `zh`, or `auto` for the system's language."""
    global _language  # noqa: PLW0603 - one language per process, as with gettext
    _language = _detect_system_language() if setting == "auto" else setting


def get_language() -> str:
    return _language


def tr(message: str, /, **values: object) -> str:
    """Translate the English literal `message` and fill in `values`, which are never parsed as templates."""
    return load_catalog(_language).get(message, message).format(**values)


@cache
def load_catalog(language: str) -> dict[str, str]:
    """Return the translations into `language`, keyed by English message."""
    if language == "en":
        return {}
    import tomllib

    files = sorted((RESOURCES_DIRECTORY / "translations" / language).glob("*.toml"))
    return {key: text for file in files for key, text in tomllib.loads(file.read_text("utf-8")).items()}


def _detect_system_language() -> str:
    locale_names = (os.environ.get(variable) for variable in ("LC_ALL", "LC_MESSAGES", "LANG"))
    name = next(filter(None, locale_names), None) or locale.getlocale()[0] or ""
    return "zh" if name.lower().startswith(("zh", "chinese")) else "en"
