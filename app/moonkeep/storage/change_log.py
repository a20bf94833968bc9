"""Every version of every record, by revision. History, undo, merging and recovery read it.

Pruning keeps the latest version of each record, so the log alone can always rebuild the store.
"""

from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from moonkeep.common.slices import filter_in_slices
from moonkeep.core.changes import ChangeSet, Edit
from moonkeep.core.memory import Memory
from moonkeep.core.workspace import Workspace
from moonkeep.storage.document import decode_memory, decode_workspace, encode_entity
from moonkeep.storage.state_db import StateDb

MAX_CHANGE_SETS = 10_000
_PAGE_ROW_COUNT, _MAX_PRUNED_VERSIONS = 30, 500
_MEMORY_KIND, _WORKSPACE_KIND = 0, 1
# The reason of an undo lists change sets, and that of an import is a path.
_HAS_FREE_TEXT_REASON_SQL = "reason != '' AND action NOT IN ('undo', 'import')"
_PREVIOUS_BODY_SQL = """(SELECT body FROM versions AS earlier WHERE earlier.id = v.id
    AND earlier.kind = v.kind AND earlier.revision {bound} ORDER BY earlier.revision DESC LIMIT 1)"""


class MemoryVersion(NamedTuple):
    revision: int
    change_set: ChangeSet | None  # `None` if the revision was pruned
    memory: Memory | None


class Edits(NamedTuple):
    memories: list[Edit[Memory]]
    workspaces: list[Edit[Workspace]]


