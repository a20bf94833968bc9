"""A scripted chat model on 127.0.0.1.

It streams in four protocols, selected by URL: `/chat/completions` (DSH 0.1, OpenCode, Qwen Code and Copilot
CLI), `/messages` (DSH 0.2 and Claude Code), `/responses` (Codex) and `:streamGenerateContent` (Gemini CLI).

Queue replies with `model.queue_replies(...)`: a text, a `ToolCall`, a list of calls, an `HttpError`, `HANG`,
or a function of the request body that returns one of those. An empty queue yields `model.default_reply`.
Requests for titles and compactions never consume the queue.
"""

import contextlib
import json
import threading
import uuid
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG = object()  # no response until the model is closed


@dataclass
class ToolCall:
    name: str
    args: dict | str = field(default_factory=dict)  # a string is the input of a Codex custom tool
    namespace: str | None = None  # Codex groups MCP tools in a namespace
    id: str = field(default_factory=lambda: "call_" + uuid.uuid4().hex[:12])


@dataclass
class HttpError:
    """An HTTP error. Clients do not retry the default status."""

    status: int = 400
    message: str = "scripted failure"


class ScriptedModel:
    def __init__(self):
        self.requests = []  # bodies of conversation requests
        self.auxiliary_requests = []  # bodies of title and compaction requests
        self.input_tokens = 10  # the usage it reports; raise it to provoke a compaction
        self.default_reply = "ok"
        self._queue = deque()
        self._closed = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def queue_replies(self, *replies):
        self._queue.extend(replies)

    def get_last_text(self):
        """Return the last text of the last request: a prompt or a tool result."""
        return extract_texts(self.requests[-1])[-1]

    def close(self):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def select_reply(self, body, headers):
        compaction = headers.get("x-deepseek-harness-compact")
        if compaction or not (body.get("tools") or "input" in body):
            self.auxiliary_requests.append(body)
            return "Scripted summary" if compaction else "Scripted title"
        reply = self._queue.popleft() if self._queue else self.default_reply
        self.requests.append(body)
        reply = reply(body) if callable(reply) else reply
        if reply is HANG:
            self._closed.wait()
        return [reply] if isinstance(reply, ToolCall) else reply


def get_tool_names(body):
    return [tool.get("function", tool).get("name") for tool in body.get("tools") or []]


def extract_texts(body, *roles):
    """Return every text in the request `body` in order, tool results included. `roles` filters them."""

    def iter_texts(content):
        if isinstance(content, str):
            yield content
        for block in content if isinstance(content, list) else []:
            yield from iter_texts(block.get("text") or block.get("content"))
            yield from block.get("functionResponse", {}).get("response", {}).values()

    system = body.get("system") or body.get("instructions") or body.get("systemInstruction", {}).get("parts")
    messages = [{"role": "system", "content": system}]
    messages += body.get("messages") or body.get("input") or body.get("contents") or []
    return [
        text
        for message in messages
        if not roles or message.get("role") in roles
        for text in iter_texts(message.get("content") or message.get("output") or message.get("parts"))
    ]


def count_occurrences(body, text):
    """Count the texts in the request `body` that contain `text`."""
    return sum(text in message for message in extract_texts(body))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        raw_body = self.rfile.read(int(self.headers.get("content-length", 0)))
        stream_reply = _STREAM_FUNCTIONS.get(self.path.split("?")[0].replace(":", "/").rsplit("/", 1)[-1])
        if stream_reply is None:
            self.send_error(404)
            return
        body = json.loads(raw_body)
        model = self.server.model
        reply = model.select_reply(body, self.headers)
        with contextlib.suppress(ConnectionError):  # a cancelled turn closes the connection
            if isinstance(reply, HttpError):
                error = {"type": "invalid_request_error", "message": reply.message}
                self._send_response(
                    reply.status, "application/json", json.dumps({"type": "error", "error": error})
                )
            elif reply is not HANG:
                events = stream_reply(reply, body, model.input_tokens)
                self._send_response(200, "text/event-stream", "".join(map(_format_server_sent_event, events)))

    def log_message(self, *_):
        pass

    def _send_response(self, status, content_type, text):
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.end_headers()
        self.wfile.write(text.encode())


def _format_server_sent_event(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


def _stream_chat_completions(reply, _body, input_tokens):
    if isinstance(reply, str):
        delta, finish_reason = {"content": reply}, "stop"
    else:
        calls = [
            {"index": index, "id": call.id, "type": "function", "function": _serialize_function_call(call)}
            for index, call in enumerate(reply)
        ]
        delta, finish_reason = {"tool_calls": calls}, "tool_calls"
    yield {"choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]}
    yield {
        "choices": [{"index": 0, "delta": {}, "finish_reason": finish_reason}],
        "usage": {"prompt_tokens": input_tokens, "completion_tokens": 1, "total_tokens": input_tokens + 1},
    }
    yield "[DONE]"


def _stream_messages(reply, body, input_tokens):
    if isinstance(reply, str):
        blocks, stop_reason = (
            [({"type": "text", "text": ""}, {"type": "text_delta", "text": reply})],
            "end_turn",
        )
    else:
        blocks = [
            (
                {"type": "tool_use", "id": call.id, "name": call.name, "input": {}},
                {"type": "input_json_delta", "partial_json": json.dumps(call.args)},
            )
            for call in reply
        ]
        stop_reason = "tool_use"
    message = {
        "id": "msg_" + uuid.uuid4().hex,
        "type": "message",
        "role": "assistant",
        "model": body.get("model"),
        "content": [],
        "usage": {"input_tokens": input_tokens, "output_tokens": 0},
    }
    yield {"type": "message_start", "message": message}
    for index, (block, delta) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": {"output_tokens": 1}}
    yield {"type": "message_stop"}


def _stream_responses(reply, _body, input_tokens):
    if isinstance(reply, str):
        content = [{"type": "output_text", "text": reply}]
        items = [
            {"type": "message", "role": "assistant", "id": "msg_" + uuid.uuid4().hex, "content": content}
        ]
    else:
        items = [_build_response_item(call) for call in reply]
    response = {"id": "resp_" + uuid.uuid4().hex}
    yield {"type": "response.created", "response": response}
    for item in items:
        yield {"type": "response.output_item.done", "item": item}
    usage = {"input_tokens": input_tokens, "output_tokens": 1, "total_tokens": input_tokens + 1}
    yield {"type": "response.completed", "response": {**response, "usage": usage}}


def _stream_gemini_content(reply, _body, input_tokens):
    if isinstance(reply, str):
        parts = [{"text": reply}]
    else:
        parts = [{"functionCall": {"name": call.name, "args": call.args}} for call in reply]
    yield {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": input_tokens, "candidatesTokenCount": 1},
    }


def _build_response_item(call):
    if isinstance(call.args, str):
        return {"type": "custom_tool_call", "call_id": call.id, "name": call.name, "input": call.args}
    namespace = {"namespace": call.namespace} if call.namespace else {}
    return {"type": "function_call", "call_id": call.id, **_serialize_function_call(call), **namespace}


def _serialize_function_call(call):
    return {"name": call.name, "arguments": json.dumps(call.args)}


_STREAM_FUNCTIONS = {
    "completions": _stream_chat_completions,
    "messages": _stream_messages,
    "responses": _stream_responses,
    "streamGenerateContent": _stream_gemini_content,
}
