"""Memories follow the files that they were imported from."""

import hashlib
import shutil
from datetime import UTC, datetime

import msgspec
import pytest

from moonkeep.api.client import ApiError
from moonkeep.core.duplicates import normalize_text
from tests.support.local_app import make_repository, run_git
from tests.support.note_files import find_record, import_path, list_records, send_first_prompt, write_files
from tests.support.waiting import wait_until

PORT, BACKUPS, INVOICES = (
    "The staging server listens on port 8085",
    "Backups are written every night at three",
    "Invoices are numbered per calendar year",
)
NEW_PORT = PORT.replace("8085", "9090")


def format_notes(*contents):
    return "## Operations\n" + "".join(f"- {content}\n" for content in contents)


@pytest.fixture
def rewrite_notes(app, repo):
    """Import an AGENTS.md, and return a function that rewrites it and sends a prompt."""

    def write_and_prompt(*contents):
        write_files(repo, {"AGENTS.md": format_notes(*contents)})
        send_first_prompt(app, repo)

    write_files(repo, {"AGENTS.md": format_notes(PORT, BACKUPS)})
    import_path(app, repo)
    return write_and_prompt


def count_change_sets(app):
    return len(app.call("change.list")["items"])


def list_inbox_ids(app):
    return [item["id"] for item in app.call("inbox.list")["items"]]


def test_note_has_origin_and_date_of_its_file(app, repo, rewrite_notes):
    record, file = find_record(app, PORT), repo / "AGENTS.md"
    assert record["origin"] == str(file)
    age = datetime.fromisoformat(record["created_at"]) - datetime.fromtimestamp(file.stat().st_mtime, UTC)
    assert age.total_seconds() == pytest.approx(0, abs=1)


def test_edit_updates_adds_and_retires_in_one_change_set(app, rewrite_notes):
    port_id = find_record(app, PORT)["id"]
    app.update_memory(port_id, triggers={"commands": ["curl"]}, pinned=True, importance=5)
    change_set_count = count_change_sets(app)
    rewrite_notes(INVOICES, NEW_PORT)
    record = app.get_memory(port_id)
    assert (record["content"], record["triggers"]["commands"], record["pinned"]) == (NEW_PORT, ["curl"], True)
    assert record["importance"] == 5
    assert (app.list_contents(), app.list_contents("archived")) == ([INVOICES, NEW_PORT], [BACKUPS])
    assert count_change_sets(app) == change_set_count + 1


def test_reordering_changes_nothing(app, rewrite_notes):
    records, change_set_count = list_records(app), count_change_sets(app)
    rewrite_notes(BACKUPS, PORT)
    assert (list_records(app), count_change_sets(app)) == (records, change_set_count)


def test_branch_switches_restore_the_same_memories(app, repo, rewrite_notes):
    ids = {record["id"] for record in list_records(app)}
    run_git(repo, "add", ".")
    run_git(repo, "commit", "--no-gpg-sign", "-m", "Add notes")
    for _ in range(2):
        run_git(repo, "checkout", "HEAD~")
        send_first_prompt(app.restart(), repo)
        assert app.list_contents() == []
        run_git(repo, "checkout", "-")
        send_first_prompt(app, repo)
        assert {record["id"] for record in list_records(app)} == ids
    assert len(list_records(app, "all")) == 2


def test_note_that_moves_to_a_new_file_keeps_its_memory(app, repo, rewrite_notes):
    port_id = find_record(app, PORT)["id"]
    write_files(repo, {"CLAUDE.md": "@docs/ops.md", "docs/ops.md": format_notes(PORT)})
    rewrite_notes(BACKUPS)
    assert (app.list_contents(), app.get_memory(port_id)["origin"]) == (
        [BACKUPS, PORT],
        str(repo / "docs/ops.md"),
    )


def test_note_in_two_files_stays_until_both_lose_it(app, repo, rewrite_notes):
    write_files(repo, {"CLAUDE.md": format_notes(PORT)})
    rewrite_notes(BACKUPS)
    assert app.list_contents() == [BACKUPS, PORT]
    (repo / "CLAUDE.md").unlink()
    rewrite_notes(BACKUPS)
    assert app.list_contents() == [BACKUPS]


