"""What this machine knows of the sync directory. Losing it costs only rereading and republishing."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from moonkeep.core.memory import Memory
from moonkeep.core.stamps import get_stamp
from moonkeep.storage.state_db import StateDb
from moonkeep.storage.sync.shards import ShardKey

_OWNER_KEY = "sync_machine"


class Machine(NamedTuple):
    id: str
    name: str
    last_heard: datetime
    # The number of erased memories whose text its files still had when they were last read.
    pending_erasure_count: int


def compute_version_digest(memory: Memory) -> int:
    """Return a number that changes with every edit of `memory`."""
    return sum(get_stamp(memory, name) for name in memory.stamps or ()) % 2**62


class SyncLedger:
    def __init__(self, db: StateDb) -> None:
        self._db = db

    def load_signatures(self) -> dict[ShardKey, str]:
        """Return the signature of each file as it was last merged or written."""
        rows = self._db.execute("SELECT machine, shard, signature FROM sync_files")
        return {ShardKey(machine_id, index): signature for machine_id, index, signature in rows}

    def save_file(self, key: ShardKey, signature: str, heard_at: float, machine_name: str = "") -> None:
        row = (*key, signature, heard_at, machine_name)
        self._db.execute("INSERT OR REPLACE INTO sync_files VALUES (?, ?, ?, ?, ?)", row)

    def delete_file(self, key: ShardKey) -> None:
        """Forget the file `key`. This machine then publishes the records that it left to that file."""
        with self._db.transaction():
            self._db.execute("DELETE FROM sync_files WHERE machine = ? AND shard = ?", key)
            self._db.execute("DELETE FROM sync_holdings WHERE machine = ? AND shard = ?", key)

    def list_machines(self) -> list[Machine]:
        pending_counts = dict(
            self._db.execute("SELECT machine, count(*) FROM sync_holdings JOIN erased USING (id) GROUP BY 1")
        )
        rows = self._db.execute(
            "SELECT machine, max(name), max(heard_at) FROM sync_files GROUP BY 1 ORDER BY 2, 1"
        )
        return [
            Machine(
                machine_id,
                name or machine_id,
                datetime.fromtimestamp(heard_at, UTC),
                pending_counts.get(machine_id, 0),
            )
            for machine_id, name, heard_at in rows
        ]

    def load_held_digests(self, shard_index: int) -> dict[str, int]:
        """Return, by memory ID, the digest of the version that another machine publishes."""
        return dict(self._db.execute("SELECT id, digest FROM sync_holdings WHERE shard = ?", (shard_index,)))

    def save_holdings(self, key: ShardKey, memories: Iterable[Memory]) -> None:
        self._db.execute_many(
            "INSERT OR REPLACE INTO sync_holdings (machine, shard, id, digest) VALUES (?, ?, ?, ?)",
            ((*key, memory.id, compute_version_digest(memory)) for memory in memories),
        )

    def delete_erased_holdings(self, key: ShardKey) -> None:
        self._db.execute(
            """DELETE FROM sync_holdings WHERE machine = ? AND shard = ?
            AND EXISTS (SELECT 1 FROM erased WHERE erased.id = sync_holdings.id)""",
            key,
        )

    def merge_lock_stamps(self, shard_index: int, stamps: Mapping[str, int]) -> dict[str, int]:
        """Add `stamps`, and return all of the shard's. A lock may arrive before its memory."""
        self._db.execute_many(
            """INSERT INTO sync_locks VALUES (?, ?, ?)
            ON CONFLICT DO UPDATE SET stamp = max(stamp, excluded.stamp)""",
            ((shard_index, *item) for item in stamps.items()),
        )
        return dict(self._db.execute("SELECT id, stamp FROM sync_locks WHERE shard = ?", (shard_index,)))

    def assign_owner(self, machine_id: str) -> None:
        """Start afresh if the ledger is that of another `machine_id`: an earlier one, or a copied home's."""
        if self._db.get_meta(_OWNER_KEY) == machine_id:
            return
        with self._db.transaction():
            self._db.set_meta(_OWNER_KEY, machine_id)
            for table in ("sync_files", "sync_holdings", "sync_locks"):
                self._db.execute(f"DELETE FROM {table}")
