"""Small events for the tests of the service."""

import json
import socket
import time
from contextlib import contextmanager


def turn(number, agent="bi", **fields):
    """Even numbers are on version a, odd ones on b. Each is a session of its own."""
    return {
        "type": "turn",
        "agent": agent,
        "version": "ab"[number % 2],
        "session_id": f"s{number}",
        "turn_id": "1",
        "time": 1_700_000_000 + number % 3600,
        "latency_ms": 100 + number % 900,
        "cost_usd": (1 + number % 7) / 64,
    } | fields


def outcome(number, agent="bi"):
    event = {"type": "outcome", "agent": agent, "session_id": f"s{number}", "time": 1_700_004_000}
    return event | {"completed": number % 3 > 0}


def lines(events):
    return "".join(json.dumps(event, ensure_ascii=False) + "\n" for event in events).encode()


def report_of(service, agent="bi", **options):
    reply = service.client.get("/v1/compare", params={"agent": agent, "control": "a", "canary": "b"} | options)
    assert reply.status_code == 200, reply.text
    return reply.json()


def turns_in(report):
    return sum(arm["turns"] for arm in report["arms"].values())


@contextmanager
def unfinished_post(service, body):
    """Send all of a request but its last byte. Gives a function that sends that too, and returns the reply."""
    address = service.client.base_url
    with socket.create_connection((address.host, address.port), timeout=30) as connection:
        head = f"POST /v1/events HTTP/1.1\r\nHost: {address.host}\r\nContent-Length: {len(body)}\r\nConnection: close"
        connection.sendall(head.encode() + b"\r\n\r\n" + body[:-1])

        def finish():
            connection.sendall(body[-1:])
            with connection.makefile("rb") as reply:
                return reply.read()

        yield finish


def reply_to_overload(service, buffer_bytes, send):
    """The first reply to `send` that is no success, while an upload fills the buffer.

    Either request may be first to the buffer, so this takes tries.
    """
    deadline = time.monotonic() + 20
    while True:
        with unfinished_post(service, lines([turn(0)]).ljust(buffer_bytes - 100)) as finish:
            service.client.get("/readyz")
            reply = send()
            finish()
        if not reply.is_success:
            return reply
        assert time.monotonic() < deadline, "The buffer was never full"
