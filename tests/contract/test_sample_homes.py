"""Each sample home still gives the results that the release which wrote it gave."""

import json
import shutil

import pytest

from tests.contract.sample_home import CURRENT_SAMPLE, DATA_DIRECTORY, query_stored_data
from tests.support.running_service import RunningService

SAMPLES = sorted({CURRENT_SAMPLE, *(file.parent for file in DATA_DIRECTORY.glob("home-v*/expected.json"))})


def drop_added_keys(actual, expected):
    """Return `actual` without the keys, at any depth, that `expected` lacks."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        return {key: drop_added_keys(actual[key], expected[key]) for key in actual.keys() & expected.keys()}
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        return list(map(drop_added_keys, actual, expected, strict=True))
    return actual


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_sample_home_opens_with_all_data(sample, tmp_path):
    assert sample.exists(), "run: python -m tests.contract.sample_home"
    expected = json.loads((sample / "expected.json").read_bytes())
    service = RunningService(shutil.copytree(sample, tmp_path / "home")).start()
    try:
        assert drop_added_keys(query_stored_data(service.call), expected) == expected
        assert service.call("status")["notices"] == []
    finally:
        service.stop()
