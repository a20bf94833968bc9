"""Detecting and replacing a service that an earlier installation started."""

from contextlib import suppress

from moonkeep import __version__
from moonkeep.api.client import ApiError, Client, ServiceUnavailableError
from moonkeep.api.methods.service import GetStatus, QuitService

_REQUEST_TIMEOUT_SECONDS = 5


def get_other_version(address: str) -> str | None:
    """Return the version of the running service, unless that is this version or none responds."""
    with suppress(ServiceUnavailableError, ApiError), Client(address, _REQUEST_TIMEOUT_SECONDS) as client:
        if (version := client.send(GetStatus())["version"]) != __version__:
            return version
    return None


def stop_other_version(address: str) -> bool:
    """Stop a service of another version, which makes its tray exit too. Return whether there was one."""
    if get_other_version(address) is None:
        return False
    with suppress(ServiceUnavailableError, ApiError), Client(address, _REQUEST_TIMEOUT_SECONDS) as client:
        client.send(QuitService())
    return True
