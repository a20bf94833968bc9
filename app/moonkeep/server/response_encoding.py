"""Encoding a response in slices, since a result may list every memory."""

import msgspec

from moonkeep.common.jobs import Job
from moonkeep.common.slices import SliceTimer

_ITEMS_PER_CHUNK = 500


def encode_result_line(request_id: object, result: object) -> Job[list[bytes]]:
    """Return the JSON-RPC response in chunks. Long lists move out of `result`, to be freed in slices too."""
    frame = {"jsonrpc": "2.0", "id": request_id, "result": result}
    if not (isinstance(result, dict) and any(map(_is_long_list, result.values()))):
        return [msgspec.json.encode(frame) + b"\n"]
    chunks, timer = [msgspec.json.encode(frame | {"result": {}})[:-2]], SliceTimer()
    for key in list(result):
        chunks += [msgspec.json.encode(key), b":"]
        if _is_long_list(result[key]):
            items, opening = result.pop(key)[::-1], b"["
            while items:
                chunks += [opening, msgspec.json.encode(items[: -_ITEMS_PER_CHUNK - 1 : -1])[1:-1]]
                del items[-_ITEMS_PER_CHUNK:]
                opening = b","
                yield from timer.yield_if_expired()
            chunks += [b"]", b","]
        else:
            chunks += [msgspec.json.encode(result[key]), b","]
    chunks[-1] = b"}}\n"
    return chunks


def _is_long_list(value: object) -> bool:
    return isinstance(value, list) and len(value) > _ITEMS_PER_CHUNK
