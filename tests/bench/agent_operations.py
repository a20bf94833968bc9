"""Learning and dreaming, for `long_operations` and `all_features`. Only the chat model is scripted."""

import json
import os
import re
from contextlib import contextmanager
from pathlib import Path

from tests.support.real_clients import ClaudeCode
from tests.support.scripted_model import ScriptedModel

_SUGGESTION_COUNT = 20


@contextmanager
def prepare_learning(client_home, cwd, texts):
    """Give Claude Code a transcript that corrects it with each of `texts`, and a model that suggests some.

    Yields the environment for `learn.scan` and `learn.send`, and the directory of the transcripts.
    """
    with ScriptedModel() as model:
        client = ClaudeCode(client_home, Path(cwd), model)
        environment = client.env | {"PATH": f"{client.program.parent}{os.pathsep}{client.env['PATH']}"}
        directory = Path(environment.get("CLAUDE_CONFIG_DIR", client_home / ".claude"), "projects")
        (directory / "corrections").mkdir(parents=True)
        for index, text in enumerate(texts):
            message = {"content": f"No, always do this: {' '.join(text.split())[:200]}"}
            entry = {"type": "user", "uuid": str(index), "cwd": cwd, "message": message}
            (directory / "corrections" / f"{index}.jsonl").write_text(json.dumps(entry) + "\n")
        for text in texts[:_SUGGESTION_COUNT]:
            model.queue_replies(client.build_tool_call("memory_suggest", content=text, origin="1"))
        model.default_reply = "ok"
        yield environment, directory


def send_excerpts(client, excerpts, environment):
    result = client.call("learn.send", ids=[excerpt["id"] for excerpt in excerpts], environment=environment)
    assert result["sent"] == len(excerpts), result
    assert result["suggestions"], result


@contextmanager
def prepare_dream(service, cwd, texts):
    """Play DSH's relay in a conversation that saves `texts`. Yields a function that runs its dream."""
    session = {"id": "dreamer", "cwd": cwd, "agent": "dsh"}

    def call_tool(name, **arguments):
        relay.call("tool.call", name=name, arguments=arguments, session=session)

    def run_dream():
        """In each round, the model edits the memories that the prompt names."""
        round_count = 0
        relay.call("relay.dream", session=session)
        while task := relay.call("relay.next_task", conversation=session["id"]):
            round_count += 1
            for memory_id in re.findall(r"\[(\w[\w-]{8,})\]", task["text"])[:10]:
                call_tool("memory_find_similar", id=memory_id)
                call_tool("memory_update", id=memory_id, importance=3)
            relay.call("relay.task_ended", conversation=session["id"], outcome="completed")
        assert round_count > 1

    with service.connect_client(timeout=None) as relay:
        relay.call("relay.state", interactive=True, idle=[], busy=[], archived=[])
        for text in texts:
            relay.call("session.prompt", session=session, text=text)
            call_tool("memory_save", content=text, level="project")
        yield run_dream
