"""Stand-ins for the service that misbehave on demand. The real one is in tests/adoption."""

import json
import socket
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


class Receiver(ThreadingHTTPServer):
    """`answer(request)` may give (status, headers, body). If it gives None, the events are stored."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.events = [], []
        self.answer = lambda request: None


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        events = [json.loads(line, parse_constant=_not_json) for line in body.split(b"\n")]
        request = SimpleNamespace(path=self.path, headers=self.headers, body=body, events=events, at=time.monotonic())
        self.server.requests.append(request)
        if not (answer := self.server.answer(request)):
            self.server.events += events
            answer = 200, {}, {"accepted": len(events), "rejected": [], "notes": []}
        status, headers, reply = answer
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


def _not_json(word):
    raise ValueError(word)


@contextmanager
def serving(server):
    with server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def dead_service(*, accepts):
    """The URL of a loopback port that is held throughout. It refuses connections, or takes them and never answers."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        if accepts:
            held.listen(128)
        yield f"http://127.0.0.1:{held.getsockname()[1]}"
