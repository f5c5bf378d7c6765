"""A scripted OpenAI-compatible server on loopback. It stands in for a model, and judges nothing itself.

with judge_server(lambda material: grades(5 if "42" in material["answer"] else 1)) as server:
    settings = Settings(**server.settings(tmp_path))
"""

import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4


@dataclass
class Raw:
    """A reply as it goes on the wire. `hang` sends nothing, and `trickle` a body that never ends."""

    status: int = 200
    body: str = ""
    headers: dict = field(default_factory=dict)
    hang: bool = False
    trickle: bool = False


def grades(score, reason="Scripted.", **more):
    """A reply under the default rubric."""
    return {"reason": reason, "relevance": score, "accuracy": score, "completeness": score, **more}


def refusal(message, status=400):
    return Raw(status, json.dumps({"error": {"message": message, "type": "invalid_request_error"}}))


def completion(content, finish_reason="stop"):
    choice = {"index": 0, "message": {"role": "assistant", "content": content}, "finish_reason": finish_reason}
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
    return Raw(body=json.dumps({"id": "1", "object": "chat.completion", "choices": [choice], "usage": usage}))


class JudgeServer(ThreadingHTTPServer):
    """Replies come from `script` while it has any, and then from `respond(material)`.

    Each is a Raw, the model's text, or a dict for its JSON. `refuses` has the reply to a request with that parameter.
    """

    request_queue_size = 128

    def __init__(self, respond):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond, self.script, self.refuses = respond, [], {}
        self.requests, self.headers = [], []
        self.closing = threading.Event()
        # A process remembers what a URL's model refuses, and a later test may get the same port.
        self.prefix = f"/{uuid4().hex}/v1"
        self.url = f"http://127.0.0.1:{self.server_port}{self.prefix}"

    @property
    def materials(self):
        return [_material(request) for request in self.requests]

    def settings(self, folder, **more):
        """For Settings, run_command or running_service."""
        files = {"judge_cache_dir": folder / "judge-cache", "judge_calibration_file": folder / "calibration.json"}
        return {"judge_url": self.url, "judge_model": "scripted", "judge_retries": 0, **files, **more}


def _material(request):
    return json.loads(request["messages"][-1]["content"])


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.requests.append(request)
        server.headers.append(self.headers)
        if self.path != f"{server.prefix}/chat/completions":
            reply = Raw(404)
        elif refusals := [reply for name, reply in server.refuses.items() if name in request]:
            reply = refusals[0]
        else:
            reply = server.script.pop(0) if server.script else server.respond(_material(request))
        if not isinstance(reply, Raw):
            reply = completion(reply if isinstance(reply, str) else json.dumps(reply, ensure_ascii=False))
        if reply.hang:
            server.closing.wait()
            return
        with suppress(ConnectionError):
            self.send_response(reply.status)
            for name, value in ({"Content-Type": "application/json"} | reply.headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.body.encode())
            while reply.trickle and not server.closing.wait(0.02):
                self.wfile.write(b" ")

    def log_message(self, *_):
        pass


@contextmanager
def judge_server(respond=lambda material: grades(5)):
    with JudgeServer(respond) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
            thread.join()