def test_user_edits_survive_and_the_inbox_asks(app, rewrite_notes):
    edited = ["Backups: ask Lin", "Staging: use the tunnel"]
    for content, new_content in zip((BACKUPS, PORT), edited, strict=True):
        app.update_memory(find_record(app, content)["id"], content=new_content)
    rewrite_notes(PORT, BACKUPS, INVOICES)
    assert list_inbox_ids(app) == []
    rewrite_notes(NEW_PORT)
    assert app.list_contents() == edited
    for item_id in list_inbox_ids(app):
        app.call("inbox.accept", id=item_id)
    assert app.list_contents() == [NEW_PORT]


@pytest.mark.parametrize("fields", [{"guards": ["make deploy"]}, {"workspace": "*"}])
def test_new_text_gets_no_guard_or_wider_scope_unconfirmed(app, rewrite_notes, fields):
    port_id = find_record(app, PORT)["id"]
    app.update_memory(port_id, **fields)
    rewrite_notes(NEW_PORT, BACKUPS)
    assert app.get_memory(port_id)["content"] == PORT
    app.call("inbox.accept", id=list_inbox_ids(app)[0])
    assert app.get_memory(port_id)["content"] == NEW_PORT


def test_new_note_of_repository_imported_everywhere_waits_in_inbox(app, repo):
    write_files(repo, {"AGENTS.md": format_notes(PORT)})
    import_path(app, repo, workspace="*")
    write_files(repo, {"AGENTS.md": format_notes(PORT, INVOICES)})
    send_first_prompt(app, repo)
    assert app.list_contents() == [PORT]
    app.call("inbox.accept", id=list_inbox_ids(app)[0])
    assert find_record(app, INVOICES)["workspace"] == "*"


def test_erased_and_trashed_notes_do_not_return_when_reworded(app, repo, rewrite_notes):
    app.call("memory.erase", ids=[find_record(app, PORT)["id"]])
    app.update_memory(find_record(app, BACKUPS)["id"], state="trashed")
    rewrite_notes(NEW_PORT, BACKUPS + " sharp")
    import_path(app, repo)
    assert (app.list_contents(), list_inbox_ids(app)) == ([], [])


def test_excluded_note_stays_out_until_it_is_included(app, repo):
    write_files(repo, {"AGENTS.md": format_notes(PORT, BACKUPS)})
    port_note, _ = app.call("import.preview", path=str(repo))["notes"]
    assert import_path(app, repo, exclude=[port_note["id"]])["excluded"] == 1
    write_files(repo, {"AGENTS.md": format_notes(NEW_PORT, BACKUPS)})
    send_first_prompt(app, repo)
    assert [note["status"] for note in import_path(app, repo)["notes"]] == ["excluded", "unchanged"]
    import_path(app, repo, exclude=[])
    assert app.list_contents() == [BACKUPS, NEW_PORT]


def test_undone_import_is_not_followed(app, repo, rewrite_notes):
    app.call("change.undo")
    rewrite_notes(NEW_PORT, INVOICES)
    assert (app.list_contents(), app.call("import.followed")["items"]) == ([], [])
    assert import_path(app, repo)["added"] == 2


def test_unfollowed_source_keeps_its_memories(app, repo, rewrite_notes):
    app.call("import.unfollow", path=str(repo))
    rewrite_notes(INVOICES)
    assert app.list_contents() == [BACKUPS, PORT]
    with pytest.raises(ApiError, match="is not followed"):
        app.call("import.unfollow", path=str(repo))


def test_unreadable_file_retires_nothing(app, repo, rewrite_notes):
    (repo / "AGENTS.md").write_bytes(b"caf\xe9")
    send_first_prompt(app, repo)
    assert app.list_contents() == [BACKUPS, PORT]
    rewrite_notes(PORT)
    assert app.list_contents() == [PORT]


def test_moved_repository_and_deleted_download_retire_nothing(app, repo, tmp_path, rewrite_notes):
    write_files(tmp_path, {"Downloads/notes.md": INVOICES})
    import_path(app, tmp_path / "Downloads/notes.md")
    shutil.rmtree(tmp_path / "Downloads")
    send_first_prompt(app, repo.rename(tmp_path / "moved"))
    assert app.list_contents() == [BACKUPS, INVOICES, PORT]


