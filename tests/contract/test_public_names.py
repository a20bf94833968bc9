"""Python names double as wire, command and stored names, so a rename must not change them.

public_names.txt lists the released names. Add new names to it freely. Remove one only together with an
upgrade step in the changelog, or a migration.
"""

import shutil
from pathlib import Path

import pytest

from moonkeep.api.methods import list_request_types
from moonkeep.cli.main import create_root_command
from tests.contract.public_names import list_cli_names, list_param_names, list_stored_names, list_wire_names
from tests.contract.scenario import run_scenario
from tests.support.running_service import RunningService

PINNED_NAMES = Path(__file__).with_name("public_names.txt").read_text("utf-8").splitlines()
SAMPLE_HOME = Path(__file__).parents[1] / "data" / "home-v1"


@pytest.fixture(scope="module")
def scenario(tmp_path_factory):
    """The recording client and the home of a service that has run the scenario and exited."""
    directory = tmp_path_factory.mktemp("contract")
    service = RunningService(shutil.copytree(SAMPLE_HOME, directory / "home"), HOME=str(directory)).start()
    try:
        client = run_scenario(service.address, directory)
        service.process.wait(30)
    finally:
        service.stop()
    return client, service.home


def find_missing_names(kinds, actual_names):
    expected_names = {name for name in PINNED_NAMES if name.split()[0] in kinds}
    assert expected_names
    return sorted(expected_names - set(actual_names))


def test_methods_keep_their_params_and_defaults():
    request_types = {request_type.method: request_type for request_type in list_request_types()}
    assert find_missing_names({"method"}, list_param_names(request_types)) == []


def test_commands_keep_their_options():
    assert find_missing_names({"cli"}, list_cli_names(create_root_command())) == []


def test_results_events_settings_and_tools_keep_their_keys(scenario):
    client, _ = scenario
    assert find_missing_names({"result", "event", "tool"}, list_wire_names(client)) == []


def test_stored_files_keep_their_keys(scenario):
    _, home = scenario
    assert find_missing_names({"memory.json", "state.db"}, list_stored_names(home)) == []
