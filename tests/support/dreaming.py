"""An in-process service on a simulated clock, with scripted relays."""

import heapq
import itertools
import json
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from moonkeep.api.client import extract_result
from moonkeep.common.paths import Paths
from moonkeep.server.methods import build_method_table
from moonkeep.server.rpc import RpcConnection
from moonkeep.service.app import Service

# 20:00 in Shanghai, so the default suppression windows are twelve hours away.
START_TIME = datetime(2027, 3, 1, 12, tzinfo=UTC)


class SimulatedHost:
    """Hosts the service as its `Scheduler`. Like real timers, its timers do not advance during a suspend."""

    def __init__(self, root):
        self.now, self.workspace_directory = START_TIME, root / "work"
        self.workspace_directory.mkdir()
        self._paths = Paths.from_home(root / "moonkeep")
        self._paths.create_directories()
        self._uptime, self._sequence, self._timer_added = 0.0, itertools.count(), threading.Condition()
        self._start_service()

    def schedule_callback(self, seconds, callback):
        with self._timer_added:
            heapq.heappush(self._timers, (self._uptime + seconds, next(self._sequence), callback))
            self._timer_added.notify()

    def advance_time(self, **duration):
        end_uptime = self._uptime + timedelta(**duration).total_seconds()
        while self._timers and self._timers[0][0] <= end_uptime:
            self._set_uptime(self._timers[0][0])
            self.run_until(lambda: True)
        self._set_uptime(end_uptime)

    def simulate_suspend(self, **duration):
        self.now += timedelta(**duration)

    def run_until(self, condition):
        """Run due timers until `condition` holds, without advancing the clock. Waits for worker threads."""
        while self._has_due_timer() or not condition():
            with self._timer_added:
                assert self._timer_added.wait_for(self._has_due_timer, 30)
                callback = heapq.heappop(self._timers)[2]
            callback()

    @contextmanager
    def stop_temporarily(self):
        self.service.close()
        try:
            yield
        finally:
            self._start_service()

    def restart_service(self):
        with self.stop_temporarily():
            pass

    def call(self, method, /, **params):
        return self._client.call(method, **params)

    def set_dream_settings(self, **values):
        for key, value in values.items():
            self.call("settings.set", key=f"dream.{key}", value=value)

    def add_memory(self, content, **fields):
        return self.call("memory.add", memories=[{"content": content, **fields}])["ids"][0]

    def list_runs(self):
        """Return the dream runs, oldest first."""
        return self.call("dream.runs", limit=100)["items"][::-1]

    def list_inbox(self):
        return self.call("inbox.list")["items"]

    def _start_service(self):
        self._timers = []
        self.service = Service(self._paths, self, socket_address="unused", clock=self._read_clock)
        self._client = InProcessClient(self)

    def _read_clock(self):
        self.now += timedelta(microseconds=1)
        return self.now

    def _has_due_timer(self):
        return bool(self._timers) and self._timers[0][0] <= self._uptime

    def _set_uptime(self, uptime):
        self.now += timedelta(seconds=uptime - self._uptime)
        self._uptime = uptime


class InProcessClient:
    """One RPC connection. `server_messages` holds the requests and notifications from the service."""

    def __init__(self, host):
        self.server_messages, self.responses, self._host = [], [], host
        self.connection = RpcConnection(build_method_table(host.service), host, self._receive_line)

    def call(self, method, /, **params):
        self.send_frame(id=1, method=method, params=params)
        self._host.run_until(lambda: self.responses)
        return extract_result(self.responses.pop())

    def send_frame(self, **frame):
        self.connection.receive_line(json.dumps(frame).encode())

    def _receive_line(self, chunks, is_response):
        (self.responses if is_response else self.server_messages).append(json.loads(b"".join(chunks)))


class ScriptedRelay(InProcessClient):
    """A DSH process in the web profile."""

    def __init__(self, host, **state):
        super().__init__(host)
        self.report_state(**state)

    def report_state(self, **state):
        self.call("relay.state", **{"interactive": True, "idle": [], "busy": [], "archived": [], **state})

    def build_session(self, conversation):
        return {"id": conversation, "cwd": str(self._host.workspace_directory), "agent": "dsh"}

    def run_user_turn(self, conversation="a", prompt_count=2, save_contents=(), tools=()):
        """Send prompts, save `save_contents`, and report a turn that called `tools`. Return the saved ids."""
        for _ in range(prompt_count):
            self.call("session.prompt", session=self.build_session(conversation), text="Carry on")
        replies = [self.call_tool("memory_save", conversation, content=content) for content in save_contents]
        self.call("relay.turn_ended", session=self.build_session(conversation), completed=True, tools=tools)
        return [reply.split("[")[1].split("]")[0] for reply in replies]

    def call_tool(self, tool, conversation="a", **arguments):
        return self.call(
            "tool.call", name=tool, arguments=arguments, session=self.build_session(conversation)
        )["text"]

    def list_requests(self, method):
        return [frame for frame in self.server_messages if frame["method"] == method]

    def begin_turn(self, conversation="a"):
        task = self.call("relay.next_task", conversation=conversation)
        for offer in self.list_requests("task.offer"):
            self.send_frame(id=offer["id"], result=None)
        return task and task["text"]

    def end_turn(self, conversation="a", outcome="completed", **details):
        self.call("relay.task_ended", conversation=conversation, outcome=outcome, **details)

    def run_remaining_turns(self, conversation="a"):
        """Complete the remaining task turns without tool calls, and return their prompts."""
        prompts = []
        while text := self.begin_turn(conversation):
            prompts.append(text)
            self.end_turn(conversation)
        return prompts
