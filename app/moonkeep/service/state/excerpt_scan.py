"""Masking the stored excerpts, titles and reasons again after the secret rules change."""

import logging

import msgspec

from moonkeep.common.errors import suppress_storage_error
from moonkeep.common.jobs import Job
from moonkeep.core.secrets import RULES_VERSION, mask_secrets
from moonkeep.storage.state_db import StateDb

logger = logging.getLogger(__name__)
_VERSION_KEY = "excerpt_secret_rules"
# The keys of each table's JSON `body` that are stored masked.
_MASKED_KEYS_BY_TABLE = {
    "conversations": ("title",),
    "inbox": ("reason",),
    "dream_runs": ("error",),
    "feedback": ("prompt", "action"),
    "recalls": ("prompt", "actions", "text"),
}


def mask_stored_excerpts(db: StateDb, *, is_resident: bool) -> Job[None]:
    """Only a resident service yields. After a storage error, the next start scans again."""
    if db.get_meta(_VERSION_KEY) == RULES_VERSION:
        return
    with suppress_storage_error(logger, "mask the stored excerpts"):
        for table, keys in _MASKED_KEYS_BY_TABLE.items():
            for (row_id,) in db.execute(f"SELECT rowid FROM {table}"):
                _mask_row(db, table, row_id, keys)
                # A conversation that a request loaded first would be saved again with its old title.
                if is_resident and table != "conversations":
                    yield None
        db.truncate_wal()
        db.set_meta(_VERSION_KEY, RULES_VERSION)


def _mask_row(db: StateDb, table: str, row_id: int, keys: tuple[str, ...]) -> None:
    for (body,) in db.execute(f"SELECT body FROM {table} WHERE rowid = ?", (row_id,)):
        fields = msgspec.json.decode(body)
        masked = fields | {key: _mask_strings(fields[key]) for key in keys if key in fields}
        if masked != fields:
            db.execute(f"UPDATE {table} SET body = ? WHERE rowid = ?", (msgspec.json.encode(masked), row_id))


def _mask_strings(value: object) -> object:
    if isinstance(value, list):
        return list(map(_mask_strings, value))
    return mask_secrets(value) if isinstance(value, str) else value
