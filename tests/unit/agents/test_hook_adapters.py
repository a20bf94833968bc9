"""Conversion between hook payloads and `HookEvent`, and the consistency of the agents' declarations."""

import json
import os

import pytest

from moonkeep.agents.hook_adapters import get_hook_adapter
from moonkeep.agents.registry import ADAPTERS
from moonkeep.core.capabilities import KNOWN_AGENTS, get_capabilities


def parse_event(name, **fields):
    payload = {"hook_event_name": name, "session_id": "one", "cwd": "/shop", **fields}
    return get_hook_adapter("codex").parse_event(payload)


@pytest.mark.parametrize(
    ("name", "expected_kind"),
    [
        ("SessionStart", "session_start"),
        ("UserPromptSubmit", "prompt"),
        ("Stop", "activity"),
        ("Notification", "activity"),
    ],
)
def test_event_name_determines_kind(name, expected_kind):
    assert parse_event(name).kind == expected_kind


def test_subagent_session_names_its_parent():
    expected = {"id": "two", "cwd": "/shop", "agent": "codex", "subagent": True, "parent": "one"}
    assert parse_event("UserPromptSubmit", agent_id="two").session == expected


def test_empty_optional_fields_count_as_missing():
    event = parse_event("UserPromptSubmit", agent_id="", source="", prompt="")
    assert vars(event) == vars(parse_event("UserPromptSubmit"))


def test_patch_reports_each_path_relative_to_working_directory():
    patch = "*** Update File: a b.py\n*** Move to: c.py\n+*** Add File: x\n*** Delete File: d.py\n"
    event = parse_event("PreToolUse", tool_name="apply_patch", tool_input={"command": patch})
    expected_paths = [os.path.join("/shop", name) for name in ("a b.py", "c.py", "d.py")]  # noqa: PTH118
    assert [params for _, params in event.requests] == [
        {"kind": "edit", "text": path} for path in expected_paths
    ]


@pytest.mark.parametrize(
    ("output", "expected_kind"),
    [("fatal: bad object", "error"), ("Exit code: 2\nno", "error"), ("Exit code: 0\n0 errors", "command")],
)
def test_codex_failure_is_inferred_from_output_without_transcript(output, expected_kind):
    event = parse_event("PostToolUse", tool_name="Bash", tool_input={"command": "make"}, tool_response=output)
    assert [params["kind"] for _, params in event.requests] == [expected_kind]


def test_reply_names_event_and_holds_context():
    reply = get_hook_adapter("codex").format_reply(parse_event("SessionStart"), "中文")
    expected = {"hookEventName": "SessionStart", "additionalContext": "中文"}
    assert json.loads(reply) == {"hookSpecificOutput": expected}


def test_every_declared_agent_has_adapter():
    assert {name: adapter.capabilities for name, adapter in ADAPTERS.items()} == KNOWN_AGENTS


def test_unknown_agent_gets_default_capabilities():
    capabilities = get_capabilities("editor")
    assert (capabilities.title, capabilities.supports_background_tasks) == ("editor", False)
