"""The named pipe's timeout, and the checks of its owner in the clients, the service and DSH's relay."""

import json
import subprocess
import sys
from contextlib import contextmanager

import pytest

from moonkeep.api.client import Client, ServiceUnavailableError
from moonkeep.common.assets import RESOURCES_DIRECTORY

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="Windows APIs")

OTHER_USER_SID = "S-1-5-21-1-2-3-1234"
ERROR_INVALID_OWNER = 1307
RELAY_SCRIPT = """
const [moduleUrl, address] = process.argv.slice(1)
const { ServiceConnection } = await import(moduleUrl)
const connection = new ServiceConnection(address)
const request = connection.sendRequest('status', {}, { timeoutMs: 20_000 })
console.log(JSON.stringify(await request.catch((error) => error.message)))
connection.close()
"""


@contextmanager
def create_silent_pipe(address, owner_sid=None):
    """Create a pipe that never responds. `owner_sid` defaults to the current user."""
    import win32api
    import win32pipe
    import win32security

    token = win32security.OpenProcessToken(win32api.GetCurrentProcess(), win32security.TOKEN_QUERY)
    user, _ = win32security.GetTokenInformation(token, win32security.TokenUser)
    attributes = win32security.SECURITY_ATTRIBUTES()
    attributes.SetSecurityDescriptorOwner(
        win32security.ConvertStringSidToSid(owner_sid) if owner_sid else user, False
    )
    try:
        handle = win32pipe.CreateNamedPipe(
            address,
            win32pipe.PIPE_ACCESS_DUPLEX,
            0,
            win32pipe.PIPE_UNLIMITED_INSTANCES,
            4096,
            4096,
            0,
            attributes,
        )
    except win32pipe.error as error:
        if error.winerror == ERROR_INVALID_OWNER:
            pytest.skip("assigning another owner requires SeRestorePrivilege")
        raise
    try:
        yield
    finally:
        handle.Close()


def request_status_through_relay(service):
    """Return the result that the relay's connection receives, or its error message."""
    module_url = (RESOURCES_DIRECTORY / "dsh-plugin" / "connection.js").as_uri()
    command = ["node", "--input-type=module", "--eval", RELAY_SCRIPT, module_url, service.address]
    return json.loads(subprocess.run(command, input=b"", capture_output=True, check=True).stdout)


def test_request_to_hung_service_times_out(stopped_service):
    with (
        create_silent_pipe(stopped_service.address),
        Client(stopped_service.address, timeout=0.1) as client,
        pytest.raises(ServiceUnavailableError) as failure,
    ):
        client.call("status")
    assert isinstance(failure.value.__cause__, TimeoutError)


def test_client_refuses_pipe_of_another_user(stopped_service):
    with (
        create_silent_pipe(stopped_service.address, OTHER_USER_SID),
        pytest.raises(ServiceUnavailableError) as failure,
    ):
        stopped_service.connect_client()
    assert "owned by another user" in str(failure.value.__cause__)


def test_service_refuses_to_join_pipe_of_another_user(stopped_service):
    with create_silent_pipe(stopped_service.address, OTHER_USER_SID):
        result = stopped_service.run_cli("serve")
    assert result.returncode == 1
    assert "in use by another user" in result.stderr


def test_relay_connects_only_while_service_owns_pipe(running_service):
    assert request_status_through_relay(running_service)["running"] is True
    running_service.kill()
    with create_silent_pipe(running_service.address, OTHER_USER_SID):
        assert "Nothing was saved" in request_status_through_relay(running_service)
