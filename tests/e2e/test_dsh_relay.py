"""The relay inside the real DSH. These tests run on every supported DSH release."""

import json
import signal

from tests.support.faulty_service import FAILURE_MODES, run_faulty_service
from tests.support.scripted_model import ToolCall, count_occurrences, extract_texts, get_tool_names
from tests.support.waiting import wait_until

STAGING = "The staging database is called heron and runs on port 6543"
QUESTION = "Which port does the staging database use?"


def get_request_prefixes(model):
    return {json.dumps([request["tools"], extract_texts(request, "system")]) for request in model.requests}


def test_related_prompt_recalls_once_and_unrelated_prompt_recalls_nothing(dsh, running_service, model):
    running_service.add_memory(STAGING + " with {{braces}} 中文 🎉")
    with dsh.connect(running_service).start_sdk() as user:
        user.run_turn("a", "Write a haiku about autumn leaves")
        user.run_turn("a", QUESTION)
        user.run_turn("a", QUESTION)
        user.run_turn("b", QUESTION)
    unrelated, related, repeated, other_session = model.requests
    assert [count_occurrences(request, STAGING) for request in model.requests] == [0, 1, 1, 1]
    assert not any("<moonkeep-memory>" in message for message in extract_texts(unrelated, "user"))
    recalled, prompt = extract_texts(related, "user")[-2:]
    assert STAGING + " with {{braces}} 中文 🎉" in recalled
    assert prompt == QUESTION
    assert extract_texts(repeated)[: len(extract_texts(related))] == extract_texts(
        related
    )  # the history is append-only
    assert running_service.call("tool.list")["guide"] in extract_texts(other_session, "system")[0]


def test_saved_memory_is_recalled_in_next_conversation_and_after_restart(dsh, running_service, model):
    model.queue_replies(ToolCall("memory_save", {"content": STAGING}))
    with dsh.connect(running_service).start_sdk() as user:
        user.run_turn("a", "Remember that for me")
        user.run_turn("b", QUESTION)
        assert count_occurrences(model.requests[-1], STAGING) == 1
        running_service.stop()
        running_service.start()
        user.run_turn("b", QUESTION)
        assert count_occurrences(model.requests[-1], STAGING) == 1
        model.queue_replies(ToolCall("memory_search", {"query": "heron"}))
        user.run_turn("c", "Look it up")
    assert STAGING in model.get_last_text()
    assert [record["content"] for record in running_service.read_stored_memories()] == [STAGING]


def test_turns_complete_with_same_tools_in_every_service_state(dsh, stopped_service, model):
    def assert_save_fails(session):
        model.queue_replies(ToolCall("memory_save", {"content": "lost"}), "carried on")
        assert user.run_turn(session, QUESTION) == "carried on"
        assert "Moonkeep is not running" in model.get_last_text()
        assert count_occurrences(model.requests[-1], STAGING) == 0

    def is_memory_recalled(session):
        user.run_turn(session, QUESTION)
        return count_occurrences(model.requests[-1], STAGING) == 1

    with dsh.connect(stopped_service, timeout_ms=None).start_sdk() as user:
        assert_save_fails("never started")
        stopped_service.start().add_memory(STAGING)
        wait_until(lambda: is_memory_recalled("started"))
        stopped_service.process.send_signal(signal.SIGSTOP)
        try:
            assert_save_fails("hung")
        finally:
            stopped_service.process.send_signal(signal.SIGCONT)
        # The response to that prompt timed out, so the service must not count the memory as shown.
        wait_until(lambda: is_memory_recalled("hung"))
        stopped_service.kill()
        assert_save_fails("killed")
        stopped_service.start()
        wait_until(lambda: is_memory_recalled("killed"))
        stopped_service.call("quit")
        stopped_service.process.wait(30)
        assert_save_fails("quit")
    assert len(get_request_prefixes(model)) == 1
    assert "memory_save" in get_tool_names(model.requests[0])
    assert [record["content"] for record in stopped_service.read_stored_memories()] == [STAGING]


def test_faulty_service_injects_nothing_and_costs_one_timeout(dsh, stopped_service, model):
    with dsh.connect(stopped_service, timeout_ms=None).start_sdk() as user:
        for failure_mode in FAILURE_MODES:
            with run_faulty_service(stopped_service.address, failure_mode) as received:
                model.queue_replies(
                    *(ToolCall("memory_save", {"content": f"lost {n}"}) for n in range(3)), "carried on"
                )
                assert user.run_turn(failure_mode, QUESTION) == "carried on"
                if failure_mode in ("no response", "unterminated line"):
                    wait_until(
                        lambda: any(frame["params"].get("type") == "undelivered" for frame in received)
                    )
                    requested_methods = [frame["method"] for frame in received if "id" in frame]
                    assert [method for method in requested_methods if method != "tool.list"] == [
                        "session.prompt"
                    ]
            assert model.get_last_text().startswith("Error"), failure_mode
            assert not any("<moonkeep-memory>" in text for text in extract_texts(model.requests[-1], "user"))
    assert len(get_request_prefixes(model)) == 1


def test_dsh_exits_while_service_hangs(dsh, stopped_service, model):
    model.queue_replies("the answer")
    dsh.connect(stopped_service, timeout_ms=None)
    with run_faulty_service(stopped_service.address, "no response"):
        result = dsh.run_headless(QUESTION)
    assert (result.returncode, result.stdout.strip()) == (0, "the answer")


def test_manifest_is_refreshed_and_guide_is_not_treated_as_template(dsh, running_service, model):
    dsh.connect(running_service)
    manifest = dsh.home / "moonkeep-relay" / "manifest.json"
    manifest.write_text("{damaged")
    guide = running_service.home / "prompts" / "en" / "guide.md"
    guide.parent.mkdir(parents=True)
    guide.write_text("Vue prints {{user}} and {{ a b }}.")
    with dsh.start_sdk() as user:
        wait_until(lambda: "Vue prints" in manifest.read_text())
        user.run_turn("a", "hello")
    assert json.loads(manifest.read_text()) == running_service.call("tool.list")
    assert "Vue prints {{user}} and {{ a b }}." in extract_texts(model.requests[0], "system")[0]
    assert "memory_search" in get_tool_names(model.requests[0])


def test_oversized_prompt_and_lone_surrogate_are_accepted(dsh, running_service, model):
    running_service.add_memory(STAGING)
    model.queue_replies(ToolCall("memory_save", {"content": "half an emoji \ud83c and a literal \\ud83c"}))
    with dsh.connect(running_service).start_sdk() as user:
        user.run_turn("a", "save it")
        user.run_turn("b", "🎉" + "\x01" * 1_500_000 + "\n" + QUESTION)
    assert count_occurrences(model.requests[-1], STAGING) == 1
    saved = [record["content"] for record in running_service.call("memory.list")["items"]]
    assert "half an emoji \ufffd and a literal \\ud83c" in saved


def test_compaction_during_turn_restores_snapshot(dsh, running_service, model):
    def reset_token_usage(_):
        model.input_tokens = 10
        return "ok"

    running_service.add_memory(STAGING, pinned=True)
    with dsh.connect(running_service).start_sdk() as user:
        user.run_turn("a", "oldest " * 30_000)
        user.run_turn("a", "newer " * 200_000)
        model.input_tokens = 990_000
        model.queue_replies(ToolCall("glob", {"pattern": "*"}), reset_token_usage)
        user.run_turn("a", "Look around")
    assert [count_occurrences(model.requests[-1], text) for text in ("oldest oldest", STAGING)] == [0, 1]
