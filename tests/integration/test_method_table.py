import inspect
import json
from typing import get_args

import msgspec
import pytest

from moonkeep.api.client import ApiError
from moonkeep.api.events import Event
from moonkeep.api.methods import list_request_types
from moonkeep.api.methods.memories import AddMemories, GetMemory, ListMemories
from moonkeep.server.in_process import InProcessClient
from moonkeep.server.methods import build_method_table

RESULT_TYPES = {request_type.method: request_type.get_result_type() for request_type in list_request_types()}
EVENT_TYPES = {get_args(event_type.__annotations__["type"])[0]: event_type for event_type in get_args(Event)}


def test_table_names_methods_without_handler(app):
    app.service.rpc_handlers.remove(app.context.pause)
    with pytest.raises(LookupError, match=r"No handler for RPC methods: pause\."):
        build_method_table(app.service)


def test_table_rejects_duplicate_handler(app):
    app.service.rpc_handlers.append(app.context.pause)
    with pytest.raises(LookupError, match="pause has more than one handler"):
        build_method_table(app.service)


def test_each_handler_is_annotated_with_its_registered_request_type(app):
    for method in build_method_table(app.service).values():
        request_parameter, *_ = inspect.signature(method.handler).parameters.values()
        assert request_parameter.annotation is method.request_type


@pytest.fixture(params=["socket", "in-process"])
def client(request):
    if request.param == "socket":
        with request.getfixturevalue("running_service").connect_client() as socket_client:
            yield socket_client
    else:
        app = request.getfixturevalue("app")
        yield InProcessClient(app.service, app.loop)


def test_send_returns_result_or_raises_api_error(client):
    (memory_id,) = client.send(AddMemories([{"content": "We use pnpm"}]))["ids"]
    assert client.send(ListMemories(limit=1)) == {"total": 1, "items": [client.send(GetMemory(memory_id))]}
    with pytest.raises(ApiError, match="Memory unknown not found") as raised:
        client.send(GetMemory("unknown"))
    assert raised.value.code == 1000


def test_results_and_events_match_their_declared_types(app, repo):
    def call_and_validate(method, /, **params):
        result = app.call(method, **params)
        # Conversion rejects missing keys and wrong types, and drops undeclared keys.
        assert json.loads(msgspec.json.encode(msgspec.convert(result, RESULT_TYPES[method]))) == result
        return result

    call_and_validate("events.subscribe")
    conversation, prompt = app.open_conversation(repo), "how do alembic migrations run?"
    memory_id = conversation.save_memory("Migrations run with alembic", keywords=["alembic"])
    conversation.call_tool("suggest", content="Migrations run with alembic upgrade")
    call_and_validate("memory.add", memories=[{"content": "Prefers Chinese", "layer": "user"}])
    call_and_validate("session.prompt", session={"id": "two", "cwd": str(repo)}, text=prompt)
    call_and_validate("memory.update", ids=[memory_id], fields={"importance": 2})
    call_and_validate("memory.search", query="alembic")
    call_and_validate("memory.history", id=memory_id)
    call_and_validate("recall.why", text=prompt)
    call_and_validate("settings.set", key="max_entries", value=4)
    call_and_validate("change.undo")
    call_and_validate("pause")
    for area in ("memory", "change", "inbox", "conversation", "agent", "workspace"):
        assert call_and_validate(f"{area}.list")["items"]
    for method in ("status", "memory.counts", "recall.history"):
        call_and_validate(method)
    assert {event["type"] for event in app.events} >= {"changed", "recalled", "inbox", "status", "settings"}
    for event in app.events:
        assert msgspec.convert(event, EVENT_TYPES[event["type"]]) == event
