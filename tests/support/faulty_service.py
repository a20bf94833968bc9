"""A socket server at the service's address that fails in a chosen way."""

import contextlib
import json
import socket
import socketserver
import threading
from pathlib import Path

import pytest

# The response to each request, with ID for its id, and whether the connection then should_close.
FAILURE_MODES = {
    "no response": (b"", False),
    "garbage": (b"\xff\xfeHTTP/1.1 400 Bad Request\n", False),
    "truncated response": (b'{"jsonrpc":"2.0","id":ID,"result":{"te', True),
    "unterminated line": (b"x" * 1000, False),
    "wrong types": (b'{"jsonrpc":"2.0","id":ID,"result":{"text":7,"guide":"","tools":[1]}}\n', False),
    "error response": (b'{"jsonrpc":"2.0","id":ID,"error":{"code":-32603,"message":"broken"}}\n', False),
}


@contextlib.contextmanager
def run_faulty_service(address, failure_mode):
    """Serve `FAILURE_MODES[failure_mode]` at `address`, and yield the list of received frames."""
    response, should_close = FAILURE_MODES[failure_mode]
    received, connections = [], []

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            connections.append(self.connection)
            with contextlib.suppress(OSError):
                for frame in map(json.loads, self.rfile):
                    received.append(frame)
                    if "id" in frame:
                        self.wfile.write(response.replace(b"ID", str(frame["id"]).encode()))
                        if should_close:
                            return

    path = Path(address)
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    path.unlink(missing_ok=True)
    if not hasattr(socketserver, "ThreadingUnixStreamServer"):
        pytest.skip("the faulty service listens on a Unix socket")
    with socketserver.ThreadingUnixStreamServer(address, Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield received
        finally:
            server.shutdown()
            path.unlink()
            for connection in connections:
                with contextlib.suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
