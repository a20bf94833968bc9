"""Messages for the user that persist until they are dismissed."""

import logging
from collections.abc import Callable
from datetime import datetime

import msgspec

from moonkeep.common.errors import suppress_storage_error
from moonkeep.common.listeners import Listeners
from moonkeep.core.ids import generate_id
from moonkeep.storage.state_db import StateDb

logger = logging.getLogger(__name__)
_MAX_NOTICES = 20


class Notice(msgspec.Struct, frozen=True):
    id: str
    kind: str
    text: str
    at: datetime


class Notices:
    def __init__(self, db: StateDb, clock: Callable[[], datetime]) -> None:
        self.on_change: Listeners[[]] = Listeners()
        self._db, self._clock = db, clock
        self.current: list[Notice] = []
        try:
            self.current = msgspec.json.decode(db.get_meta("notices") or b"[]", type=list[Notice])
        except msgspec.DecodeError as error:
            logger.warning("Discarded the invalid notices in state.db: %s", error)
        self._initial_ids = {notice.id for notice in self.current}

    @property
    def added_since_start(self) -> list[Notice]:
        return [notice for notice in self.current if notice.id not in self._initial_ids]

    def add_notice(self, kind: str, text: str) -> None:
        """Report an event."""
        now = self._clock()
        self._save_notices([*self.current, Notice(generate_id(now), kind, text, now)][-_MAX_NOTICES:])

    def replace_notice(self, kind: str, text: str) -> None:
        """Report an ongoing condition, replacing earlier notices of the same `kind`."""
        if not any((notice.kind, notice.text) == (kind, text) for notice in self.current):
            self.current = [notice for notice in self.current if notice.kind != kind]
            self.add_notice(kind, text)

    def clear_notices(self, kind: str) -> None:
        self._save_notices([notice for notice in self.current if notice.kind != kind])

    def dismiss_notice(self, notice_id: str | None) -> None:
        """Remove the notice `notice_id`, or all notices if it is `None`."""
        self._save_notices([notice for notice in self.current if notice_id not in (None, notice.id)])

    def _save_notices(self, notices: list[Notice]) -> None:
        if notices == self.current:
            return
        self.current = notices
        with suppress_storage_error(logger, "save the notices"):  # the notice may be about a full disk
            self._db.set_meta("notices", msgspec.json.encode(notices))
        self.on_change.notify()
