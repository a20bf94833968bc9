import os
import shutil
from datetime import timedelta
from pathlib import Path

import pytest

from moonkeep.api.client import ApiError
from moonkeep.core.changes import Edit
from tests.support.local_app import extract_ids, make_repository, run_git


def list_visible_ids(app, directory):
    return extract_ids(app.open_conversation(directory, str(directory)).call_tool("search"))


def test_worktree_and_subdirectory_share_workspace_but_same_name_does_not(app, repo, tmp_path):
    memory_id = app.open_conversation(repo).save_memory("We use pnpm")
    (repo / "packages" / "web").mkdir(parents=True)
    run_git(repo, "worktree", "add", str(tmp_path / "feature"))
    assert (
        list_visible_ids(app, repo / "packages" / "web")
        == list_visible_ids(app, tmp_path / "feature")
        == [memory_id]
    )
    assert list_visible_ids(app, make_repository(tmp_path / "elsewhere" / "shop")) == []


@pytest.mark.parametrize("remote", [None, "git@example.invalid:team/shop.git"])
def test_renamed_repository_keeps_memories_and_releases_old_path(app, tmp_path, remote):
    repo = make_repository(tmp_path / "shop", remote)
    memory_id = app.open_conversation(repo).save_memory("We use pnpm")
    assert list_visible_ids(app, repo.rename(tmp_path / "store")) == [memory_id]
    assert list_visible_ids(app, make_repository(tmp_path / "shop")) == []


def test_clones_share_workspace_across_remote_url_formats(app, tmp_path):
    first = make_repository(tmp_path / "a", "git@example.invalid:team/shop.git")
    second = make_repository(tmp_path / "b", "https://me:hunter22@example.invalid/team/shop")
    memory_id = app.open_conversation(first).save_memory("We use pnpm")
    assert list_visible_ids(app, second) == [memory_id]
    assert "hunter22" not in str(app.read_memory_file())


def test_template_copy_gets_own_workspace_while_template_exists(app, repo, tmp_path):
    app.open_conversation(repo).save_memory("We use pnpm")
    assert list_visible_ids(app, shutil.copytree(repo, tmp_path / "derived")) == []


def test_non_git_directory_has_own_workspace_that_survives_git_init(app, tmp_path):
    directory = tmp_path / "notes"
    (directory / "inner").mkdir(parents=True)
    memory_id = app.open_conversation(directory).save_memory("Drafts are in Markdown")
    run_git(directory, "init")
    assert list_visible_ids(app, directory) == list_visible_ids(app, directory / "inner") == [memory_id]


def test_repository_in_home_directory_excludes_subdirectories(app, repo, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(repo))
    app.restart().open_conversation(repo).save_memory("Dotfiles are linked by stow")
    (repo / "project").mkdir()
    assert list_visible_ids(app, repo / "project") == []


def test_prompts_run_no_git_and_store_no_workspace(app, repo, tmp_path, monkeypatch):
    other = make_repository(tmp_path / "other")
    app.open_conversation(repo).save_memory("We use pnpm")
    app.open_conversation(other, "two").send_prompt("hello")
    spy = tmp_path / "bin" / "git"
    spy.parent.mkdir()
    spy.write_text(f"#!/bin/sh\necho >> {tmp_path}/ran\n")
    spy.chmod(0o700)
    monkeypatch.setenv("PATH", f"{spy.parent}{os.pathsep}{os.environ['PATH']}")
    for directory in (repo, other) * 3:
        app.open_conversation(directory, str(directory)).send_prompt("hello")
    assert not (tmp_path / "ran").exists()
    assert [item["name"] for item in app.call("workspace.list")["items"]] == ["shop"]
    assert [path.name for path in repo.iterdir()] == [".git"]


def test_merge_moves_memories_directories_and_pending_suggestions(app, repo, tmp_path):
    other = make_repository(tmp_path / "other")
    target_id, source_id = (
        app.open_conversation(repo).save_memory("We use pnpm"),
        app.open_conversation(other, "two").save_memory("They use yarn"),
    )
    app.open_conversation(other, "two").call_tool("suggest", content="They deploy on Fridays")
    assert app.call("workspace.merge", source="other", target=str(repo))["moved"] == 1
    accepted_id = app.call("inbox.accept", id=app.call("inbox.list")["items"][0]["id"])["id"]
    assert (
        set(list_visible_ids(app, repo))
        == set(list_visible_ids(app, other))
        == {target_id, source_id, accepted_id}
    )


def test_merge_can_be_undone_or_split(app, repo, tmp_path):
    other = make_repository(tmp_path / "other")
    target_id, source_id = (
        app.open_conversation(repo).save_memory("We use pnpm"),
        app.open_conversation(other, "two").save_memory("They use yarn"),
    )
    app.call("change.undo", id=app.call("workspace.merge", source="other", target="shop")["change_set"])
    assert (list_visible_ids(app, repo), list_visible_ids(app, other)) == ([target_id], [source_id])
    app.call("workspace.merge", source="other", target="shop")
    app.call("workspace.split", id="shop", path=str(other))
    assert (len(list_visible_ids(app, repo)), list_visible_ids(app, other)) == (2, [])


