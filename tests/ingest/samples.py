import json
from datetime import UTC, datetime

from canaryloop.ingest.files.load import send_files
from canaryloop.ingest.files.mapping import FieldMap

NOW = datetime(2026, 9, 20, tzinfo=UTC)
TIME = "2026-09-14T08:00:00Z"


def turn(**fields):
    return {
        "type": "turn",
        "agent": "bi",
        "time": TIME,
        "version": "1.10",
        "session_id": "007",
        "turn_id": "1",
    } | fields


def event(type, **fields):
    return {"type": type, "agent": "bi", "time": TIME, "session_id": "007"} | fields


def json_lines(events):
    return "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in events).encode()


def rows_of(lines):
    return [json.loads(line) for line in lines.splitlines()]


def read(*paths, maps=(), sets=(), time_zone="UTC"):
    """The events that files give, and the messages about them."""
    events = []

    def send(body):
        events.extend(rows_of(body))
        return {"accepted": body.count(b"\n"), "rejected": []}

    summary = send_files(send, paths, FieldMap.parse(list(maps), list(sets), time_zone), NOW)
    assert summary.accepted == len(events)
    return events, summary.messages()


def write(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name
