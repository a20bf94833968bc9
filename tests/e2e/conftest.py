import tempfile
from pathlib import Path

import pytest

from tests.support.dsh import Dsh
from tests.support.real_clients import HeadlessDsh
from tests.support.scripted_model import ScriptedModel


@pytest.fixture
def model():
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture
def dsh(tmp_path, model):
    """DSH, not yet connected to Moonkeep."""
    with tempfile.TemporaryDirectory() as socket_directory:
        yield Dsh(tmp_path / "dsh", Path(socket_directory), model.url)


@pytest.fixture
def create_client(tmp_path, dsh, model):
    """Return a factory of real clients, given their class. They have the same working directory as DSH."""

    def create_instance(client_type):
        if client_type is HeadlessDsh:
            return HeadlessDsh(dsh)
        return client_type(tmp_path / "user 家", dsh.working_directory, model)

    return create_instance
