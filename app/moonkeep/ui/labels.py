"""Translated labels and formatted values that several windows share."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from moonkeep.api.methods.conversations import ConversationRecord
from moonkeep.api.methods.dreams import DreamRunRecord, DreamScheduleEntry
from moonkeep.api.methods.memories import AddResult, SortOrder, UpdateResult
from moonkeep.api.methods.recall import ActionRecord
from moonkeep.api.types import MemoryRecord, UndoCounts
from moonkeep.common.i18n import tr
from moonkeep.core.capabilities import get_capabilities
from moonkeep.ui.service_state import ServiceState

# The fields of a `MemoryRecord` that the user can edit.
MemoryField = Literal[
    "content",
    "title",
    "workspace",
    "layer",
    "subcategory",
    "goal",
    "projects",
    "keywords",
    "triggers",
    "applies_to",
    "guards",
    "origin",
    "importance",
    "state",
    "corrected",
    "pinned",
    "locked",
]


def get_layer_labels() -> dict[str, str]:
    return {
        "soul": tr("Persona"),
        "user": tr("About you"),
        "rules": tr("Rule"),
        "project": tr("Project"),
        "fact": tr("Fact"),
        "lesson": tr("Lesson"),
        "topic": tr("Topic"),
    }


def get_state_labels() -> dict[str, str]:
    return {"active": tr("Active"), "done": tr("Done"), "archived": tr("Archived"), "trashed": tr("Trash")}


def get_sort_labels() -> dict[SortOrder, str]:
    return {
        "updated": tr("Newest"),
        "most_used": tr("Most used"),
        "never_used": tr("Never used"),
        "irrelevant": tr("Marked not relevant"),
    }


def format_sort_count(sort: SortOrder, count: int) -> str | None:
    """Describe the `count` of a listed memory, if the order `sort` has one."""
    if sort == "irrelevant":
        return tr("Marked once") if count == 1 else tr("Marked {count:,} times", count=count)
    return format_recall_count(count) if sort == "most_used" else None


def format_recall_count(count: int) -> str:
    if count == 0:
        return tr("No recalls recorded")
    return tr("Recalled once") if count == 1 else tr("Recalled {count:,} times", count=count)


def get_field_labels() -> dict[MemoryField, str]:
    """Return the label of each editable field except `content`."""
    return {
        "title": tr("Title"),
        "workspace": tr("Workspace"),
        "layer": tr("Layer"),
        "subcategory": tr("Section"),
        "goal": tr("Goal"),
        "projects": tr("Projects"),
        "keywords": tr("Keywords"),
        "triggers": tr("Triggers"),
        "applies_to": tr("Only for paths"),
        "guards": tr("Guards"),
        "origin": tr("Origin"),
        "importance": tr("Importance"),
        "state": tr("State"),
        "corrected": tr("A correction"),
        "pinned": tr("Pinned"),
        "locked": tr("Locked"),
    }


def get_importance_labels() -> dict[int, str]:
    return {1: tr("Normal"), 2: tr("High"), 3: tr("Very high"), 4: tr("Critical")}


def get_trigger_labels() -> dict[str, tuple[str, str]]:
    """Return the label and the placeholder of each kind of trigger."""
    return {
        "tasks": (tr("On requests"), tr("One per line")),
        "paths": (tr("On files"), tr("None")),
        "commands": (tr("On commands"), tr("None")),
        "errors": (tr("On errors"), tr("None")),
    }


def describe_action(action: ActionRecord) -> str:
    return {
        "read": tr("Read {text}", text=action["text"]),
        "edit": tr("Edited {text}", text=action["text"]),
        "error": tr("Error: {text}", text=action["text"]),
    }.get(action["kind"], f"$ {action['text']}")


def get_dream_status_label(dream_status: str) -> str:
    labels = {"dreaming": tr("Dreaming"), "dreamed": tr("Dreamed"), "skipped": tr("Dreams skipped")}
    return labels.get(dream_status, "")


def get_agent_label(agent_name: str | None) -> str:
    return get_capabilities(agent_name).title if agent_name else tr("An agent")


def get_actor_label(actor: str) -> str:
    """Return the label for a change set's `actor` or a memory's `source`."""
    kind, _, name = actor.partition(":")
    labels = {
        "user": tr("You"),
        "dream": tr("A dream"),
        "file": tr("A file edit"),
        "import": tr("An import"),
        "sync": tr("Another machine"),
    }
    return get_agent_label(name) if kind == "agent" else labels.get(kind, actor)


def format_memory_count(count: int) -> str:
    return tr("1 memory") if count == 1 else tr("{count:,} memories", count=count)


def format_date_time(timestamp: str) -> str:
    return f"{datetime.fromisoformat(timestamp).astimezone():%F %H:%M}"


def format_clock_time(timestamp: str) -> str:
    """Omit the date if it is today's."""
    return format_date_time(timestamp).removeprefix(f"{datetime.now().astimezone():%F} ")


def format_relative_time(timestamp: str) -> str:
    parsed_time = datetime.fromisoformat(timestamp)
    minutes = int((datetime.now(UTC) - parsed_time).total_seconds() // 60)
    if minutes < 1:
        return tr("just now")
    if minutes < 60:
        return tr("{count} min ago", count=minutes)
    if minutes < 24 * 60:
        return tr("{count} h ago", count=minutes // 60)
    if minutes < 30 * 24 * 60:
        return tr("{count} d ago", count=minutes // (24 * 60))
    return parsed_time.astimezone().date().isoformat()


def join_labels(*labels: str | None) -> str:
    return " · ".join(filter(None, labels))


def get_display_text(record: MemoryRecord) -> str:
    """Return the text for lists and cards. Bystanders can see those, so locked content is omitted."""
    return (record["title"] or tr("A locked memory")) if record["locked"] else record["content"]


def describe_update_result(result: UpdateResult, success_message: str) -> str:
    """Replace the service's warning, whose list of ids is meant for a terminal."""
    if result["warning"]:
        return tr("Saved. The snapshot is full, so some memories in it are now recalled only when relevant.")
    return success_message


def describe_undo_result(result: UndoCounts) -> str:
    return tr("Undone, except for what was edited since") if result["skipped"] else tr("Undone")


def describe_save_result(result: AddResult) -> str:
    if result["locked"]:
        return tr("Saved and locked")
    if result["reinforced"] == result["ids"]:
        return tr("Already remembered")
    count = len(result["ids"])
    return tr("Saved") if count == 1 else tr("Saved as {memories}", memories=format_memory_count(count))


def get_conversation_title(record: ConversationRecord | DreamRunRecord | DreamScheduleEntry) -> str:
    return record["title"] or tr("Untitled conversation")


def shorten_path(path: Path | str) -> str:
    path = Path(path)
    return str("~" / path.relative_to(Path.home()) if path.is_relative_to(Path.home()) else path)


def format_origin(origin: str) -> str:
    return shorten_path(origin) if Path(origin).is_absolute() else origin


def describe_service_status(service: ServiceState) -> str:
    status = service.status
    if status is None or not service.is_ready:
        return tr("Not running")
    if status["paused_until"]:
        return tr("Paused until {time}", time=format_clock_time(status["paused_until"]))
    return tr("Indexing…") if status["semantic"] == "indexing" else ""
