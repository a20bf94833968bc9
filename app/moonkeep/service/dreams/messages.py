"""User-facing descriptions of dream runs and of the schedule."""

from collections import Counter
from collections.abc import Iterable

from moonkeep.common.i18n import tr
from moonkeep.core.capabilities import AgentCapabilities
from moonkeep.core.changes import Change
from moonkeep.core.dreams.schedule import BlockReason, DelayReason
from moonkeep.core.memory import Memory
from moonkeep.core.settings.schema import DreamSettings
from moonkeep.service.dreams.run_repository import DreamRun


def describe_wait_reason(
    reason: DelayReason | BlockReason, settings: DreamSettings, agent: AgentCapabilities
) -> str:
    return {
        "due": tr("Starts at the next check"),
        "idle": tr("Waits for {minutes:g} idle minutes", minutes=settings.idle_minutes),
        "cooldown": tr("Rests for {hours:g} hours after its last dream", hours=settings.cooldown_hours),
        "retry": tr("Will try again after a failure"),
        "cap": tr("The cap of {count} automatic dreams a day is reached", count=settings.daily_cap),
        "quiet_hours": tr("Held back by the times with no dreams"),
        "dreaming": tr("Dreaming now"),
        "dreamed": tr("Nothing new since its last dream"),
        "gave_up": tr("Given up after {count} failed tries", count=settings.max_tries),
        "skipped": tr("Dreams are switched off here"),
        "archived": tr("Archived in {agent}", agent=agent.title),
        "headless": tr("A headless run gets no automatic dream"),
        "trivial": tr("Too short to be worth a dream"),
        "too_old": tr("Too long ago for an automatic dream"),
        "unreachable": tr("Waits for its next turn in {agent}", agent=agent.title)
        if agent.uses_forks
        else tr("Waits for {agent} to run", agent=agent.title),
        "busy": tr("The agent is working"),
        "paused": tr("Memory is paused"),
        "off": tr("Automatic dreams are off"),
    }[reason]


def count_changes(changes: Iterable[tuple[Memory | None, Memory]]) -> Counter[str]:
    """Count the memories that `changes` have "added", "updated" and "archived"."""
    return Counter(
        "added" if before is None else "archived" if before.state != after.state == "archived" else "updated"
        for before, after in changes
    )


def summarize_run(run: DreamRun, changes: Iterable[Change]) -> str:
    counts = count_changes(changes)
    parts = [
        tr("{count} added", count=counts["added"]) if counts["added"] else "",
        tr("{count} updated", count=counts["updated"]) if counts["updated"] else "",
        tr("{count} archived", count=counts["archived"]) if counts["archived"] else "",
        tr("{count} sent to the inbox", count=run.proposed) if run.proposed else "",
        tr("{count} skipped", count=run.skipped) if run.skipped else "",
    ]
    return " · ".join(filter(None, parts)) or tr("No changes")
