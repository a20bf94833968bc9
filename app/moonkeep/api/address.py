"""The address of the service's socket, and the adapters' timeout, which the service publishes beside it.

The hook runs before every prompt and may use only the standard library, so this module avoids
platformdirs, and pathlib for its import time.
"""

import os
import sys
import zlib

_MAX_SOCKET_PATH_BYTES = 100  # sun_path holds 104 bytes on macOS and 108 on Linux
# The default of `agents.timeout_ms`. With Python's start-up, it delays a turn by less than 300 ms.
DEFAULT_TIMEOUT_MS = 220


def get_socket_address() -> str:
    """Return the socket path, or the pipe name on Windows, for this user and `MOONKEEP_HOME`."""
    return derive_socket_address(os.environ.get("MOONKEEP_HOME") or _get_default_directory())


def derive_socket_address(directory: str) -> str:
    """Return the socket path inside `directory`, or an address derived from its hash where none fits."""
    directory = os.path.realpath(os.path.expanduser(directory))
    if sys.platform == "win32":
        return rf"\\.\pipe\moonkeep-{_hash_path(os.path.normcase(directory))}"
    path = os.path.join(directory, "moonkeep.sock")
    if len(os.fsencode(path)) <= _MAX_SOCKET_PATH_BYTES:
        return path
    # Not $TMPDIR: agents start hooks and servers with an environment of their own.
    return f"/tmp/moonkeep-{os.getuid()}/{_hash_path(directory)}.sock"


def get_adapter_file_path(address: str, extension: str) -> str:
    """Return the path of a file that the adapters of the service at `address` use without connecting."""
    if sys.platform == "win32":
        return os.path.expanduser(rf"~\AppData\Local\moonkeep\{address.rpartition('\\')[2]}.{extension}")
    return f"{address}.{extension}"


def read_timeout_ms(address: str) -> int:
    """Return how long an adapter may wait for the service at `address`."""
    try:
        with open(get_adapter_file_path(address, "timeout"), "rb") as file:
            return int(file.read(16))
    except OSError, ValueError:
        return DEFAULT_TIMEOUT_MS


def _get_default_directory() -> str:
    # Not $XDG_RUNTIME_DIR: it differs between a desktop, SSH and an agent's clean environment.
    return os.path.join(os.environ.get("XDG_STATE_HOME") or "~/.local/state", "moonkeep")


def _hash_path(path: str) -> str:
    encoded = os.fsencode(path)
    return f"{zlib.crc32(encoded):08x}{zlib.adler32(encoded):08x}"
