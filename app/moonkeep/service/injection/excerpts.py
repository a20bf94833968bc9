"""The parts of prompts and actions that may be stored: short, and with secrets masked."""

from moonkeep.core.injection import strip_injections
from moonkeep.core.steps import Step
from moonkeep.service.conversations.repository import make_prompt_excerpt

_MAX_SOURCE_CHARS = 20_000


def extract_user_excerpt(prompt: str) -> str:
    """Return a storable excerpt of `prompt` without any pasted injection."""
    return make_prompt_excerpt(strip_injections(prompt[:_MAX_SOURCE_CHARS]))


def make_step_excerpt(step: Step) -> Step:
    return Step(step.kind, extract_user_excerpt(step.text), make_prompt_excerpt(step.command))
