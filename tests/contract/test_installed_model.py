"""A model that the first release installed keeps working, so an upgrade downloads nothing."""

import json
import shutil
from pathlib import Path

from moonkeep.recall.model.manifest import compute_checksum
from tests.support.encoder import get_model_directory
from tests.support.running_service import RunningService
from tests.support.waiting import wait_until

DATA_DIRECTORY = Path(__file__).parents[1] / "data"


def test_version_1_home_opens_with_its_installed_model(tmp_path):
    home = shutil.copytree(DATA_DIRECTORY / "home-v1", tmp_path / "home")
    model_directory = home / "model"
    model_directory.mkdir()
    manifest = json.loads((DATA_DIRECTORY / "model-manifest-v1.json").read_bytes())
    # The model's files are too large to keep, and their bytes depend on the onnx release that wrote them.
    for name in manifest["checksums"]:
        shutil.copy(get_model_directory() / name, model_directory)
        manifest["checksums"][name] = compute_checksum(model_directory / name)
    (model_directory / "moonkeep-model.json").write_text(json.dumps(manifest))
    service = RunningService(home).start()
    try:
        wait_until(lambda: service.call("status")["semantic"] == "ready", timeout=90)
        best_match = service.call("memory.search", query="不要强制推送到主分支")["items"][0]
        assert best_match["content"] == "Never force-push to main"
    finally:
        service.stop()
