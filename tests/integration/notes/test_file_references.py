"""Noticing that a file which a memory names is gone."""

import os
import shutil

import pytest

from tests.support.local_app import find_files_containing
from tests.support.note_files import send_first_prompt, write_files


@pytest.fixture
def memory_id(app, repo):
    write_files(repo, {"packages/web/src/routes.ts": "", "tools/check.sh": ""})
    content = "Routes are in src/routes.ts. Run tools/check.sh on a file such as tests/path/test_foo.py"
    return app.add_memory(content, workspace=str(repo), pinned=True)


def count_dream_proposals(app):
    return app.call("dream.start")["proposed"]


def test_example_path_is_not_reported(app, repo, memory_id):
    assert "no longer exists" not in send_first_prompt(app, repo)
    assert count_dream_proposals(app) == 0


def test_moved_file_is_reported_until_the_memory_is_corrected(app, repo, memory_id):
    (repo / "tools").rename(repo / "scripts")
    assert "tools/check.sh no longer exists" in send_first_prompt(app.restart(), repo)
    assert count_dream_proposals(app) == 1
    assert "names tools/check.sh, which" in app.call("inbox.list")["items"][0]["reason"]
    app.update_memory(memory_id, content="Run scripts/check.sh")
    assert "no longer exists" not in send_first_prompt(app, repo)


def test_file_named_by_the_end_of_its_path_is_reported(app, repo, memory_id):
    shutil.rmtree(repo / "packages")
    assert "packages/web/src/routes.ts no longer exists" in send_first_prompt(app, repo)


def test_missing_workspace_directory_is_not_a_missing_file(app, repo, tmp_path, memory_id):
    repo.rename(tmp_path / "unplugged")
    assert count_dream_proposals(app) == 0


def test_unreadable_directory_is_not_a_missing_file(app, repo, memory_id, monkeypatch):
    def deny_access(function):
        # Permission bits do not stop root, and do not exist on Windows.
        def call_unless_denied(path, *arguments, **options):
            if any(str(repo / name) in os.path.normpath(path) for name in ("tools", "packages")):
                raise PermissionError(13, "Permission denied", str(path))
            return function(path, *arguments, **options)

        return call_unless_denied

    for name in ("scandir", "stat", "lstat"):
        monkeypatch.setattr(os, name, deny_access(getattr(os, name)))
    assert "no longer exists" not in send_first_prompt(app, repo)
    assert count_dream_proposals(app) == 0


def test_erase_removes_the_recorded_paths(app, memory_id):
    app.call("memory.erase", ids=[memory_id])
    assert find_files_containing("routes.ts", app.home) == []
