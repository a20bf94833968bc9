"""Matching paths against globs as .gitignore, Cursor and Claude Code write them."""

import glob
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

import bracex

# A file name that only wildcards match.
ANY_FILE = "\0"
_MAX_EXPANSIONS = 100
# Matching time grows with the path's depth to the power of this count.
_MAX_RECURSIVE_WILDCARDS = 4


def matches_globs(globs: Sequence[str], path: str) -> bool:
    """Return whether `path`, which is relative and uses `/`, is selected by `globs`.

    A glob without an inner `/` matches at any depth, and a directory includes its contents. `!` excludes, and
    the last matching glob decides.
    """
    for pattern in reversed(globs):
        if _compile_glob(pattern.removeprefix("!")).match(path):
            return not pattern.startswith("!")
    return all(pattern.startswith("!") for pattern in globs)


def expand_braces(pattern: str) -> Iterable[str]:
    try:
        return bracex.expand(pattern.replace("\\", "/"), limit=_MAX_EXPANSIONS)
    except bracex.ExpansionLimitException, RecursionError:
        return [pattern]


@lru_cache(maxsize=4096)
def _compile_glob(pattern: str) -> re.Pattern[str]:
    alternatives = []
    for expanded in expand_braces(pattern):
        body = expanded.removeprefix("./").strip("/")
        if "/" not in expanded.rstrip("/"):
            body = f"**/{body}"
        if body.count("**") > _MAX_RECURSIVE_WILDCARDS:
            continue
        # Brackets are also literal in routes such as `app/[id]/page.tsx`.
        for variant in {body, body.replace("[", "[[]")}:
            alternatives += [
                glob.translate(variant + suffix, recursive=True, include_hidden=True, seps="/")
                for suffix in ("", "/**")
            ]
    return re.compile("|".join(alternatives) or "(?!)")