def test_add_fails_when_workspace_is_unknown(app):
    with pytest.raises(ApiError, match="Workspace nowhere not found"):
        app.add_memory("We use pnpm", workspace="nowhere")


def test_clone_gets_own_workspace_when_earlier_clone_changed_remote(app, tmp_path):
    template_remote = "git@example.invalid:team/starter.git"
    first = make_repository(tmp_path / "a", template_remote)
    app.open_conversation(first).save_memory("Client A pays late")
    run_git(first, "remote", "set-url", "origin", "git@example.invalid:team/a.git")
    assert list_visible_ids(app, make_repository(tmp_path / "b", template_remote)) == []


def test_unrelated_repository_at_same_path_gets_new_workspace(app, tmp_path):
    first = make_repository(tmp_path / "work", "git@example.invalid:team/a.git")
    memory_id = app.open_conversation(first).save_memory("Client A pays late")
    moved = first.rename(tmp_path / "old")
    make_repository(tmp_path / "new", "git@example.invalid:team/b.git").rename(first)
    assert (list_visible_ids(app, first), list_visible_ids(app, moved)) == ([], [memory_id])


TEMPLATE_REMOTE = "git@example.invalid:team/starter.git"


def clone_template(tmp_path, name):
    template = tmp_path / "template"
    if not template.exists():
        make_repository(template)
    run_git(tmp_path, "clone", str(template), name)
    run_git(tmp_path / name, "remote", "set-url", "origin", TEMPLATE_REMOTE)
    return tmp_path / name


def set_remote(directory, name):
    run_git(directory, "remote", "set-url", "origin", f"git@example.invalid:team/{name}.git")


def save_in(app, directory, content):
    return app.open_conversation(directory, str(directory)).save_memory(content)


@pytest.mark.parametrize("changed_names", ["a", "b", "ab"])
@pytest.mark.parametrize("read_order", ["ab", "ba"])
def test_clones_split_with_their_memories_when_remotes_part(app, tmp_path, changed_names, read_order):
    ids = {name: [save_in(app, clone_template(tmp_path, name), f"Client {name} pays late")] for name in "ab"}
    ids["b"].insert(0, app.add_memory("The user wrote this", workspace=str(tmp_path / "b")))
    for name in changed_names:
        set_remote(tmp_path / name, name)
    assert {name: list_visible_ids(app, tmp_path / name) for name in read_order} == ids
    assert "workspaces merge" in app.list_notices()[0]


@pytest.mark.parametrize("second_name", ["a", "b"])
def test_template_cloned_again_after_deletion_gets_new_workspace(app, tmp_path, second_name):
    first = clone_template(tmp_path, "a")
    save_in(app, first, "Client A pays late")
    set_remote(first, "a")
    assert len(list_visible_ids(app, first)) == 1
    shutil.rmtree(first)
    assert list_visible_ids(app, clone_template(tmp_path, second_name)) == []


@pytest.mark.parametrize("template_name", ["a", "starter"])
@pytest.mark.parametrize("has_other_clone", [False, True])
def test_project_begun_from_template_leaves_memories_of_deleted_clone(
    app, tmp_path, template_name, has_other_clone
):
    app.clock_offset = timedelta(minutes=-1)
    template_id = save_in(app, clone_template(tmp_path, template_name), "The starter is licensed to Acme")
    if has_other_clone:
        assert list_visible_ids(app, clone_template(tmp_path, "other")) == [template_id]
    shutil.rmtree(tmp_path / template_name)
    app.clock_offset = timedelta()
    project_id = save_in(app, clone_template(tmp_path, "a"), "Client A pays late")
    set_remote(tmp_path / "a", "a")
    assert list_visible_ids(app, tmp_path / "a") == [project_id]
    assert list_visible_ids(app, clone_template(tmp_path, "b")) == [template_id]


def test_project_cloned_again_at_its_path_keeps_memories(app, tmp_path):
    memory_id = save_in(app, clone_template(tmp_path, "a"), "We use pnpm")
    shutil.rmtree(tmp_path / "a")
    assert list_visible_ids(app, clone_template(tmp_path, "a")) == [memory_id]


def test_clones_of_renamed_remote_share_memories_again(app, tmp_path):
    ids = {save_in(app, clone_template(tmp_path, name), f"Note {name}") for name in "ab"}
    for name in "ab":
        set_remote(tmp_path / name, "renamed")
        list_visible_ids(app, tmp_path / name)
    assert [set(list_visible_ids(app, tmp_path / name)) for name in "ab"] == [ids, ids]


@pytest.mark.parametrize("create_replacement", [make_repository, Path.mkdir])
def test_replacement_at_path_of_renamed_repository_gets_nothing(app, repo, tmp_path, create_replacement):
    memory_id = save_in(app, repo, "Client A pays late")
    moved = repo.rename(tmp_path / "old")
    create_replacement(repo)
    replacement_id = save_in(app, repo, "Client B pays early")
    assert (list_visible_ids(app, repo), list_visible_ids(app, moved)) == ([replacement_id], [memory_id])


