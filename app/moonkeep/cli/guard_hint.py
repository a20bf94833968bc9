"""Offering a guard after the user saves or accepts a rule that names a command."""

import shlex

from moonkeep.api.types import MemoryRecord
from moonkeep.cli.output import print_text
from moonkeep.common.i18n import tr
from moonkeep.core.guards import suggest_guards


def print_guard_hint(record: MemoryRecord) -> None:
    """Print the command that adds the guards. A question would block a script."""
    if record["guards"] or record["locked"] or not (guards := suggest_guards(record["content"])):
        return
    options = " ".join(f"--guard {shlex.quote(guard)}" for guard in guards)
    print_text(
        tr(
            "To block that command once, with this memory as the reason: moonkeep edit {id} {options}",
            id=record["id"],
            options=options,
        ),
        to_stderr=True,
    )
