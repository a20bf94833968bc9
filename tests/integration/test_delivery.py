"""A memory counts as shown only while the model has it."""

import subprocess
import sys
import threading

import psutil
import pytest

from moonkeep.api.client import ServiceUnavailableError
from tests.support.agent_clients import HOOK_COMMAND, encode_hook_event, get_hook_context, run_hook
from tests.support.local_app import extract_ids
from tests.support.waiting import wait_until

PROFILE = "The user prefers short answers"
BANK = "The payment tests need the fake bank container running"
QUESTION = "why do the payment tests hang?"


def send_prompt(client, repo, text="", conversation="one", **params):
    session = {"id": conversation, "cwd": str(repo)}
    return client.call("session.prompt", session=session, text=text, **params)["text"] or ""


@pytest.mark.parametrize(("event_type", "is_repeated"), [("delivered", False), ("activity", True)])
def test_unconfirmed_delivery_is_reverted_when_connection_closes(
    running_service, repo, event_type, is_repeated
):
    running_service.add_memory(PROFILE, layer="user")
    with running_service.connect_client() as client:
        assert PROFILE in send_prompt(client, repo, delivery="a")
        assert send_prompt(client, repo, delivery="b") == ""
        client.call("session.event", session={"id": "one"}, type=event_type, delivery="a")
    running_service.call("status")
    if is_repeated:  # the service may serve a later connection before it notices that this one has closed
        wait_until(lambda: PROFILE in send_prompt(running_service, repo))
    assert PROFILE not in send_prompt(running_service, repo)


def test_undelivered_event_reverts_only_its_delivery_and_releases_its_guard(app, repo):
    app.add_memory("Use pnpm, never npm", guards=["npm install"])
    app.add_memory("Ask before pushing", guards=["git push"])
    conversation = app.open_conversation(repo)
    commands = ("npm install", "git push")
    assert all(conversation.send_action("command", text, delivery=text)["hold"] for text in commands)
    app.call("session.event", session=conversation.session, type="undelivered", delivery="npm install")
    assert [conversation.send_action("command", text)["hold"] for text in commands] == [True, False]


def test_rewind_releases_memories_and_guards_once(app, repo):
    memory_ids = [app.add_memory("Use pnpm, never npm", guards=["npm install"]), app.add_memory(BANK)]
    conversation = app.open_conversation(repo)

    def list_deliveries():
        return BANK in send_prompt(app, repo, QUESTION), conversation.send_action("command", "npm install")[
            "hold"
        ]

    assert list_deliveries() == (True, True)
    for expected in ((True, True), (False, False)):
        app.call("session.rewind", session=conversation.session, rewind="first", ids=memory_ids)
        assert list_deliveries() == expected


@pytest.mark.skipif(sys.platform == "win32", reason="the pipe has no buffer while the service is suspended")
def test_undelivered_is_read_from_client_that_has_already_closed(running_service, repo):
    running_service.add_memory(PROFILE, layer="user")
    psutil.Process(running_service.process.pid).suspend()
    try:
        for number in range(40):
            session = {"id": str(number), "cwd": str(repo)}
            with running_service.connect_client(timeout=0.001) as client:
                with pytest.raises(ServiceUnavailableError):
                    client.call("session.prompt", session=session, text="")
                client.notify("session.event", session=session, type="undelivered")
    finally:
        psutil.Process(running_service.process.pid).resume()
    wait_until(lambda: len(running_service.call("conversation.list", limit=100)["items"]) == 40)
    assert all(PROFILE in send_prompt(running_service, repo, "", str(number)) for number in range(40))


def test_snapshot_is_offered_again_after_hook_times_out_or_is_killed(running_service, repo):
    running_service.add_memory(PROFILE, layer="user")
    running_service.set_adapter_timeout(500)
    psutil.Process(running_service.process.pid).suspend()
    try:
        assert run_hook(running_service, encode_hook_event("SessionStart", repo, session_id="late")) == b""
    finally:
        psutil.Process(running_service.process.pid).resume()
    running_service.set_adapter_timeout()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(HOOK_COMMAND, env=running_service.env, **pipes) as hook:
        hook.stdout.close()  # the agent has stopped reading
        hook.stdin.write(encode_hook_event("SessionStart", repo, session_id="abandoned"))
    assert hook.returncode == 0
    for session_id in ("late", "abandoned"):
        assert PROFILE in get_hook_context(running_service, "UserPromptSubmit", repo, session_id=session_id)


def test_hook_waits_as_long_as_setting_allows(running_service, repo):
    running_service.add_memory(PROFILE, layer="user")
    running_service.set_adapter_timeout(30_000)
    psutil.Process(running_service.process.pid).suspend()
    resume = threading.Timer(1, psutil.Process(running_service.process.pid).resume)
    resume.start()
    output = run_hook(running_service, encode_hook_event("SessionStart", repo))
    resume.join()
    assert PROFILE.encode() in output


@pytest.mark.parametrize(
    ("limit_name", "measure_size"),
    [
        ("max_chars", lambda text: len(text.encode("utf-16-le")) // 2),
        ("max_bytes", lambda text: len(text.encode())),
    ],
)
def test_snapshot_above_limit_is_split_over_prompts(app, repo, limit_name, measure_size):
    app.call("settings.set", key="recall.snapshot_chars", value=20_000)
    rules = [f"第{number}条：{chr(0x4E00 + number) * 100} {'🎉' * 50}" for number in range(30)]
    memory_ids = [app.add_memory(rule, pinned=True) for rule in [*rules, "很长的规则。" * 1000]]
    bank_id = app.add_memory(BANK)
    texts = [send_prompt(app, repo, QUESTION, **{limit_name: 4000}) for _ in range(10)]
    assert max(map(measure_size, texts)) <= 4000
    assert BANK in texts[0]
    assert texts[-1] == ""
    assert sorted(extract_ids("\n".join(texts))) == sorted([*memory_ids, bank_id])
    assert all(rule in "".join(texts) for rule in rules)


@pytest.mark.parametrize(
    "harness_text",
    [
        '<task-notification>\n<summary>Background command "payment tests" completed</summary>\n'
        "</task-notification>\nRead the output file to retrieve the result: /tmp/payment-tests.output",
        '<subagent_notification>{"status": "the payment tests hang"}</subagent_notification>',
        "<bash-stdout>payment tests</bash-stdout><bash-stderr>hang</bash-stderr>",
    ],
)
def test_harness_text_recalls_nothing_and_gives_no_title(app, repo, harness_text):
    app.add_memory(BANK)
    assert send_prompt(app, repo, harness_text) == ""
    assert BANK in send_prompt(app, repo, f"{harness_text}\n{QUESTION}")
    assert [row["title"] for row in app.call("conversation.list")["items"]] == [QUESTION]


def test_user_mention_of_harness_tag_is_ordinary_text(app, repo):
    app.add_memory(BANK)
    assert BANK in send_prompt(app, repo, f"After a <task-notification> {QUESTION}")
