"""What format 13 stored gets its right cost with no step by the user."""

import tarfile

import msgspec
import pytest

from canaryloop.settings import Settings
from canaryloop.store.events import insert_rows
from canaryloop.store.migrate import migrate
from canaryloop.store.opening import connect_embedded
from tests import backends
from tests.analysis.given import add, at, turn
from tests.released.stored import HERE
from tests.released.test_upgrade import MARK_ALL
from tests.support import rows
from tests.traces.assembling import work

pytestmark = pytest.mark.skipif(bool(backends.SERVER), reason="It opens a data folder")

TRACE = "f" * 32
TOKENS = {"input_tokens": 1_000_000, "output_tokens": 100_000}
EVENTS = [
    turn("old-bedrock", model="us.amazon.nova-pro-v1:0", **TOKENS),
    turn("old-local", model="deepseek-r1:7b", **TOKENS),
    turn("old-stream", model="gpt-4.1", input_tokens=0, output_tokens=0),
    # That release stored the tokens of both calls below under the model that it had no price for.
    turn("old-trace", TRACE, revision=3000, model="text-embedding-3-small", **TOKENS | {"input_tokens": 2_000_000}),
]
SPANS = [
    {"span_id": "1", "kind": "agent", "agent": "bi", "version": "v1", "session_id": "old-trace"},
    {"span_id": "2", "parent_id": "1", "kind": "model", "model": "gpt-4.1", **TOKENS},
    {"span_id": "3", "parent_id": "1", "kind": "embedding", "model": "text-embedding-3-small", "input_tokens": 10**6},
]
ITS_FATE = f"""
    INSERT INTO traces (trace_id, agent, session_id, version, fate, has_root, revision, digest)
    VALUES ('{TRACE}', 'bi', 'old-trace', 'v1', 'turn', true, 3000, 1)
"""
COUNT = "SELECT uniqExact(content) FROM events WHERE startsWith(session_id, 'old-')"


def test_history_is_priced_again_and_a_replay_folds_into_it(tmp_path):
    with tarfile.open(HERE / "format-13" / "data.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    with connect_embedded(Settings(data_dir=tmp_path / "data")) as store:
        common = {"trace_id": TRACE} | dict.fromkeys(("start_us", "end_us"), int(at(0).timestamp() * 10**6))
        spans = b"".join(msgspec.json.encode(common | span) + b"\n" for span in SPANS)
        add(store, EVENTS)
        insert_rows(store, spans)
        with store.connection() as connection:
            connection.execute(ITS_FATE)
            connection.execute(MARK_ALL)
            connection.execute(MARK_ALL.replace("settled_batches", "assembled_batches").replace("events", "spans"))
            migrate(connection)
        add(store, EVENTS)
        assert rows(store, COUNT) == [(len(EVENTS),)]
        work(store)
        costs = rows(store, "SELECT session_id, cost_usd FROM sessions FINAL WHERE startsWith(session_id, 'old-')")
        expected = {"old-bedrock": 0.8 + 0.32, "old-local": None, "old-stream": None, "old-trace": 2 + 0.8 + 0.02}
        assert dict(costs) == pytest.approx(expected)
        insert_rows(store, spans)
        assert rows(store, f"SELECT uniqExact(content) FROM spans WHERE trace_id = '{TRACE}'") == [(len(SPANS),)]
