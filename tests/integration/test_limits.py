import pytest

from moonkeep.api.client import ApiError

LONG_TEXT = "aB-" * 70_000


@pytest.mark.parametrize(
    "fields",
    [
        *({name: LONG_TEXT} for name in ("title", "goal", "subcategory", "source", "superseded_by")),
        {"keywords": [LONG_TEXT]},
        {"projects": [f"project{number}" for number in range(65)]},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_oversized_field_is_rejected_with_its_name_and_limit(app, fields):
    memory, message = app.add_memory("Short"), f"{next(iter(fields))} has .* the limit is"
    with pytest.raises(ApiError, match=message):
        app.add_memory("Other", **fields)
    with pytest.raises(ApiError, match=message):
        app.update_memory(memory, **fields)
    assert app.list_contents() == ["Short"]


def test_oversized_custom_field_is_rejected(app):
    with pytest.raises(ApiError, match="custom fields"):
        app.add_memory("Short", notes=LONG_TEXT)


def test_stored_record_over_a_limit_opens_whole_and_stays_editable(app):
    app.add_memory("Short")
    document = app.read_memory_file()
    document["memories"][0]["title"] = LONG_TEXT
    app.write_external_edit(document)
    memory = document["memories"][0]["id"]
    app.restart().update_memory(memory, title=LONG_TEXT, content="Edited")
    assert app.get_memory(memory)["title"] == LONG_TEXT


def test_oversized_parameter_is_rejected_but_a_long_prompt_is_not(app, repo):
    with pytest.raises(ApiError, match="workspace has 210,000 characters"):
        app.call("memory.list", workspace=LONG_TEXT)
    conversation = app.open_conversation(repo)
    assert "500" in conversation.expect_tool_error("read", id=LONG_TEXT)
    assert conversation.send_prompt(LONG_TEXT)["recalled"] == []
