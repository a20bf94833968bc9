"""Project-independent prompts: the baseline that a memory's similarity to a prompt must exceed."""

from collections import Counter

from moonkeep.common.assets import RESOURCES_DIRECTORY
from moonkeep.recall.tokens import tokenize_text

PROMPTS = (RESOURCES_DIRECTORY / "recall" / "generic_prompts.txt").read_text("utf-8").splitlines()
PROMPT_COUNT_BY_TERM = Counter(term for prompt in PROMPTS for term in set(tokenize_text(prompt)))