def test_moved_repository_is_followed_at_its_new_path(app, repo, tmp_path, rewrite_notes):
    port_id, moved = find_record(app, PORT)["id"], repo.rename(tmp_path / "moved")
    write_files(moved, {"AGENTS.md": format_notes(NEW_PORT)})
    send_first_prompt(app, moved)
    assert (app.list_contents(), app.get_memory(port_id)["origin"]) == ([NEW_PORT], str(moved / "AGENTS.md"))
    assert [source["path"] for source in app.call("import.followed")["items"]] == [str(moved)]


def test_link_and_include_cannot_resolve_outside_the_repository(app, repo, tmp_path, rewrite_notes):
    write_files(tmp_path, {"diary.md": "Private thoughts"})
    (repo / "CLAUDE.md").symlink_to(tmp_path / "diary.md")
    if not (repo / "CLAUDE.md").is_symlink():
        pytest.skip("Wine does not create symlinks")
    rewrite_notes(PORT, "@../../diary.md", "@~/diary.md")
    assert app.list_contents() == [PORT]
    report = app.call("import.preview", path=str(repo))
    assert sum("outside" in dropped["reason"] for dropped in report["dropped"]) == 2
    assert "outside the repository" in report["problems"][0]


def test_notes_of_earlier_release_are_adopted(app, repo):
    workspace_id = app.get_memory(app.add_memory("Unrelated", workspace=str(repo)))["workspace"]

    def add_legacy_note(title, content):
        identity = msgspec.json.encode((workspace_id, (), title, normalize_text(content)))
        memory_id = hashlib.sha256(identity).hexdigest()[:20]
        return app.add_memory(
            content, id=memory_id, title=title, workspace=workspace_id, source="import:notes"
        )

    port_id, backups_id, invoices_id = (
        add_legacy_note("Operations", text) for text in (PORT, BACKUPS, INVOICES)
    )
    step_ids = [add_legacy_note("Release › In order", step) for step in ("Tag it", "Upload it")]
    app.update_memory(backups_id, content="Backups: ask Lin")
    app.call("memory.erase", ids=[invoices_id])
    steps = "In order:\n1. Tag it\n2. Upload it"
    write_files(repo, {"AGENTS.md": f"{format_notes(PORT, BACKUPS, INVOICES)}## Release\n{steps}"})
    assert import_path(app, repo)["added"] == 0
    assert {record["id"]: record["content"] for record in list_records(app) if record["origin"]} == {
        port_id: PORT,
        backups_id: "Backups: ask Lin",
        step_ids[0]: steps,
    }
    assert app.get_memory(step_ids[1])["superseded_by"] == step_ids[0]
    assert import_path(app, repo)["change_set"] is None


def test_running_service_follows_without_a_prompt(running_service, tmp_path):
    repo = make_repository(tmp_path / "shop")
    write_files(repo, {"AGENTS.md": format_notes(PORT)})
    import_path(running_service, repo / "AGENTS.md")
    write_files(repo, {"AGENTS.md": format_notes(NEW_PORT)})
    wait_until(lambda: [record["content"] for record in list_records(running_service)] == [NEW_PORT])


def test_import_command_lists_notes_and_dropped_text_and_skips_by_number(stopped_service, repo):
    write_files(
        repo, {"CLAUDE.md": format_notes(PORT, BACKUPS, INVOICES) + "\n<!-- draft -->", "README.md": "x"}
    )
    preview = stopped_service.run_cli("import", str(repo), "--dry-run").stdout
    for text in (
        "2  (fact) Operations",
        BACKUPS,
        "CLAUDE.md:6: a comment",
        "README.md: not an instruction file",
    ):
        assert text in preview
    assert "from 1 to 3" in stopped_service.run_cli("import", str(repo), "--skip", "4").stderr
    stopped_service.run_cli("import", str(repo), "--skip", "1-2", "--yes")
    assert [record["content"] for record in stopped_service.read_stored_memories()] == [INVOICES]
    assert f"Following {repo}" in stopped_service.run_cli("import").stdout


def test_import_refuses_remap_that_matches_nothing(app, repo):
    write_files(repo, {"AGENTS.md": format_notes(PORT)})
    with pytest.raises(ApiError, match="has no workspace elsewhere"):
        import_path(app, repo, remap={"elsewhere": "*"})
    assert app.list_contents() == []
