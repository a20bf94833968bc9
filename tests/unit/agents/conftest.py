import os
from unittest import mock

import pytest

from tests.support.user_home import build_user_environment


@pytest.fixture(autouse=True)
def home(tmp_path):
    """A user's home directory without any agent configuration."""
    directory = tmp_path / "用户 home"
    directory.mkdir()
    with mock.patch.dict(os.environ, build_user_environment(directory), clear=True):
        yield directory
