"""Recognizes a failed command that is retried in another form, and the line that identifies its error."""

import re

from moonkeep.core.secrets import MASK, mask_secrets
from moonkeep.core.shell import Command, parse_commands

_MAX_LINE_CHARS = 2000
_MAX_FRAGMENT_CHARS = 120
_MIN_FRAGMENT_CHARS = 8
# These inspect files or arrange a command line. Their failure teaches nothing about a project.
_INCIDENTAL_PROGRAM = re.compile(
    r"cd|ls|cat|grep|rg|head|tail|echo|find|wc|sed|awk|sort|uniq|sleep|pwd|which|true|cut|tr|tee|printf|test|diff"
)
_ERROR_LINE = re.compile(
    r"error|\berr\b|fatal|not found|no such|denied|refused|cannot|can't|could not|unable|unknown|unrecognized"
    r"|invalid|missing|must|requires?|unsupported|no module|错误|失败|无法|找不到",
    re.IGNORECASE,
)
_STATUS_LINE = re.compile(r"(?:error: )?(?:exit code|process exited)|\[exit code|traceback", re.IGNORECASE)
# A failed assertion is fixed in the code, however the test is run next.
_ASSERTION = re.compile(
    r"AssertionError|\bassert(?:ion)? |\b[1-9]\d* (?:failed|failing)\b|^--- FAIL", re.MULTILINE
)
# What differs between two occurrences of one error: absolute paths, positions and long numbers.
_VARIABLE_PART = re.compile(
    rf"(?<![\w.])(?:[A-Z]:)?[/\\][^\s:]+|\bline \d+|:\d+\b|\b\d{{4,}}\b|{re.escape(MASK)}"
)


def is_reworded_command(failed_line: str, next_line: str) -> bool:
    """Return whether `next_line` does the job of `failed_line` with another program, option or variable."""
    failed, retried = _list_main_commands(failed_line), _list_main_commands(next_line)
    if not failed or not retried:
        return False
    if retried[: len(failed)] == failed:  # commands that follow it cannot have fixed it
        return _list_settings(failed_line) != _list_settings(next_line)
    # A command that also ran in the failed line is no new form.
    originals, variants = [c for c in failed if c not in retried], [c for c in retried if c not in failed]
    if not originals:  # a wrapper or a preparatory command was added
        return True
    return any(_is_variant(original, variant) for original in originals for variant in variants)


def extract_error_fragment(output: str) -> str:
    """Return the part of `output` that would recur with the same error, without secrets. It may be empty."""
    text = mask_secrets(re.sub(r"\x1b\[[\d;]*m", "", output[-4 * _MAX_LINE_CHARS :]))
    if _ASSERTION.search(text):
        return ""
    lines = [line for line in map(str.strip, text.splitlines()) if line and not _STATUS_LINE.match(line)]
    error_lines = [line for line in lines if _ERROR_LINE.search(line)]
    # A traceback ends with its error. Other programs print the cause first.
    candidates = error_lines[::-1] if "Traceback" in text else error_lines
    fragments = (
        max(_VARIABLE_PART.split(line), key=len).strip(" :'\"")[:_MAX_FRAGMENT_CHARS]
        for line in (*candidates, *lines[-1:])
    )
    return next((fragment for fragment in fragments if len(fragment) >= _MIN_FRAGMENT_CHARS), "")


def _list_main_commands(line: str) -> list[Command]:
    commands = parse_commands(line[:_MAX_LINE_CHARS])
    return [command for command in commands if not _INCIDENTAL_PROGRAM.fullmatch(command[0])]


def _list_settings(line: str) -> set[str]:
    """Return what `parse_commands` omits: variables, the directory, and the program's path or version."""
    return set(re.findall(r"\b[A-Z_]+=\S*|\bcd \S+|^\S+", line[:_MAX_LINE_CHARS].strip()))


def _is_variant(original: Command, variant: Command) -> bool:
    if {"--help", "-h", "--version"} & set(variant):
        return False
    operands, variant_operands = (
        {word for word in command[1:] if word != "run" and not word.startswith("-")}
        for command in (original, variant)
    )
    if original[0] == variant[0]:  # with other options
        return operands == variant_operands
    # Another program with the same operands, or one that runs the original.
    return original[0] in variant[1:] or (bool(operands) and operands <= variant_operands)
