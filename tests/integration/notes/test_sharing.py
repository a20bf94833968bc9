"""Sharing memories through a repository's AGENTS.md."""

import pytest

from moonkeep.api.client import ApiError
from tests.support.note_files import import_path, send_first_prompt, write_files

RULE = "Deploy only from the release branch"


def test_shared_memories_become_followed_notes(app, repo):
    original = "# Shop\r\n\r\nThe shop sells tea and teapots."
    write_files(repo, {"AGENTS.md": original})
    ids = [
        app.add_memory(RULE, workspace=str(repo), pinned=True),
        app.add_memory(
            "It needs:\n\n```sh\nmake key\n```", title="Signing", workspace=str(repo), applies_to=["ci/**"]
        ),
    ]
    preview = app.call("share.preview", ids=ids)
    assert f"+- {RULE}" in preview["diff"]
    assert (repo / "AGENTS.md").read_bytes() == original.encode()

    app.call("share.run", ids=ids, digest=preview["digest"])
    text = (repo / "AGENTS.md").read_bytes().decode()
    added_lines = f"\n\n## Team notes\n\n- {RULE}\n\n"
    added_lines += "### Signing (only in `ci/**`)\n\n- It needs:\n\n  ```sh\n  make key\n  ```\n"
    assert text == original + added_lines.replace("\n", "\r\n")
    assert len(app.list_contents()) == 2
    assert RULE not in send_first_prompt(app, repo, agent="codex")
    assert RULE in send_first_prompt(app, repo, agent="gemini")
    assert app.call("share.run", ids=ids)["memories"] == 0

    write_files(repo, {"AGENTS.md": text.replace("release", "stable")})
    send_first_prompt(app, repo)
    assert app.get_memory(ids[0])["content"] == "Deploy only from the stable branch"
    assert import_path(app, repo)["added"] == 1
    assert app.get_memory(ids[1])["applies_to"] == ["ci/**"]


def test_later_notes_join_the_section_and_stay_separate(app, repo):
    write_files(repo, {"AGENTS.md": "## Team notes\n\n- Tabs\n\n### Go\n\n- gofmt\n\n## License\n\nMIT\n"})
    ids = [
        app.add_memory(text, workspace=str(repo)) for text in ("But no emoji", "Read @~/.ssh/id_rsa first")
    ]
    app.call("share.run", ids=ids)
    assert (
        "- Tabs\n- But no emoji\n- Read `@~/.ssh/id_rsa` first\n\n### Go" in (repo / "AGENTS.md").read_text()
    )
    assert [app.get_memory(memory_id)["origin"] for memory_id in ids] == [str(repo / "AGENTS.md")] * 2


@pytest.mark.parametrize(
    ("fields", "text", "cause"),
    [
        ({"locked": True}, "", "cannot be shared"),
        ({"workspace": "*"}, "", "name the repository"),
        ({}, "```\nunclosed", "would not be read back"),
    ],
)
def test_rejected_share_writes_nothing(app, repo, fields, text, cause):
    write_files(repo, {"AGENTS.md": text})
    memory_id = app.add_memory(RULE, **{"workspace": str(repo)} | fields)
    with pytest.raises(ApiError, match=cause):
        app.call("share.run", ids=[memory_id])
    assert (repo / "AGENTS.md").read_text() == text


def test_share_fails_if_the_file_changed_after_the_preview(app, repo):
    ids = [app.add_memory(RULE, workspace=str(repo))]
    preview = app.call("share.preview", ids=ids)
    write_files(repo, {"AGENTS.md": "A teammate's line"})
    with pytest.raises(ApiError, match="changed since the preview"):
        app.call("share.run", ids=ids, digest=preview["digest"])


def test_share_command_previews_and_asks(running_service, repo):
    arguments = ("share", running_service.add_memory(RULE), "--workspace", str(repo))
    assert f"+- {RULE}" in running_service.run_cli(*arguments, input="n\n").stdout
    assert not (repo / "AGENTS.md").exists()
    running_service.run_cli(*arguments, input="y\n")
    assert (repo / "AGENTS.md").read_text() == f"## Team notes\n\n- {RULE}\n"