class ChangeLog:
    def __init__(self, db: StateDb) -> None:
        self._db = db

    def append_revision(self, revision: int, nonce: str, change_set: ChangeSet, edits: Edits) -> None:
        metadata = (change_set.at.isoformat(), change_set.actor, change_set.action, change_set.run)
        self._db.execute(
            "INSERT INTO revisions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (revision, change_set.id, *metadata, change_set.reason, change_set.count, nonce),
        )
        edits_by_kind: Sequence[tuple[int, Sequence[Edit[Any]]]] = (
            (_MEMORY_KIND, edits.memories),
            (_WORKSPACE_KIND, edits.workspaces),
        )
        self._db.execute_many(
            "INSERT INTO versions VALUES (?, ?, ?, ?)",
            (
                (revision, kind, edit.entity.id, edit.after and encode_entity(edit.after))
                for kind, kind_edits in edits_by_kind
                for edit in kind_edits
            ),
        )

    def get_latest_revision(self) -> int | None:
        latest: int | None = self._db.execute("SELECT max(revision) FROM revisions")[0][0]
        return latest

    def has_revision(self, revision: int | None) -> bool:
        return bool(self._db.execute("SELECT 1 FROM revisions WHERE revision = ?", (revision,)))

    def get_nonce(self, revision: int | None) -> str | None:
        """Return the random value that tells `revision` from another machine's revision of that number."""
        rows = self._db.execute("SELECT nonce FROM revisions WHERE revision = ?", (revision,))
        return rows[0][0] if rows else None

    def set_nonce(self, revision: int, nonce: str) -> None:
        self._db.execute("UPDATE revisions SET nonce = ? WHERE revision = ?", (nonce, revision))

    def get_memory_at(self, memory_id: str, revision: int) -> Memory | None:
        body = self._get_body_at(_MEMORY_KIND, memory_id, revision)
        return decode_memory(body) if body else None

    def get_workspace_at(self, workspace_id: str, revision: int) -> Workspace | None:
        body = self._get_body_at(_WORKSPACE_KIND, workspace_id, revision)
        return decode_workspace(body) if body else None

    def has_versions(self, change_set_id: int) -> bool:
        """Return whether the log still has a memory version from `change_set_id`. Erasing deletes them."""
        query = f"""SELECT 1 FROM revisions JOIN versions USING (revision)
            WHERE revision >= ?1 AND change_set = ?1 AND kind = {_MEMORY_KIND} LIMIT 1"""
        return bool(self._db.execute(query, (change_set_id,)))

    def get_first_memory_id(self, change_set_id: int) -> str | None:
        query = f"SELECT id FROM versions WHERE revision = ? AND kind = {_MEMORY_KIND} LIMIT 1"
        rows = self._db.execute(query, (change_set_id,))
        return rows[0][0] if rows else None

    def list_undone_ids(self) -> list[tuple[int, list[int]]]:
        """Return the ID of each undo, newest first, with the IDs of the change sets that it reverted."""
        query = "SELECT DISTINCT change_set, reason FROM revisions WHERE action = 'undo' ORDER BY 1 DESC"
        return [(undo_id, list(map(int, reason.split()))) for undo_id, reason in self._db.execute(query)]

    def get_edits_since(self, revision: int) -> Edits:
        """Return one edit per record changed after `revision`, from its state then to its current state."""
        before = _PREVIOUS_BODY_SQL.format(bound="<= ?1")
        query = f"""SELECT kind, {before}, body, max(revision) FROM versions AS v WHERE revision > ?1
            GROUP BY kind, +id"""
        return _decode_edits(self._db.execute(query, (revision,)))

    def iter_edit_pages(self, revision: int) -> Iterator[Edits]:
        """Yield the edits of `revision`. Each page is one query, so the caller may yield in between."""
        before, last_row_id = _PREVIOUS_BODY_SQL.format(bound="< ?1"), 0
        query = f"""SELECT kind, {before}, body, rowid FROM versions AS v WHERE revision = ?1 AND rowid > ?2
            ORDER BY rowid LIMIT {_PAGE_ROW_COUNT}"""
        while rows := self._db.execute(query, (revision, last_row_id)):
            last_row_id = rows[-1][-1]
            yield _decode_edits(rows)

    def list_revisions(self, change_set_id: int) -> list[int]:
        query = "SELECT revision FROM revisions WHERE revision >= ?1 AND change_set = ?1 AND action != 'open'"
        return [revision for (revision,) in self._db.execute(query, (change_set_id,))]

    def list_memory_edits(self, change_set_id: int) -> list[Edit[Memory]]:
        return [
            edit
            for revision in self.list_revisions(change_set_id)
            for page in self.iter_edit_pages(revision)
            for edit in page.memories
        ]

    def list_change_sets(
        self, *, run: str | None = None, limit: int = -1, offset: int = 0
    ) -> list[ChangeSet]:
        """Return the change sets that changed memories, newest first."""
        rows = self._db.execute(
            # The subquery skips the revisions that precede the oldest requested change set.
            """SELECT change_set, at, actor, action, run, reason, sum(count) FROM revisions
            WHERE count > 0 AND (?1 IS NULL OR run = ?1) AND revision >= coalesce((
                SELECT revision FROM revisions WHERE ?2 > 0 AND revision = change_set AND count > 0
                AND (?1 IS NULL OR run = ?1) ORDER BY revision DESC LIMIT 1 OFFSET ?2 + ?3 - 1), 0)
            GROUP BY change_set ORDER BY change_set DESC LIMIT ?2 OFFSET ?3""",
            (run, limit, offset),
        )
        return [_decode_change_set(row) for row in rows]

    def get_change_set(self, revision: int) -> ChangeSet | None:
        query = "SELECT change_set, at, actor, action, run, reason, count FROM revisions WHERE revision = ?"
        rows = self._db.execute(query, (revision,))
        return _decode_change_set(rows[0]) if rows else None

    def list_versions(self, memory_id: str, limit: int = -1) -> list[MemoryVersion]:
        """Return the versions of `memory_id`, newest first."""
        query = "SELECT revision, body FROM versions WHERE id = ? AND kind = ? ORDER BY revision DESC LIMIT ?"
        return [
            MemoryVersion(revision, self.get_change_set(revision), body and decode_memory(body))
            for revision, body in self._db.execute(query, (memory_id, _MEMORY_KIND, limit))
        ]

    def get_erased_ids(self) -> set[str]:
        return {memory_id for (memory_id,) in self._db.execute("SELECT id FROM erased")}

    def get_removal_stamps(self) -> dict[str, int]:
        return dict(self._db.execute("SELECT id, stamp FROM removed"))

    def add_erased_ids(self, ids: Collection[str]) -> None:
        self._db.execute_many("INSERT OR IGNORE INTO erased VALUES (?)", ((memory_id,) for memory_id in ids))

    def add_removal_stamps(self, stamps: Mapping[str, int]) -> None:
        self._db.execute_many("INSERT OR REPLACE INTO removed VALUES (?, ?)", stamps.items())

    def delete_versions(self, ids: Collection[str]) -> list[Memory]:
        """Delete and return all versions of the memories `ids`."""
        self._clear_reasons_of(ids)
        query = f"DELETE FROM versions WHERE id = ? AND kind = {_MEMORY_KIND} RETURNING body"
        return [decode_memory(body) for i in ids for (body,) in self._db.execute(query, (i,)) if body]

    def rewrite_versions(self, memory_id: str, rewrite: Callable[[Memory], Memory]) -> list[Memory]:
        """Apply `rewrite` to the earlier versions of `memory_id`. Return the originals that it changed."""
        self._clear_reasons_of([memory_id])
        query = f"""SELECT revision, body FROM versions WHERE id = ? AND kind = {_MEMORY_KIND}
            AND body NOT NULL ORDER BY revision DESC LIMIT -1 OFFSET 1"""
        originals = []
        for revision, body in self._db.execute(query, (memory_id,)):
            original = decode_memory(body)
            if (rewritten := rewrite(original)) != original:
                self._db.execute(
                    f"UPDATE versions SET body = ? WHERE id = ? AND revision = ? AND kind = {_MEMORY_KIND}",
                    (encode_entity(rewritten), memory_id, revision),
                )
                originals.append(original)
        return originals

    def clear_reasons(self, should_clear: Callable[[str], bool]) -> Generator[None]:
        rows = self._db.execute(f"SELECT revision, reason FROM revisions WHERE {_HAS_FREE_TEXT_REASON_SQL}")
        rows = yield from filter_in_slices(lambda row: should_clear(row[1]), rows)
        self._db.execute_many(
            "UPDATE revisions SET reason = '' WHERE revision = ?", (row[:1] for row in rows)
        )

    def prune_revisions(self) -> bool:
        """Delete some revisions beyond the newest `MAX_CHANGE_SETS`, and the versions that they replaced.

        Return whether more may remain.
        """
        query = f"""SELECT revision, count FROM revisions
            WHERE revision < (SELECT revision FROM revisions WHERE revision = change_set
                ORDER BY revision DESC LIMIT 1 OFFSET ? - 1)
            ORDER BY revision LIMIT {_MAX_PRUNED_VERSIONS}"""
        version_count = 0
        with self._db.transaction():
            for revision, count in self._db.execute(query, (MAX_CHANGE_SETS,)):
                # The first revision has the whole store, and replaced nothing.
                self._db.execute(
                    """DELETE FROM versions WHERE rowid IN (SELECT old.rowid FROM revisions AS r
                    CROSS JOIN versions AS v USING (revision)
                    CROSS JOIN versions AS old ON old.id = v.id AND old.kind = v.kind
                    AND old.revision < v.revision + (v.body IS NULL)
                    WHERE r.revision = ? AND r.action != 'open')""",
                    (revision,),
                )
                self._db.execute("DELETE FROM revisions WHERE revision = ?", (revision,))
                if (version_count := version_count + max(count, 1)) >= _MAX_PRUNED_VERSIONS:
                    return True
        return False

    def _get_body_at(self, kind: int, entity_id: str, revision: int) -> bytes | None:
        query = """SELECT body FROM versions WHERE id = ? AND kind = ? AND revision <= ?
            ORDER BY revision DESC LIMIT 1"""
        rows = self._db.execute(query, (entity_id, kind, revision))
        return rows[0][0] if rows else None

    def _clear_reasons_of(self, ids: Collection[str]) -> None:
        """Clear the reasons of the revisions that changed the memories `ids`, which may quote their text."""
        self._db.execute_many(
            f"""UPDATE revisions SET reason = '' WHERE {_HAS_FREE_TEXT_REASON_SQL}
            AND revision IN (SELECT revision FROM versions WHERE id = ?)""",
            ((memory_id,) for memory_id in ids),
        )


def _decode_edits(rows: Iterable[Sequence[Any]]) -> Edits:
    edits = Edits([], [])
    for kind, before, after, *_ in rows:
        if not (before or after):
            continue
        if kind == _MEMORY_KIND:
            edits.memories.append(Edit(before and decode_memory(before), after and decode_memory(after)))
        else:
            edits.workspaces.append(
                Edit(before and decode_workspace(before), after and decode_workspace(after))
            )
    return edits


def _decode_change_set(row: Sequence[Any]) -> ChangeSet:
    change_set_id, at, actor, action, run, reason, count = row
    return ChangeSet(
        id=change_set_id,
        at=datetime.fromisoformat(at),
        actor=actor,
        action=action,
        run=run,
        reason=reason,
        count=count,
    )
