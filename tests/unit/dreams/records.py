from datetime import UTC, datetime, timedelta
from itertools import count

from moonkeep.core.memory import Memory

FROZEN_AT = datetime(2027, 3, 1, 12, tzinfo=UTC)
_id_counter = count()


def make_memory(content, hours_old=1, **fields):
    timestamp = FROZEN_AT - timedelta(hours=hours_old)
    defaults = {
        "id": f"memory-{next(_id_counter):08}",
        "source": "agent:dsh",
        "created_at": timestamp,
        "updated_at": timestamp,
    }
    return Memory(content=content, **defaults | fields)
