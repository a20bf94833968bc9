"""Text that an agent's harness submits as a prompt. It is not the user's request, so it recalls nothing."""

import re

_HARNESS_TAGS = (
    "task-notification",
    "system-reminder",
    "teammate-message",
    "local-command-stdout",
    "local-command-stderr",
    "local-command-caveat",
    "bash-stdout",
    "bash-stderr",
    "ide_opened_file",
    "subagent_notification",
    "turn_aborted",
    "environment_context",
    "hook_context",
    "hook_prompt",
)
_TAG_PATTERN = re.compile(f"<({'|'.join(_HARNESS_TAGS)})")
# A block begins its line, or follows another block. A tag inside a sentence is the user's own mention of it.
_BLOCK_PATTERN = re.compile(
    rf"(?:^|(?<=>))[ \t]*{_TAG_PATTERN.pattern}(?: [^<>\n]*)?>.*?(?:</\1>|\Z)"
    r"(?:\n(?:Read the output file|Full transcript available)[^\n]*)?",
    re.DOTALL | re.MULTILINE,
)


def strip_harness_text(prompt: str) -> str:
    """Return the part of `prompt` that the user wrote, which may be empty."""
    if not _TAG_PATTERN.search(prompt):  # much faster on a long prompt, since it starts with a literal
        return prompt
    user_text, block_count = _BLOCK_PATTERN.subn("", prompt)
    return user_text.strip() if block_count else prompt
