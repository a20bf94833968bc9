"""Publishing events to subscribed clients."""

from moonkeep.api.events import ChangedEvent, Event, ProgressEvent
from moonkeep.api.methods.service import DesktopActionResult, RequestDesktopAction, SubscribeToEvents
from moonkeep.api.serialization import serialize_memory
from moonkeep.core.changes import ChangeSet
from moonkeep.service.runtime.rpc_method import register_rpc_method
from moonkeep.service.runtime.scheduler import Caller, Scheduler
from moonkeep.storage.change_log import Edits

_MAX_MEMORIES_PER_EVENT = 5
_COALESCE_SECONDS = 0.5


class EventPublisher:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        # The value is true for the tray.
        self._subscribers: dict[Caller, bool] = {}
        self._last_change_set_id = 0
        self._deferred_events: dict[int, ChangedEvent] = {}

    @property
    def has_subscribers(self) -> bool:
        return bool(self._subscribers)

    @property
    def has_desktop(self) -> bool:
        return any(self._subscribers.values())

    @register_rpc_method(SubscribeToEvents)
    def add_subscriber(self, request: SubscribeToEvents, caller: Caller) -> None:
        if caller not in self._subscribers:
            caller.add_close_callback(lambda: self._subscribers.pop(caller))
        self._subscribers[caller] = request.desktop

    @register_rpc_method(RequestDesktopAction)
    def request_desktop_action(self, request: RequestDesktopAction) -> DesktopActionResult:
        self.publish({"type": "desktop", "action": request.action})
        return {"delivered": self.has_desktop}

    def publish(self, event: Event) -> None:
        for caller in list(self._subscribers):
            caller.send_notification("event", event)

    def publish_progress(self, requester: Caller, task: str, done: int, total: int) -> None:
        """Send a `progress` event to every subscriber, and to `requester` even if it is not one."""
        event: ProgressEvent = {"type": "progress", "task": task, "done": done, "total": total}
        for caller in {requester, *self._subscribers}:
            caller.send_notification("event", event)

    def publish_commit(self, change_set: ChangeSet, edits: Edits) -> None:
        """Publish the first commit of `change_set` immediately, and coalesce its later ones."""
        if not self.has_subscribers:
            return
        if edits.workspaces:
            self.publish({"type": "workspaces"})
        if not edits.memories:
            return
        sampled_edits = edits.memories[:_MAX_MEMORIES_PER_EVENT]
        event: ChangedEvent = {
            "type": "changed",
            "change_set": change_set.id,
            "action": change_set.action,
            "actor": change_set.actor,
            "run": change_set.run,
            "count": change_set.count,
            "memories": [serialize_memory(edit.after) for edit in sampled_edits if edit.after],
        }
        if change_set.id > self._last_change_set_id:
            self._last_change_set_id = change_set.id
            self.publish(event)
        elif deferred_event := self._deferred_events.get(change_set.id):
            deferred_event["count"] += change_set.count
        else:  # one event per batch of a large import would make the views reload continuously
            self._deferred_events[change_set.id] = event
            self._scheduler.schedule_callback(
                _COALESCE_SECONDS, lambda: self.publish(self._deferred_events.pop(change_set.id))
            )