def test_repositories_merged_by_user_stay_merged_when_a_remote_changes(app, tmp_path):
    first, second = (make_repository(tmp_path / name, f"git@example.invalid:{name}") for name in "ab")
    ids = {save_in(app, first, "We use pnpm"), save_in(app, second, "They use yarn")}
    app.call("workspace.merge", source="b", target="a")
    assert set(list_visible_ids(app, second)) == ids
    set_remote(second, "renamed")
    assert set(list_visible_ids(app, second)) == ids


def test_submodule_inherits_but_nested_repository_does_not(app, repo, tmp_path):
    library = make_repository(tmp_path / "library")
    run_git(repo, "-c", "protocol.file.allow=always", "submodule", "add", str(library), "vendor/charts")
    parent_id = save_in(app, repo, "Release tags are signed with the hardware key")
    submodule = app.open_conversation(repo / "vendor" / "charts", "submodule")
    assert submodule.send_prompt("how are release tags signed?")["recalled"] == [parent_id]
    assert "approval" in submodule.call_tool("forget", id=parent_id)
    submodule_id = submodule.save_memory("Charts render on a canvas")
    nested = make_repository(repo / "scratch")
    assert list_visible_ids(app, nested) == []
    save_in(app, nested, "This is unrelated")
    assert list_visible_ids(app, repo) == [submodule_id, parent_id]


def test_subdirectories_inherit_from_plain_workspace_but_not_from_each_other(app, tmp_path):
    parent_id = save_in(app, tmp_path / "plain", "The scraper sleeps nine seconds")
    save_in(app, tmp_path / "plain" / "docs", "Pages are in Markdown")
    assert list_visible_ids(app, tmp_path / "plain" / "src") == [parent_id]
    assert list_visible_ids(app, make_repository(tmp_path / "plain" / "clone")) == []


def test_parent_directory_searches_repositories_and_resolves_actions_by_path(app, repo, tmp_path):
    memory_id = save_in(app, repo, "Release tags are signed with the hardware key")
    save_in(app, make_repository(tmp_path / "outside"), "This is unrelated")
    assert list_visible_ids(app, repo.parent) == [memory_id]
    assert app.open_conversation(repo.parent).send_prompt("how are release tags signed?")["recalled"] == []
    parent = app.context.workspaces.resolve_directory(str(repo.parent))
    assert [
        app.context.access_policy.resolve_action_workspace(parent, str(repo.parent), path).name
        for path in ("shop/src/a.py", "notes/a.md", "../outside/a.py")
    ] == ["shop", "code", "code"]


def test_home_directory_claims_nothing_below_it(app, repo, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    home_id = save_in(app.restart(), tmp_path, "Dotfiles are linked by stow")
    save_in(app, repo, "We use pnpm")
    assert (list_visible_ids(app, tmp_path), list_visible_ids(app, tmp_path / "notes")) == ([home_id], [])


def reopen_as_format_1(app, fingerprints=()):
    """Give the only workspace the `fingerprints` that format 1 accumulated, and drop the clone records."""
    (workspace,) = app.context.store.workspaces.values()
    joined = workspace.add_fingerprints(fingerprints)
    app.context.store.commit_changes([], action="workspace", workspaces=[Edit(workspace, joined)])
    for table in ("clones", "memory_directories"):
        app.context.db.execute(f"DROP TABLE {table}")
    app.context.db.execute("DELETE FROM migrations WHERE name = 'record_clones'")
    app.restart()


def test_upgrade_splits_joined_clones_by_where_each_memory_was_saved(app, tmp_path):
    ids = {name: [save_in(app, clone_template(tmp_path, name), f"Client {name} pays late")] for name in "ab"}
    for name in "ab":
        set_remote(tmp_path / name, name)
    reopen_as_format_1(app, [f"remote:example.invalid/team/{name}" for name in "ab"])
    assert {name: list_visible_ids(app, tmp_path / name) for name in "ba"} == ids
    assert list_visible_ids(app, clone_template(tmp_path, "c")) == []


def test_upgrade_separates_memories_of_replaced_repository(app, repo, tmp_path):
    app.clock_offset = timedelta(minutes=-1)
    memory_id = save_in(app, repo, "Client A pays late")
    moved = repo.rename(tmp_path / "old")
    make_repository(tmp_path / "new").rename(repo)
    reopen_as_format_1(app)
    assert (list_visible_ids(app, repo), list_visible_ids(app, moved)) == ([], [memory_id])


def test_upgrade_keeps_repository_that_was_moved_and_later_gains_a_remote(app, tmp_path):
    repo = make_repository(tmp_path / "shop")
    memory_id = save_in(app, repo, "We use pnpm")
    moved = repo.rename(tmp_path / "store")
    reopen_as_format_1(app)
    assert list_visible_ids(app, moved) == [memory_id]
    run_git(moved, "remote", "add", "origin", TEMPLATE_REMOTE)
    assert (list_visible_ids(app, moved), list_visible_ids(app, make_repository(repo))) == ([memory_id], [])
