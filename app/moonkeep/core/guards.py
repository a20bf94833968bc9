"""Guards: finding those that match a command line, and suggesting them from a rule's text."""

import re
import zlib
from collections.abc import Iterator, Sequence
from functools import lru_cache

from moonkeep.core.memory import Memory
from moonkeep.core.shell import Command, matches_prefix, parse_commands


def _create_word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_MAX_SUGGESTIONS, _MAX_SUGGESTED_WORDS = 3, 5
# Programs whose first operand is a subcommand.
_SUBCOMMAND_PROGRAMS = _create_word_set(
    "git gh npm npx pnpm yarn bun deno pip pip3 uv poetry conda cargo rustup docker docker-compose podman "
    "kubectl helm terraform pulumi aws gcloud az brew apt apt-get gradle mvn dotnet composer gem prisma "
    "alembic rails systemctl flutter vercel wrangler"
)
# Recognised without backticks, so none is an English word.
_PROGRAMS = _SUBCOMMAND_PROGRAMS | _create_word_set(
    "rm mv cp dd sudo chmod chown pkill killall curl wget ssh scp rsync sed awk grep psql mysql pytest jest "
    "vitest tsc eslint mypy flake8 cmake"
)
# Recognised only in backticks.
_AMBIGUOUS_PROGRAMS = _create_word_set(
    "make go just find kill cat cd python python3 node black prettier bundle"
)
_SUBCOMMANDS = _create_word_set(
    "install uninstall i ci add remove update upgrade publish run exec push pull commit reset rebase merge "
    "checkout stash clean tag switch restore apply destroy delete deploy build test migrate prune system "
    "compose down up sync lock fmt clippy audit downgrade db pr create release"
)
# Phrases after which a rule names what to avoid, or what needs a step first.
_CUE = re.compile(
    r"\b(?:never|not|don[’']?t|no|avoid|instead of|rather than|before)\b|不要|不用|不能|不得|不准"
    r"|不许|不是|禁止|严禁|切勿|避免|别(?=用|跑|执行|运行|直接|\s*[`a-z])",
    re.IGNORECASE,
)
_REMINDER = re.compile(r"\s*(?:forget|skip|忘)", re.IGNORECASE)
_LEADING_WORDS = re.compile(
    r"(?:\s|[*_]|(?:ever|use|using|run|running|call|calling|execute|invoke|do|with|via|plain|bare|raw"
    r"|you|any|every|each|directly|manually)\b|直接|手动|使用|用|执行|运行|跑)*",
    re.IGNORECASE,
)
_CONJUNCTION = re.compile(r"\s*(?:,? ?\b(?:or|nor)\b|[/、或和]|,(?= ?`[^`]+`,? (?:or|nor)\b))")
_MENTION = re.compile(r"`(?P<code>[^`\n]{1,200})`|(?P<prose>[A-Za-z][\w-]*(?: [-\w]+){0,5})", re.ASCII)
_LITERAL_WORD = re.compile(r"[-\w./:@+]+", re.ASCII)
_CODE_PROGRAM = re.compile(r"(?:\./)?[a-z][\w./-]*", re.ASCII)


def find_matching_guards(memory: Memory, commands: Sequence[Command]) -> list[str]:
    return [
        guard
        for guard in memory.guards
        if (prefix := _parse_guard(guard)) and any(matches_prefix(command, prefix) for command in commands)
    ]


def compute_guard_key(memory: Memory, guard: str) -> int:
    """Identify a guard in a conversation's stored state, without its text."""
    return zlib.crc32(f"{memory.id}\0{guard}".encode())


def suggest_guards(content: str) -> list[str]:
    """Return the command prefixes that the rule `content` forbids or puts a condition on."""
    guards = (
        guard
        for cue in _CUE.finditer(content)
        if not _REMINDER.match(content, cue.end())
        for guard in _iter_named_commands(content, cue.end())
    )
    return list(dict.fromkeys(guards))[:_MAX_SUGGESTIONS]


@lru_cache(maxsize=4096)
def _parse_guard(guard: str) -> Command:
    """Return the first command in `guard`, without the `*` that permission rules put at its end."""
    return next(iter(parse_commands(guard.removesuffix("*").removesuffix(":"))), ())


def _iter_named_commands(content: str, position: int) -> Iterator[str]:
    """Yield the commands that `content` lists at `position`, as in "run npm or `yarn add`"."""
    while (leading := _LEADING_WORDS.match(content, position)) and (
        mention := _MENTION.match(content, leading.end())
    ):
        guard = (
            _extract_from_code(mention["code"]) if mention["code"] else _extract_from_prose(mention["prose"])
        )
        if not guard:
            return
        yield guard
        end = mention.end() if mention["code"] else mention.start() + len(guard)
        if not (conjunction := _CONJUNCTION.match(content, end)):
            return
        position = conjunction.end()


def _extract_from_code(code: str) -> str:
    """Return the literal words at the start of `code`, if it is a command and not an identifier."""
    words = []
    for word in code.removeprefix("$ ").split()[:_MAX_SUGGESTED_WORDS]:
        if not _LITERAL_WORD.fullmatch(word):
            break
        words.append(word)
    if not words or not _CODE_PROGRAM.fullmatch(words[0]):
        return ""
    is_known = words[0] in _PROGRAMS | _AMBIGUOUS_PROGRAMS or words[0].startswith("./")
    has_arguments = any(word in _SUBCOMMANDS or re.match(r"--?[a-zA-Z]", word) for word in words[1:])
    return " ".join(words) if is_known or has_arguments else ""


def _extract_from_prose(text: str) -> str:
    program, *words = text.split()
    if program not in _PROGRAMS:
        return ""
    command = [program]
    for word in words:
        takes_subcommand = program in _SUBCOMMAND_PROGRAMS and not command[-1].startswith("-")
        if not (word.startswith("-") or word in _PROGRAMS or (takes_subcommand and word in _SUBCOMMANDS)):
            break
        command.append(word)
    return " ".join(command)
