"""The lines that a hook shows to the user. The hook imports this module, so it must load fast.

Loading the translations would slow the hook, so the service publishes these lines, translated, in a file.
"""

import json
import os
import sys
import zlib

from moonkeep.api.address import get_adapter_file_path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_MAX_NOTIFIED_SESSIONS = 500


def build_templates(tr: Callable[..., str] = str.format) -> dict[str, str]:
    """Return the lines as `tr` translates them, by default in English."""
    return {
        "one": tr("Moonkeep: 1 memory"),
        "many": tr("Moonkeep: {count} memories", count="{count}"),
        "stopped": tr("Moonkeep is not running, so there is no memory here. Start it with: moonkeep"),
        "outdated": tr("Moonkeep was upgraded, and recalls nothing until you restart it with: moonkeep"),
    }


def read_templates(address: str) -> dict[str, str]:
    try:
        with open(get_adapter_file_path(address, "messages"), "rb") as file:
            return build_templates() | dict(json.load(file))
    except OSError, ValueError, TypeError:
        return build_templates()


def format_memory_count(address: str, count: int) -> str:
    return read_templates(address)["one" if count == 1 else "many"].replace("{count}", str(count))


def claim_notice(address: str, session_id: str, template_name: str) -> str:
    """Return the line `template_name`, or "" if `session_id` has had a notice.

    Raises `OSError` if that cannot be recorded.
    """
    path = get_adapter_file_path(address, "notified")
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    # With a long home path, the directory is under /tmp.
    if sys.platform != "win32" and os.stat(os.path.dirname(path)).st_uid != os.getuid():
        raise PermissionError(f"the directory of {path} is owned by another user")
    checksum = b"%08x" % zlib.crc32(ascii(session_id).encode())
    with open(path, "a+b") as file:
        file.seek(0)
        checksums = file.read().split()
        if checksum in checksums:
            return ""
        if len(checksums) >= _MAX_NOTIFIED_SESSIONS:
            file.truncate(0)
            file.write(b" ".join(checksums[len(checksums) // 2 :]))
        file.write(b" " + checksum)
    return read_templates(address)[template_name]
