import time

import pytest

from tests.support.dreaming import ScriptedRelay, SimulatedHost


@pytest.fixture
def simulated_host(tmp_path, request):
    if hasattr(time, "tzset"):  # the daily caps then reset four hours after `START_TIME`
        request.getfixturevalue("set_system_time_zone")("Asia/Shanghai")
    host = SimulatedHost(tmp_path)
    yield host
    host.service.close()


@pytest.fixture
def relay(simulated_host):
    return ScriptedRelay(simulated_host)
