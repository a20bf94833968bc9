"""Finding corrections, interruptions, instructions and fixed failures in the events of one transcript."""

import hashlib
import re
from collections import deque
from collections.abc import Iterator

import msgspec

from moonkeep.api.methods.learning import ExcerptKind
from moonkeep.core.command_fixes import extract_error_fragment, is_reworded_command
from moonkeep.core.correction_cues import has_correction_cue
from moonkeep.core.duplicates import normalize_text
from moonkeep.core.injection import strip_injections, truncate_text
from moonkeep.core.machine_prompts import strip_harness_text
from moonkeep.core.secrets import mask_secrets
from moonkeep.core.statements import parse_statement
from moonkeep.importers.transcripts.reader import TranscriptEvent, TranscriptReader

_MAX_TEXT_CHARS, _MAX_CONTEXT_CHARS = 600, 240
# A text is masked before it is truncated, with this margin, so that no secret is cut in two.
_MASK_MARGIN_CHARS = 4000
# A longer prompt is a specification, a template or a log, whose sentences repeat without being typed again.
_MAX_INSTRUCTION_PROMPT_CHARS = 1000
_MIN_INSTRUCTION_WORDS, _MAX_INSTRUCTION_CHARS = 3, 240
# The number of commands within which a failed one must be retried.
_MAX_RETRY_DISTANCE = 3
_SENTENCE_SEPARATOR = re.compile(r"(?<=[.!?;])\s+|(?<=[。！？；\n])")
# Words that say how to work, and not only what to do next.
_MANNER_PATTERN = re.compile(
    r"\b(?:use|using|instead|only|never|always|don'?t|do not|not|avoid|without|before|after|first|must|should"
    r"|make sure|ensure|remember|keep|prefer|in (?:english|chinese))\b"
    r"|(?:^\W*|[，, 请請要使改都])用|不要|(?:^|[，,])[别別只先]"
    r"|必[须須]|[记記]得|[确確]保|(?<![目以])[前后後][，,先要都]",
    re.IGNORECASE,
)
# A pasted log line, or a question.
_NON_INSTRUCTION_PATTERN = re.compile(r"^\W*(?:\d{2}|at |\w*error\b|warn)|^[\[<{|$>#]|[?？]$", re.IGNORECASE)
_IMPERATIVE_PATTERN = re.compile(
    r"\W*(?:please )?(?:run|write|add|put|update|reply|answer|respond) ", re.IGNORECASE
)


class Finding(msgspec.Struct, frozen=True, omit_defaults=True):
    """One occurrence. Its texts are masked. The field names are the keys stored in state.db."""

    # Equal in every transcript that repeats this part of a conversation, as a resumed one does.
    id: str
    # Equal for findings that say the same.
    key: str
    kind: ExcerptKind
    at: str
    # The user's words, or for a fix the command that worked.
    text: str
    # What the agent had last said or done, or for a fix the command that failed.
    context: str = ""
    error: str = ""


def iter_findings(reader: TranscriptReader) -> Iterator[Finding]:
    last_activity, is_interrupted, last_prompt = "", False, ""
    recent_commands = deque[TranscriptEvent](maxlen=_MAX_RETRY_DISTANCE)
    for event in reader.iter_events():
        if event.kind == "prompt":
            prompt = strip_injections(strip_harness_text(event.text))
            # An interrupted prompt is often sent again, extended or not.
            is_resent = is_interrupted and last_prompt and prompt.startswith(last_prompt[:_MAX_CONTEXT_CHARS])
            is_redirection = is_interrupted and bool(last_activity) and not is_resent
            findings = _inspect_prompt(prompt, reader, last_activity, is_redirection=is_redirection)
            yield from (finding for finding in findings if not (is_resent and finding.text in last_prompt))
            last_activity, is_interrupted, last_prompt = "", False, prompt
            continue
        last_activity = event.text or last_activity
        if event.kind == "interruption":
            is_interrupted = True
        elif event.kind == "edit":  # the edit, not the form of the command, would explain a success
            recent_commands.clear()
        elif event.kind == "command":
            if event.error is None and (fix := _find_fix(recent_commands, event.text, reader)):
                recent_commands.clear()
                yield fix
            recent_commands.append(event)


def _inspect_prompt(
    prompt: str, reader: TranscriptReader, context: str, *, is_redirection: bool
) -> Iterator[Finding]:
    is_correction = has_correction_cue(prompt)
    if is_correction or (is_redirection and _is_instruction(prompt[:_MAX_TEXT_CHARS])):
        text = _mask_and_truncate(prompt, _MAX_TEXT_CHARS)
        kind: ExcerptKind = "correction" if is_correction else "interruption"
        yield _create_finding(kind, reader, text, _mask_and_truncate(context, _MAX_CONTEXT_CHARS))
    elif len(prompt) <= _MAX_INSTRUCTION_PROMPT_CHARS and "```" not in prompt:
        for sentence in map(str.strip, _SENTENCE_SEPARATOR.split(mask_secrets(prompt))):
            if len(sentence) <= _MAX_INSTRUCTION_CHARS and _is_instruction(sentence):
                yield _create_finding("instruction", reader, sentence)


def _is_instruction(text: str) -> bool:
    return (
        bool(_MANNER_PATTERN.search(text) or _IMPERATIVE_PATTERN.match(text))
        and not _NON_INSTRUCTION_PATTERN.search(text)
        and len(parse_statement(" ".join(text.split())).words) >= _MIN_INSTRUCTION_WORDS
    )


def _find_fix(
    recent_commands: deque[TranscriptEvent], command: str, reader: TranscriptReader
) -> Finding | None:
    for failed in recent_commands:
        if failed.text.endswith(f"&& {command}"):  # the same command, in the directory that `cd` entered
            continue
        if (
            failed.error
            and is_reworded_command(failed.text, command)
            and (error := extract_error_fragment(failed.error))
        ):
            text, context = (_mask_and_truncate(line, _MAX_CONTEXT_CHARS) for line in (command, failed.text))
            return _create_finding("fix", reader, text, context, error)
    return None


def _create_finding(
    kind: ExcerptKind, reader: TranscriptReader, text: str, context: str = "", error: str = ""
) -> Finding:
    statement = parse_statement(re.sub(r"^(?:no|nope|again)\b[,.!:]\s*", "", text, flags=re.IGNORECASE))
    key = error or (statement.key if statement.words else normalize_text(text))
    finding_id = _compute_digest(f"{reader.cwd} {reader.timestamp} {reader.message_id} {text}")
    return Finding(finding_id, _compute_digest(key), kind, reader.timestamp, text, context, error)


def _mask_and_truncate(text: str, max_chars: int) -> str:
    return truncate_text(mask_secrets(text[: max_chars + _MASK_MARGIN_CHARS]).strip(), max_chars)


def _compute_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
