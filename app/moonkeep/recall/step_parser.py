"""Extracts from a step the commands, paths and words that recall matches against memories."""

import heapq
import re
import tomllib
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from moonkeep.common.assets import RESOURCES_DIRECTORY
from moonkeep.core.shell import Command, parse_commands
from moonkeep.core.steps import Step
from moonkeep.recall.query import truncate_query, weigh_subject_terms
from moonkeep.recall.tokens import tokenize_text

# Agents run these in any task, so their operands say nothing about the work.
_GENERIC_COMMAND = re.compile(
    r"cd|ls|cat|grep|rg|head|tail|echo|find|wc|sed|awk|sort|uniq|sleep|pwd|which|true|cut|tr|xargs|tee|printf"
    r"|export|test|git (?:status|diff|log|show)"
)
_MAX_COMMANDS, _MAX_PATHS, _MAX_PATH_CHARS = 16, 12, 300
_MAX_LEADING_WORDS = 4
_OUTPUT_EDGE_CHARS = 16_000
_PLAIN_WORD = re.compile(r"[^\s/-][^\s/]{0,60}")
_PATH_CANDIDATE = re.compile(r"[\w.@*/-]+", re.ASCII)
_PATH = re.compile(r"[\w.@*-]*/.*[\w*]/?|[\w.@*-]+/|[\w.*-]*[\w*]\.[a-z]{1,5}|\.[a-z]{3,}", re.ASCII)
FAILURE_WORD = re.compile(
    r"(?:error|exception)\b|\b(?:fatal|failed|cannot|can't|not|no|unable|denied|refused|invalid|locked"
    r"|timed out|already|unexpected|missing|exceeded|too many|out of)\b|错误|失败|无法|异常|找不到"
)
GENERIC_ERROR_CODE = re.compile(
    r"ERRORS?|(?:Assertion|Attribute|Index|Key|Name|Reference|Runtime|Syntax|Type|Value)(?:Error|Exception)"
)
_MAX_ERROR_LINES, _MAX_ERROR_LINE_CHARS = 3, 200


class ParsedStep(NamedTuple):
    # The step's text, truncated.
    text: str
    # The text of a prompt or an error, truncated less: the cause may be anywhere in a long log.
    output: str
    commands: list[Command]
    paths: list[str]
    # What the action does: its programs and subcommands, or its file's name, and the activities they imply.
    activity_weights: dict[str, float]


def parse_step(step: Step) -> ParsedStep:
    text = truncate_query(step.text)
    commands: list[Command] = []
    if step.kind in ("read", "edit"):
        path = step.text[-_MAX_PATH_CHARS:]
        paths = [path]
        words = [path.rpartition("/")[2].rsplit(".", 1)[0], *_find_activities("paths", path)]
        if step.kind == "edit":
            words += _find_activities("edits", path)
    else:
        paths, words = find_paths(text)[:_MAX_PATHS], []
        if command_line := step.text if step.kind == "command" else step.command:
            commands = list(dict.fromkeys(parse_commands(command_line)))[:_MAX_COMMANDS]
        for command in commands:
            if not is_generic_command(command):
                leading_words = [word for word in command[:_MAX_LEADING_WORDS] if _PLAIN_WORD.fullmatch(word)]
                words += [*leading_words, *_find_activities("commands", " ".join(leading_words))]
    output = truncate_query(step.text, _OUTPUT_EDGE_CHARS) if step.kind in ("prompt", "error") else ""
    return ParsedStep(text, output, commands, paths, weigh_subject_terms(tokenize_text(" ".join(words))))


def extract_error_lines(output: str) -> list[str]:
    """Return the lines of `output` that best describe the failure, or else its last lines."""
    lines = [line[:_MAX_ERROR_LINE_CHARS] for line in dict.fromkeys(output.splitlines()) if line.strip()]
    counts = {line: len(FAILURE_WORD.findall(line.lower())) for line in reversed(lines)}
    failure_lines = [line for line, count in counts.items() if count]
    best_lines = heapq.nlargest(_MAX_ERROR_LINES, failure_lines or counts, key=counts.__getitem__)
    return [GENERIC_ERROR_CODE.sub("", line) for line in best_lines]


def is_generic_command(command: Command) -> bool:
    return any(_GENERIC_COMMAND.fullmatch(" ".join(command[:count])) for count in (1, 2))


def find_paths(text: str) -> list[str]:
    """Return the distinct words of `text` that look like a path, a file name or a glob."""
    words = (
        word.rstrip(".").removeprefix("@").removeprefix("./")
        for word in _PATH_CANDIDATE.findall(text.replace("\\", "/"))
        if ("." in word or "/" in word) and len(word) <= _MAX_PATH_CHARS
    )
    return [word for word in dict.fromkeys(words) if _PATH.fullmatch(word)]


def _find_activities(table: str, text: str) -> Iterator[str]:
    text = text.lower()
    return (words for pattern, words in _load_activities()[table] if pattern.match(text))


@cache
def _load_activities() -> dict[str, list[tuple[re.Pattern[str], str]]]:
    tables = tomllib.loads((RESOURCES_DIRECTORY / "recall" / "activities.toml").read_text("utf-8"))
    return {
        name: [(re.compile(pattern), words) for pattern, words in table.items()]
        for name, table in tables.items()
    }
