"""Writing one change set in several commits, between which other requests run."""

from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass

from moonkeep.common.slices import SliceTimer
from moonkeep.core.changes import Change, Edit
from moonkeep.core.memory import USER_SOURCE, Memory
from moonkeep.core.workspace import Workspace
from moonkeep.storage.store import Store

type Changes = Sequence[Change | Edit[Memory]]

# A commit cannot be interrupted, so its size is bounded. The unit is the time to scan and index a character.
_MAX_COMMIT_COST, _COST_PER_RECORD = 5000, 100
# The number of deletions in one commit.
MAX_DELETION_COUNT = 30


@dataclass
class ChangeSetWriter:
    """All commits of one writer are one undo step. A crash keeps those that were made before it."""

    store: Store
    _: KW_ONLY
    action: str
    actor: str = USER_SOURCE
    reason: str = ""
    # These go into the next commit.
    workspace_edits: Sequence[Edit[Workspace]] = ()
    # `None` until a commit changes something.
    change_set_id: int | None = None
    changed_count: int = 0

    def commit_changes(self, changes: Changes, scanned_ids: Collection[str] = ()) -> None:
        """See `Store.commit_changes`."""
        workspaces, self.workspace_edits = self.workspace_edits, ()
        if change_set := self.store.commit_changes(
            changes,
            actor=self.actor,
            action=self.action,
            reason=self.reason,
            workspaces=workspaces,
            change_set_id=self.change_set_id,
            scanned_ids=scanned_ids,
        ):
            self.change_set_id = change_set.id
            self.changed_count += change_set.count

    def commit_in_slices(self, steps: Iterable[Changes]) -> Generator[None]:
        return process_in_batches(self.commit_changes, steps)


def process_in_batches[Item: Change | Edit[Memory]](
    commit_batch: Callable[[list[Item]], object], steps: Iterable[Sequence[Item]]
) -> Generator[None]:
    """Call `commit_batch` with the changes of as many `steps` as fit in a slice, then yield, and repeat.

    `steps` must be lazy: each is then planned and committed in one slice, with no other write in between.
    """
    batch: list[Item] = []
    cost, timer = 0, SliceTimer()
    for changes in steps:
        batch += changes
        for before, after in changes:
            is_new_text = after and not (before and before.content == after.content)
            cost += _COST_PER_RECORD + (len(after.content) if after and is_new_text else 0)
        if cost >= _MAX_COMMIT_COST or timer.is_expired:
            commit_batch(batch)
            yield
            batch, cost, timer = [], 0, SliceTimer()
    commit_batch(batch)


def split_into_batches[Item](
    items: Iterable[Item], get_content: Callable[[Item], str]
) -> Iterator[list[Item]]:
    """Split `items`, which become one new memory each, into batches that are small enough for one commit."""
    batch: list[Item] = []
    cost = 0
    for item in items:
        batch.append(item)
        if (cost := cost + _COST_PER_RECORD + len(get_content(item))) >= _MAX_COMMIT_COST:
            yield batch
            batch, cost = [], 0
    if batch:
        yield batch
