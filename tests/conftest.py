import ctypes
import os
import shutil
import sys
import time
from contextlib import AbstractContextManager
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

from moonkeep.common.i18n import set_language
from tests.support.running_service import RunningService
from tests.support.user_home import TEST_REGISTRY_KEY, build_user_environment

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _isolate_user_home(tmp_path_factory):
    """Keep every test away from the developer's agents, autostart entry and applications menu."""
    with mock.patch.dict(os.environ, build_user_environment(tmp_path_factory.mktemp("user")), clear=True):
        yield
    if sys.platform == "win32":
        import winreg

        ctypes.windll.advapi32.RegDeleteTreeW(ctypes.c_void_p(winreg.HKEY_CURRENT_USER), TEST_REGISTRY_KEY)


@pytest.fixture(autouse=True)
def _use_english(monkeypatch):
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    monkeypatch.delenv("MOONKEEP_MODEL_DIR", raising=False)
    set_language("en")


@pytest.fixture
def set_system_time_zone():
    if not hasattr(time, "tzset"):
        pytest.skip("the time zone of a process cannot be changed on this platform")
    with pytest.MonkeyPatch.context() as monkeypatch:

        def set_time_zone(name):
            monkeypatch.setenv("TZ", name)
            time.tzset()

        yield set_time_zone
    time.tzset()


@pytest.fixture
def stopped_service(tmp_path):
    """A home whose service has not been started."""
    service = RunningService(tmp_path / "moonkeep")
    yield service
    service.stop()


@pytest.fixture
def running_service(stopped_service):
    return stopped_service.start()


@pytest.fixture
def app(tmp_path):
    from tests.support.local_app import LocalApp

    local_app = LocalApp(tmp_path / "moonkeep").start()
    yield local_app
    local_app.stop()


@pytest.fixture
def run_command(app, monkeypatch):
    """Run a CLI command in this process, connected to `app`, and return its stdout."""
    from click.testing import CliRunner

    from moonkeep.cli import connection
    from moonkeep.cli.main import create_root_command
    from moonkeep.server.in_process import InProcessClient

    class ConnectedClient(InProcessClient, AbstractContextManager):
        def __exit__(self, *exception_info):
            pass

    def connect_client(address, timeout, on_event):
        return ConnectedClient(app.service, app.loop, on_event)

    def invoke_command(*arguments):
        result = CliRunner().invoke(create_root_command(), arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    monkeypatch.setenv("MOONKEEP_HOME", str(app.home))
    monkeypatch.setattr(connection, "Client", connect_client)
    return invoke_command


@pytest.fixture
def repo(tmp_path):
    from tests.support.local_app import make_repository

    directory = tmp_path / "code" / "shop"
    if shutil.which("git"):
        return make_repository(directory)
    # Wine has no git. These are the files by which Moonkeep recognizes a clone.
    (directory / ".git").mkdir(parents=True)
    for name in ("HEAD", "config", "description"):
        (directory / ".git" / name).touch()
    return directory
