"""Exchanging changes with one sync directory."""

import platform
from concurrent.futures import Executor
from functools import partial
from pathlib import Path

import msgspec

from moonkeep.api.methods.sync import SkippedSyncFile
from moonkeep.common.errors import UnsupportedVersionError, ValidationError
from moonkeep.common.jobs import Job, run_on_executor
from moonkeep.service.state.context import ServiceContext
from moonkeep.service.sync.outbox import Outbox, SharingPolicy
from moonkeep.service.sync.receiver import ShardReceiver
from moonkeep.storage.document import Document
from moonkeep.storage.sync.ledger import SyncLedger
from moonkeep.storage.sync.membership import Membership
from moonkeep.storage.sync.shards import MACHINE_SHARD, Shard, ShardKey, ShardStatus, SyncDirectory

_PUBLISHED_STATE_KEY = "sync_published"
READ_ERRORS = (OSError, ValidationError, UnsupportedVersionError)


def describe_skipped_file(path: Path, error: Exception) -> SkippedSyncFile:
    return {"path": str(path), "reason": getattr(error, "strerror", None) or str(error)}


class SyncSession:
    """Its jobs raise `OSError` for the directory, and `StorageError` for the store."""

    def __init__(self, context: ServiceContext, membership: Membership, executor: Executor) -> None:
        """`executor` has one thread, so that the writes of concurrent jobs keep their order."""
        self.machine_id, self.directory = membership.machine_id, SyncDirectory(Path(membership.directory))
        self.ledger = SyncLedger(context.db)
        self.ledger.assign_owner(self.machine_id)
        self.outbox = Outbox(context, self.ledger)
        self.is_closed = False
        self._context, self._executor = context, executor
        self._signatures = self.ledger.load_signatures()
        # With the signature at which each was unreadable. They are tried again at the next start.
        self._skipped: dict[ShardKey, tuple[str, SkippedSyncFile]] = {}
        if context.db.get_meta(_PUBLISHED_STATE_KEY) != self._describe_state():
            self.outbox.mark_dirty()

    @property
    def skipped_files(self) -> list[SkippedSyncFile]:
        return [skipped for _, (_, skipped) in sorted(self._skipped.items())]

    def receive_changes(self) -> Job[None]:
        """Merge the files that changed. A file that is gone or unreadable deletes nothing."""
        statuses = yield from run_on_executor(self._executor, self.directory.list_shards)
        self._skipped = {
            key: entry
            for key, entry in self._skipped.items()
            if key in statuses and statuses[key].signature == entry[0]
        }
        if ShardKey(self.machine_id, MACHINE_SHARD) not in statuses:
            self.outbox.mark_dirty([MACHINE_SHARD])
        for key in self._signatures.keys() - statuses.keys():
            if key.machine_id == self.machine_id or key.shard_index != MACHINE_SHARD:
                self._mark_dirty_durably(key.shard_index)
            self.ledger.delete_file(key)
            del self._signatures[key]
            yield None
        known_machine_ids = {key.machine_id for key in self._signatures}
        receiver = ShardReceiver(self._context, self.ledger)
        for key, status in statuses.items():
            if (
                status.signature != self._signatures.get(key)
                and key not in self._skipped
                and not self.is_closed
            ):
                yield from self._receive_shard(
                    receiver, key, status, is_new=key.machine_id not in known_machine_ids
                )

    def publish_changes(self) -> Job[None]:
        """Write the shards that are out of date."""
        outbox = self.outbox
        if not outbox.dirty_shards:
            return
        yield from outbox.index_ids()
        for shard_index in sorted(outbox.dirty_shards):
            policy = SharingPolicy(self._context)
            if self.is_closed or (change_number := outbox.dirty_shards.get(shard_index)) is None:
                continue
            key = ShardKey(self.machine_id, shard_index)
            if shard_index == MACHINE_SHARD:
                shard = Shard(Document(), machine_name=platform.node() or self.machine_id)
            else:
                shard = outbox.build_shard(shard_index, policy)
            if status := (
                yield from run_on_executor(self._executor, partial(self.directory.write_shard, key, shard))
            ):
                self._save_file(key, status, self._context.clock().timestamp(), shard.machine_name)
            if outbox.dirty_shards.get(shard_index) == change_number:
                del outbox.dirty_shards[shard_index]
        if not outbox.dirty_shards:
            self._context.db.set_meta(_PUBLISHED_STATE_KEY, self._describe_state())

    def _receive_shard(
        self, receiver: ShardReceiver, key: ShardKey, status: ShardStatus, *, is_new: bool
    ) -> Job[None]:
        # One of this machine's files differs after damage, or after the home was restored from a backup.
        is_own = key.machine_id == self.machine_id
        try:
            shard = yield from run_on_executor(self._executor, partial(self.directory.read_shard, key))
        except READ_ERRORS as error:
            if is_own:
                self.outbox.mark_dirty([key.shard_index])
            elif not isinstance(error, FileNotFoundError):
                self._skipped[key] = (
                    status.signature,
                    describe_skipped_file(self.directory.get_shard_path(key), error),
                )
            return
        has_published = ShardKey(self.machine_id, key.shard_index) in self._signatures
        defers_ties = key.machine_id < self.machine_id or not has_published
        yield from receiver.merge_shard(key, shard, is_own=is_own, defers_ties=defers_ties)
        if is_own or (has_published and key.shard_index != MACHINE_SHARD):
            self._mark_dirty_durably(key.shard_index)
        # The other machine's clock is used only for files that were there before this one looked.
        now = self._context.clock().timestamp()
        self._save_file(
            key, status, max(0, min(now, status.modified_at)) if is_new else now, shard.machine_name
        )

    def _save_file(self, key: ShardKey, status: ShardStatus, heard_at: float, machine_name: str) -> None:
        if self._signatures.get(key) != status.signature and not self.is_closed:
            self.ledger.save_file(key, status.signature, heard_at, machine_name)
            self._signatures[key] = status.signature

    def _mark_dirty_durably(self, shard_index: int) -> None:
        """For a change that is not a commit, which the next start could not otherwise notice."""
        self._context.db.set_meta(_PUBLISHED_STATE_KEY, None)
        self.outbox.mark_dirty([shard_index])

    def _describe_state(self) -> bytes:
        context = self._context
        return msgspec.json.encode((self.machine_id, context.store.revision, context.settings.current.sync))
