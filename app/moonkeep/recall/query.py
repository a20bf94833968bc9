"""Extracts queries and weighted terms from a prompt or a search."""

import math
import re
from collections.abc import Iterable

from moonkeep.recall.glossary import is_concept
from moonkeep.recall.tokens import (
    COMMON_TERMS,
    FILLER_TERMS,
    GLOSSARY_TERMS,
    is_stop_word,
    is_unspaced,
    tokenize_text,
)

# Characters kept from each end of a long prompt: the request precedes or follows pasted text.
_EDGE_CHARS = 1500
_SIMILAR_PROMPT_OVERLAP = 0.5
_MIN_PASTE_CHARS = 400
_PROSE_LINE = re.compile(r"[^\W\d_][^=;{}()\[\]<>]{5,200}")


def truncate_query(text: str, edge_chars: int = _EDGE_CHARS) -> str:
    """Return `text`, or only its first and last `edge_chars` characters if it is long."""
    return text if len(text) <= 2 * edge_chars else f"{text[:edge_chars]}\n{text[-edge_chars:]}"


def extract_queries(prompt: str) -> list[str]:
    """Return the truncated `prompt` and, if it is long, its first and last lines when they are prose.

    Pasted text would otherwise outweigh a request typed before or after it.
    """
    truncated = truncate_query(prompt).strip()
    lines = truncated.splitlines()
    if len(truncated) < _MIN_PASTE_CHARS or len(lines) < 2:
        return [truncated]
    edge_lines = dict.fromkeys((lines[0], lines[-1]))
    return [
        truncated,
        *(
            line
            for line in edge_lines
            if _PROSE_LINE.fullmatch(line) and any(map(is_stop_word, tokenize_text(line)))
        ),
    ]


def get_term_weight(term: str) -> float:
    """Return how specific `term` is to a subject, independent of the store."""
    weight = 0.5 if term in COMMON_TERMS or term.isdigit() or is_concept(term) else 1.0
    # A glossary word shares its weight with its concept term.
    return weight * 0.6 if term in GLOSSARY_TERMS else weight


def weigh_subject_terms(terms: Iterable[str]) -> dict[str, float]:
    return {term: get_term_weight(term) for term in terms if not is_stop_word(term)}


def is_trivial(terms: Iterable[str]) -> bool:
    """Return whether `terms` are only conversational filler, such as "ok" or "继续"."""
    return all(term in FILLER_TERMS or (len(term) == 2 and is_unspaced(term)) for term in terms)


def compute_overlap(first: dict[str, float], second: dict[str, float]) -> float:
    """Return the cosine similarity of two {term: weight} vectors."""
    dot_product = sum(weight * second[term] for term, weight in first.items() if term in second)
    return dot_product and dot_product / (math.hypot(*first.values()) * math.hypot(*second.values()))


def is_similar_prompt(first: str, second: str) -> bool:
    weights = [weigh_subject_terms(tokenize_text(truncate_query(prompt))) for prompt in (first, second)]
    return first == second or compute_overlap(*weights) >= _SIMILAR_PROMPT_OVERLAP
