"""Cases and runs for these tests."""

import asyncio
import json
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from canaryloop.regression.checks.checker import open_checker
from canaryloop.regression.runs.replies import Reply
from canaryloop.review.cases.models import make_case
from canaryloop.settings import Settings

SCRIPTED = "tests.regression.running.scripted"


def case(case_id="one", **fields):
    return {"case_id": case_id, "question": case_id, "expected": {"type": "exact", "answer": "42"}} | fields


def case_file(folder, *cases):
    (folder / "cases.jsonl").write_text("".join(json.dumps(each) + "\n" for each in cases))
    return folder / "cases.jsonl"


def check_all(record, replies, **settings):
    """For each reply, its checks by name."""

    async def work():
        tested = make_case(record)
        async with open_checker(Settings(**settings), [tested]) as checker:
            found = [await checker.check(tested, tested.question, Reply(**{"answer": "42"} | r), 50) for r in replies]
        return [{check.name: check for check in checks} for checks, _ in found]

    return asyncio.run(work())


def checked(record, reply, **settings):
    return check_all(record, [reply], **settings)[0]


@contextmanager
def serving(respond, host="127.0.0.1"):
    """`respond(request, headers)` gives a status, a body and any headers, or None to drop the connection."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            if response := respond(json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.headers):
                status, body, *headers = response
                body = body if isinstance(body, bytes) else json.dumps(body).encode()
                self.send_response(status)
                for header in headers:
                    self.send_header(*header)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                with suppress(ConnectionError):
                    self.wfile.write(body)

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 256

    with Server((host, 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://{host}:{server.server_port}"
        finally:
            server.shutdown()
