"""Converts a memory's triggers, both written and derived from its text, to index terms.

The words of `triggers.tasks` are ordinary terms. Every other term starts with a kind and a tab. A pattern
(glob, command prefix or error fragment) also has a key, which every text that matches it contains:
`kind TAB key TAB pattern`.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from moonkeep.core.globs import expand_braces
from moonkeep.core.guards import suggest_guards
from moonkeep.core.memory import Memory
from moonkeep.core.shell import parse_commands
from moonkeep.recall.step_parser import FAILURE_WORD, GENERIC_ERROR_CODE, find_paths, is_generic_command
from moonkeep.recall.tokens import is_stop_word, tokenize_text

# Increment when the rules below change.
RULES_VERSION = "2"
GLOB, COMMAND, FRAGMENT = "glob", "command", "fragment"
# The counts of these two terms are the memory's numbers of directives and written triggers.
DIRECTIVE_TERM, TRIGGER_TERM = "directives\t", "triggers\t"

_DIRECTIVE = re.compile(
    r"\b(?:always|never|must|should|do not|don[’']t|avoid|prefer|important|critical|required|before|instead"
    r"|ensure)\b|必须|不要|禁止|务必|应该|不得|请"
)
_QUOTED_TEXT = re.compile(r'`([^`\n]{12,200})`|["“「]([^"”」\n]{12,200})["”」]')
_ERROR_CODE = re.compile(r"\b(?:E[A-Z_]{4,40}|[A-Z]{1,5}\d{3,5}|[A-Z]\w{2,60}(?:Error|Exception))\b")
_FRAGMENT_WORD = re.compile(r"[a-z0-9]+|[^\x00-\x7f]")
_FRAGMENT_KEY_CHARS = 4
_PATH_SEPARATOR = re.compile(r"[/.]")
_WILDCARD = re.compile(r"[*?\[\]]")


def count_trigger_terms(memory: Memory) -> Counter[str]:
    triggers, text = memory.triggers, f"{memory.title}\n{memory.content}"
    terms = tokenize_text("\n".join(triggers.tasks))
    terms += map(build_task_term, triggers.tasks)
    terms += _iter_glob_terms((*triggers.paths, *memory.applies_to))
    terms += _iter_command_terms((*triggers.commands, *memory.guards, *suggest_guards(memory.content)))
    terms += _iter_fragment_terms((*triggers.errors, *_iter_quoted_errors(text)))
    terms += {term for path in find_paths(text) for term in build_path_terms(path)}
    terms += build_error_code_terms(text)
    terms += [DIRECTIVE_TERM] * len(_DIRECTIVE.findall(text.lower()))
    terms += [TRIGGER_TERM] * len(triggers.tasks + triggers.paths + triggers.commands + triggers.errors)
    return Counter(terms)


def build_task_term(text: str) -> str:
    """Return a term that is equal for requests with the same subject words."""
    return "task\t" + " ".join(sorted({term for term in tokenize_text(text) if not is_stop_word(term)}))


def build_path_terms(path: str) -> list[str]:
    """Return terms for the file name in `path` and for each pair of adjacent components."""
    components = [component for component in path.lower().split("/") if component.strip(".")]
    file_names = [name for name in components[-1:] if "." in name]
    return [f"path\t{literal}" for literal in (*file_names, *map("/".join, pairwise(components)))]


def build_error_code_terms(text: str) -> list[str]:
    """Return terms for the names in `text` such as `EADDRINUSE`, `TS2345` and `PoolTimeoutError`."""
    codes = dict.fromkeys(_ERROR_CODE.findall(text))
    return [f"code\t{code}" for code in codes if not GENERIC_ERROR_CODE.fullmatch(code)]


def get_path_keys(path: str) -> set[str]:
    """Return the keys of all globs that may match `path`."""
    return {"", *_PATH_SEPARATOR.split(path)}


def normalize_fragment(text: str) -> str:
    return " ".join(text.lower().split())


def get_fragment_keys(normalized_text: str) -> set[str]:
    """Return the keys of all fragments that may occur in `normalized_text`."""
    return {"", *(word[:_FRAGMENT_KEY_CHARS] for word in _FRAGMENT_WORD.findall(normalized_text))}


def _iter_glob_terms(globs: tuple[str, ...]) -> Iterator[str]:
    for glob in globs:
        if not glob.startswith("!"):
            for pattern in expand_braces(glob):
                literals = [piece for piece in _PATH_SEPARATOR.split(pattern) if not _WILDCARD.search(piece)]
                yield f"{GLOB}\t{max(literals, key=len, default='')}\t{pattern}"


def _iter_command_terms(prefixes: tuple[str, ...]) -> Iterator[str]:
    for prefix in prefixes:
        commands = parse_commands(prefix.rstrip(":*"))
        if command := min(commands, key=is_generic_command, default=None):
            yield f"{COMMAND}\t{command[0]}\t{' '.join(command)}"


def _iter_fragment_terms(fragments: tuple[str, ...]) -> Iterator[str]:
    for fragment in filter(None, map(normalize_fragment, fragments)):
        longest_word = max(_FRAGMENT_WORD.findall(fragment), key=len, default="")
        yield f"{FRAGMENT}\t{longest_word[:_FRAGMENT_KEY_CHARS]}\t{fragment}"


def _iter_quoted_errors(text: str) -> Iterator[str]:
    for groups in _QUOTED_TEXT.findall(text):
        phrase = "".join(groups).lower()
        if " " in phrase and FAILURE_WORD.search(phrase):
            yield phrase
