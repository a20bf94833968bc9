"""The options that give an agent's action in place of a prompt."""

from collections.abc import Callable, Mapping
from pathlib import Path

import click

from moonkeep.common.i18n import tr
from moonkeep.core.steps import Step, StepKind

_KIND_BY_OPTION: dict[str, StepKind] = {"command": "command", "path": "edit", "error": "error"}


def add_step_options[Function: Callable[..., None]](function: Function) -> Function:
    function = click.option("--error", help="The output of a failed command, instead of a prompt.")(function)
    function = click.option("--path", help="A file that the agent edits, instead of a prompt.")(function)
    return click.option("--command", help="A command line, instead of a prompt.")(function)


def parse_step(
    prompt: tuple[str, ...], actions: Mapping[str, str | None], *, is_required: bool = True
) -> Step:
    """Return the one step that `prompt` or the options in `actions` give."""
    steps = [Step(_KIND_BY_OPTION[name], text) for name, text in actions.items() if text]
    steps += [Step("prompt", " ".join(prompt))] if prompt else []
    if len(steps) > 1 or (is_required and not steps):
        raise click.UsageError(tr("Pass one of: a prompt, --command, --path or --error."))
    step = steps[0] if steps else Step("prompt", "")
    return step._replace(text=str(Path(step.text).absolute())) if step.kind == "edit" else step
