"""Runs the cases in tests/data/import-cases. Each is one kind of fault that real instruction files showed."""

import json
import shutil
from pathlib import Path

import pytest

from moonkeep.importers.claude_projects import get_project_slug
from tests.support.local_app import make_repository
from tests.support.note_files import import_path, list_records, send_first_prompt, write_files

CASE_DIRECTORIES = sorted((Path(__file__).parents[2] / "data/import-cases").iterdir())


def check_memories(records, expected):
    texts = ["\n".join([record["title"], record["content"], *record["applies_to"]]) for record in records]

    def is_in_one_record(parts):
        return any(all(part in text for part in parts) for text in texts)

    min_count, max_count = expected.get("count", (1, 100))
    assert min_count <= len(records) <= max_count
    assert all(map(is_in_one_record, expected.get("together", ())))
    assert not any(map(is_in_one_record, expected.get("apart", ())))
    assert not any(is_in_one_record([part]) for part in expected.get("absent", ()))
    for fields in expected.get("fields", ()):
        (record,) = (record for record in records if fields["with"] in record["content"])
        assert {name: record.get(name, fields["with"]) for name in fields} == fields


@pytest.mark.parametrize("directory", CASE_DIRECTORIES, ids=lambda directory: directory.name)
def test_case(app, tmp_path, directory):
    project = make_repository(tmp_path / "project")
    # The samples are renamed, so that agents that work on this project do not load them.
    for sample in (directory / "input").rglob("*.sample"):
        name = sample.relative_to(directory / "input").as_posix().removesuffix(".sample").replace("dot-", ".")
        write_files(project, {name: sample.read_text("utf-8")})
    for step in json.loads((directory / "expected.json").read_bytes())["steps"]:
        match step:
            case {"import": name}:
                import_path(app, project / name)
            case {"copy": [source, target]}:
                shutil.copy(project / source, project / target)
            case {"repo": name}:
                make_repository(tmp_path / name)
            case {"claude_memory": name, "of": owner}:
                slug_directory = tmp_path / ".claude/projects" / get_project_slug(tmp_path / owner)
                transcript = json.dumps({"type": "user", "cwd": str(tmp_path / owner)})
                notes = (project / name).read_text("utf-8")
                write_files(slug_directory, {"session.jsonl": transcript, f"memory/{name}": notes})
                import_path(app, slug_directory / "memory")
            case {"prompt": prompt}:
                text = send_first_prompt(
                    app, tmp_path / step.get("cwd", "project"), prompt, step.get("agent", "test")
                )
                assert [part for part in step.get("has", ()) if part not in text] == []
                assert [part for part in step.get("lacks", ()) if part in text] == []
            case {"retired_or_proposed": contents}:
                assert app.list_contents("archived") == contents
            case _:
                check_memories(list_records(app), step["memories"])
