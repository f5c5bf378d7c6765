import pytest

from canaryloop.clock import utc_now
from canaryloop.ingest.files import load
from canaryloop.ingest.files.mapping import FieldMap
from tests.support import ROOT, empty


@pytest.fixture
def files(tmp_path):
    events, table = tmp_path / "events.jsonl", tmp_path / "table.csv"
    lines = (ROOT / "examples" / "simulated-events.jsonl").read_bytes().splitlines(keepends=True)
    events.write_bytes(b"".join([*lines[:500], b'{"type": "trun"}\n', *lines[500:]]))
    table.write_text(
        "type;agent;version;session_id;turn_id;time;cost_usd\n"
        "turn;bi;1.10;007;1;2026-09-14T08:00:00Z;0,25\n"
        "turn;bi;1.10\n"
    )
    return [events, table]


def test_other_processes_store_and_refuse_just_what_this_one_does(store, files, monkeypatch):
    def stored():
        empty(store)
        summary = load.load_files(store, files, FieldMap(), utc_now())
        with store.connection() as connection:
            return summary, connection.rows("SELECT content FROM events ORDER BY content")

    monkeypatch.setattr(load, "_CHECK_BYTES", 5000)
    here = stored()
    monkeypatch.setattr(load, "WORKERS_FROM_BYTES", 0)
    monkeypatch.setattr(load, "check_here", None)
    assert stored() == here
    assert [message.split(": ")[0].rpartition("/")[2] for message in here[0].messages()] == [
        "events.jsonl:501",
        "table.csv:3",
    ]
