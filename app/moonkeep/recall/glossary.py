"""Programming synonyms, so that `deploy`, `ship` and `部署` match each other without the model."""

import re

from moonkeep.common.assets import RESOURCES_DIRECTORY

# One concept per line.
SOURCE_TEXT = (RESOURCES_DIRECTORY / "recall" / "glossary.txt").read_text("utf-8")
_CONCEPT_PREFIX = "="
CONCEPT_BY_WORD = {
    word: _CONCEPT_PREFIX + line.split()[0] for line in SOURCE_TEXT.splitlines() for word in line.split()
}
CHINESE_WORD = re.compile(
    "|".join(sorted((word for word in CONCEPT_BY_WORD if not word.isascii()), key=len, reverse=True))
)


def _generate_inflections(word: str) -> list[str]:
    """Return possible inflections of `word`; invalid forms are harmless.

    Stemming is not used, because it would merge `production` with `product`.
    """
    root = word.removesuffix("e")
    verbs = [base + suffix for base in (root, root + root[-1]) for suffix in ("ed", "ing")]
    return [word + "s", word + "es", word[:-1] + "ies", word[:-1] + "ied", *verbs]


_CONCEPT_BY_FORM = {
    form: CONCEPT_BY_WORD[word]
    for word in CONCEPT_BY_WORD
    if word.isascii()
    for form in _generate_inflections(word)
} | CONCEPT_BY_WORD


def get_concept(word: str) -> str | None:
    return _CONCEPT_BY_FORM.get(word.lower())


def find_concepts(text: str) -> list[str]:
    """Return the concept terms of the Chinese glossary words in `text`."""
    return [CONCEPT_BY_WORD[word] for word in CHINESE_WORD.findall(text)]


def is_concept(term: str) -> bool:
    return term[0] == _CONCEPT_PREFIX
