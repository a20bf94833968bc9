import json
import re

import pytest

from moonkeep.importers.discovery import SourceDiscovery


def write_file(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_sources_are_found_at_configured_locations(tmp_path):
    dsh, app, deleted_project = tmp_path / "dsh", tmp_path / "my-code" / "app.v2", tmp_path / "gone"
    echo = write_file(dsh / "storages" / "memory.json")
    corrupt = write_file(dsh / "storages" / "memory.json.corrupt-1-0a1b2c3d")
    write_file(dsh / "settings.yaml", "memory:\nmeow-memory:\n  homeDir: ~/meow\n  projectDir: .brain\n")
    write_file(
        tmp_path / "meow" / "window-index.json",
        json.dumps({"a": str(app), "b": str(app), "c": str(deleted_project)}),
    )
    write_file(tmp_path / ".dsh-meow" / "window-index.json", "{broken")
    meow = write_file(app / ".brain" / "memory.db")
    global_notes = write_file(tmp_path / ".codex" / "AGENTS.md")
    slug = re.sub(r"[^A-Za-z0-9]", "-", str(app))
    index = write_file(tmp_path / ".claude" / "projects" / slug / "memory" / "MEMORY.md")
    discovery = SourceDiscovery(tmp_path, {"DSH_HOME": str(dsh)})
    assert discovery.find_sources() == [
        (echo, "echo", None),
        (corrupt, "echo", None),
        (meow, "meow", app),
        (global_notes, "notes", None),
        (index.parent, "notes", app),
    ]
    assert discovery.infer_notes_workspace(index) == str(app)


@pytest.mark.parametrize(
    ("file", "directory"),
    [
        (".claude/CLAUDE.md", None),
        ("Downloads/notes.md", None),
        ("plain/AGENTS.md", "plain"),
        ("plain/.claude/CLAUDE.md", "plain"),
        ("repo/docs/notes.md", "repo/docs"),
    ],
)
def test_notes_belong_to_enclosing_project(tmp_path, file, directory):
    write_file(tmp_path / "repo" / ".git" / "HEAD")
    expected = str(tmp_path / directory) if directory else "*"
    assert SourceDiscovery(tmp_path, {}).infer_notes_workspace(tmp_path / file) == expected


def test_notes_of_missing_project_do_not_become_global(tmp_path):
    file = tmp_path / ".claude" / "projects" / "-no-such-project" / "memory" / "MEMORY.md"
    assert SourceDiscovery(tmp_path, {}).infer_notes_workspace(file) == "-no-such-project"
