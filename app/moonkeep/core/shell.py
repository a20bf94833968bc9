"""Parsing shell command lines into the simple commands that they run."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

# A program name, without directory or extension, and its arguments, without quotes.
type Command = tuple[str, ...]

_MAX_LINE_CHARS = 50_000
_MAX_WORDS = _MAX_COMMANDS = 200
_MAX_PIPES = 500
_MAX_NESTING_DEPTH = 6
# Programs that run the rest of their arguments as a command, and their options that take a value.
_WRAPPERS: dict[Command, tuple[str, ...]] = {
    ("sudo",): ("-u", "-g", "-h", "-p", "-C", "-D", "--user", "--group"),
    ("doas",): ("-u",),
    ("env",): ("-u", "-C", "--unset", "--chdir"),
    ("nice",): ("-n",),
    ("timeout",): ("-k", "-s", "--kill-after", "--signal"),
    ("watch",): ("-n",),
    ("xargs",): ("-I", "-L", "-n", "-P", "-d", "-a"),
    ("npx",): ("-p", "--package"),
    ("uvx",): ("--from", "--with", "--python"),
    ("uv", "run"): ("--with", "--python", "--project", "--directory", "--group", "--extra", "--package"),
    **dict.fromkeys(
        [(name,) for name in ("time", "nohup", "exec", "command", "stdbuf", "corepack", "bunx", "cross-env")]
        + [(name, "run") for name in ("poetry", "pipenv", "pdm", "pipx")]
        + [(name, "exec") for name in ("npm", "pnpm", "yarn", "bundle", "mise")]
        + [(name, "-m") for name in ("python", "py")],
        (),
    ),
}
_SHELLS = frozenset({"sh", "bash", "zsh", "dash", "fish", "pwsh", "powershell", "cmd"})
_SCRIPT_OPTION = re.compile(r"-[a-z]*c|-command|/c", re.IGNORECASE)
# A variable assignment, or the duration that `timeout` takes.
_WRAPPER_OPERAND = re.compile(r"\w+=.*|[\d.]+[smhd]?", re.DOTALL)
_PROGRAM_SUFFIX = re.compile(r"\.(?:exe|cmd|bat)$|(?:(?<=^python)|(?<=^pip))3(?:\.\d+)?$", re.IGNORECASE)
_LONG_OPTIONS_WITH_VALUE = frozenset(
    {"--prefix", "--filter", "--workspace", "--cwd", "--namespace", "--context", "--profile", "--package"}
)
_SHORT_OPTIONS = re.compile(r"-[A-Za-z]{1,4}")


def parse_commands(line: str, depth: int = 0) -> list[Command]:
    """Return every command that `line` runs. A wrapper such as `sudo` is followed by the command it runs.

    Quoted text and here-documents are arguments, unless a shell is told to run them.
    """
    commands: list[Command] = []
    # The grammar's time is superlinear in the length of a pipeline, so the line ends at that many pipes.
    source = "|".join(line[:_MAX_LINE_CHARS].split("|", _MAX_PIPES)[:_MAX_PIPES])
    tree = _create_parser().parse(source.encode(errors="replace"))
    # Each node with the redirections that apply to it. `Node.parent` would search from the root every time.
    pending_nodes: list[tuple[Node, list[Node]]] = [(tree.root_node, [])]
    while pending_nodes and len(commands) < _MAX_COMMANDS:
        node, redirects = pending_nodes.pop()
        if node.type == "command" and (name := node.child_by_field_name("name")):
            words, script = [name, *node.children_by_field_name("argument")], ""
            for redirect in redirects:
                # The grammar attaches the arguments that follow a redirection to it.
                words += redirect.children_by_field_name("destination")[1:]
                script += "".join(
                    _get_word(body) for body in redirect.children if body.type == "heredoc_body"
                )
            commands += _unwrap_command([_get_word(word) for word in words[:_MAX_WORDS]], script, depth)
        redirects = node.children_by_field_name("redirect") if node.type == "redirected_statement" else []
        pending_nodes += ((child, redirects) for child in reversed(node.named_children))
    return commands


def matches_prefix(command: Command, prefix: Command) -> bool:
    """Return whether `command` starts with the operands of `prefix`, and has its options anywhere."""
    if command[0] != prefix[0]:
        return False
    options = [word for word in command[1:] if word.startswith("-")]
    if not all(_has_option(options, word) for word in prefix[1:] if word.startswith("-")):
        return False
    expected_operands = [word for word in prefix[1:] if not word.startswith("-")]
    for previous, word in pairwise(command):
        if not expected_operands:
            break
        if word == expected_operands[0]:
            del expected_operands[0]
        elif not (word.startswith(("-", "+")) or _may_take_value(previous)):
            return False
    return not expected_operands


@cache
def _create_parser() -> Parser:
    # Imported on first use: most stores have no guard and no `applies_to`.
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))


def _get_word(node: Node) -> str:
    if node.type in ("command_name", "concatenation"):
        return "".join(map(_get_word, node.children))
    text = (node.text or b"").decode(errors="replace")
    if node.type == "string":
        return text[1:-1].replace('\\"', '"')
    return text[1:-1] if node.type == "raw_string" else text


def _unwrap_command(words: Sequence[str], standard_input: str, depth: int) -> Iterator[Command]:
    program = _PROGRAM_SUFFIX.sub("", words[0].replace("\\", "/").rpartition("/")[2])
    command = (program, *words[1:])
    yield command
    if depth >= _MAX_NESTING_DEPTH or command[:2] in (("command", "-v"), ("command", "-V")):
        return
    if program == "eval":
        yield from parse_commands(" ".join(words[1:]), depth + 1)
    elif program in _SHELLS:
        for index, word in enumerate(words[1:], 1):
            if _SCRIPT_OPTION.fullmatch(word):
                yield from parse_commands(" ".join(words[index + 1 :]), depth + 1)
                return
            if not word.startswith("-") and not words[index - 1].endswith("o"):  # `-o pipefail`
                yield from _unwrap_command(words[index:], standard_input, depth + 1)
                return
        yield from parse_commands(standard_input, depth + 1)
    elif wrapper := next((key for key in (command[:2], command[:1]) if key in _WRAPPERS), None):
        index = len(wrapper)
        while index < len(words) and (
            words[index].startswith("-") or _WRAPPER_OPERAND.fullmatch(words[index])
        ):
            index += 2 if words[index] in _WRAPPERS[wrapper] else 1
        if index < len(words):
            yield from _unwrap_command(words[index:], standard_input, depth + 1)


def _has_option(options: Sequence[str], expected: str) -> bool:
    if any(expected in (option, option.partition("=")[0]) for option in options):
        return True
    # `-rf` equals `-fr` and `-r -f`.
    letters = {letter for option in options if _SHORT_OPTIONS.fullmatch(option) for letter in option}
    return bool(_SHORT_OPTIONS.fullmatch(expected)) and letters >= set(expected)


def _may_take_value(word: str) -> bool:
    return (len(word) == 2 and word.startswith("-")) or word in _LONG_OPTIONS_WITH_VALUE
