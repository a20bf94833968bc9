"""Withholding and masking credentials.

Source code scanners use entropy, which flags commit hashes and UUIDs, and they miss prose and Chinese. The
rules in `secret_detection` grade each match instead: a doubtful one locks a memory, and only a certain one
may destroy text that the user cannot get back.
"""

from collections.abc import Iterable, Iterator, Sequence
from copy import replace

from moonkeep.core.memory import Memory, get_memory_texts, map_memory_texts
from moonkeep.core.secret_detection.formats import find_format_spans
from moonkeep.core.secret_detection.labels import (
    Label,
    find_candidate_spans,
    find_label_spans,
    find_labels,
    is_value_of_label,
)
from moonkeep.core.secret_detection.values import SecretSpan, ValueClass, classify_value

MASK = "[secret]"
# Increment this when the rules detect more, so that existing stores are scanned again.
RULES_VERSION = 3
# A longer field is prose, whose labels describe its own values and not those of other fields.
_MAX_LABEL_FIELD_CHARS = 200
_VALUE_DELIMITERS = " \t\r\n`\"'*。"


def mask_secrets(text: str) -> str:
    """Mask certain and doubtful secrets, in linear time. Use it for excerpts of prompts and commands."""
    return _mask_spans(text, _find_spans(text))


def mask_certain_secrets(text: str) -> str:
    return _mask_spans(text, (span for span in _find_spans(text) if span.is_certain))


def find_text_secrets(text: str) -> set[str]:
    return {text[start:end] for start, end, _ in _find_spans(text)}


def find_secrets(memory: Memory) -> set[str]:
    """Return the certain and doubtful secrets of `memory`. A label in one field applies to the others."""
    return {text[start:end] for text, spans in _find_field_spans(memory).items() for start, end, _ in spans}


def mask_memory(memory: Memory) -> Memory:
    spans_by_text = _find_field_spans(memory)
    return map_memory_texts(memory, lambda text: _mask_spans(text, spans_by_text.get(text, ())))


def lock_if_secret_added(before: Memory | None, after: Memory) -> Memory:
    """Return `after`, locked if it has a secret that `before` lacks. A manual unlock therefore persists."""
    if after.locked or (before and get_memory_texts(before) == get_memory_texts(after)):
        return after
    secrets = find_secrets(after)
    return (
        replace(after, locked=True)
        if secrets and secrets - (find_secrets(before) if before else set())
        else after
    )


def lock_if_labelled(previous: Memory | None, memory: Memory) -> Memory:
    """Return `memory`, locked if its text is the value of a label in `previous`, the record before it."""
    if previous is None or memory.locked or len(memory.content.split(maxsplit=3)) > 3:
        return memory
    labels = _find_field_labels([previous.content.rstrip().rpartition("\n")[2]])
    return replace(memory, locked=True) if any(_find_labelled_spans(memory.content, labels)) else memory


def _find_spans(text: str) -> Iterator[SecretSpan]:
    lowercase_text = _to_lowercase(text)
    yield from find_format_spans(text, lowercase_text)
    yield from find_label_spans(text, lowercase_text)


def _find_field_spans(memory: Memory) -> dict[str, list[SecretSpan]]:
    spans_by_text = {text: list(_find_spans(text)) for text in get_memory_texts(memory) if text}
    if len(spans_by_text) > 1:
        content_labels = _find_field_labels([memory.content])
        other_labels = _find_field_labels([text for text in spans_by_text if text != memory.content])
        for text, spans in spans_by_text.items():
            if text == memory.content:
                spans.extend(_find_labelled_spans(text, other_labels))
            elif text != memory.origin:
                # Keywords and triggers are single words by design, so that is no evidence here.
                spans.extend(_find_labelled_spans(text, content_labels + other_labels, can_be_weak=False))
    # A text that is only a password was separated from its label, by an import or a selection.
    value = memory.content.strip(_VALUE_DELIMITERS)
    if (
        not value.islower()
        and len(value.split(maxsplit=1)) == 1
        and classify_value(value) >= ValueClass.PASSWORD
    ):
        spans_by_text[memory.content] += find_candidate_spans(
            memory.content, ValueClass.PASSWORD, 0, len(memory.content)
        )
    return spans_by_text


def _find_field_labels(texts: Iterable[str]) -> list[Label]:
    """Return one label for each distinct label word in the short `texts`."""
    short_texts = (text for text in texts if len(text) <= _MAX_LABEL_FIELD_CHARS)
    labels = (label for text in short_texts for label in find_labels(text, _to_lowercase(text)))
    return list({label.word: label for label in labels}.values())


def _find_labelled_spans(
    text: str, labels: Sequence[Label], *, can_be_weak: bool = True
) -> Iterator[SecretSpan]:
    if not labels:
        return
    yield from find_candidate_spans(text, min(label.min_nearby_class for label in labels), 0, len(text))
    value = text.strip(_VALUE_DELIMITERS)
    if (
        can_be_weak
        and len(value.split(maxsplit=1)) == 1
        and any(is_value_of_label(value, label) for label in labels)
    ):
        yield SecretSpan(start := text.index(value), start + len(value))


def _mask_spans(text: str, spans: Iterable[SecretSpan]) -> str:
    pieces, position = [], 0
    for start, end, _ in sorted(spans):
        if start >= position:
            pieces += [text[position:start], MASK]
        position = max(position, end)
    return "".join(pieces) + text[position:]


def _to_lowercase(text: str) -> str:
    """Preserve the offsets of `text`: U+0130 is the only character whose lower case is longer."""
    return text.replace("\u0130", "I").lower()
