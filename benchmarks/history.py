"""A data folder with millions of simulated turns, stored and settled.

The simulation is too slow for that many, so ClickHouse copies one sample of it, each time later and with other
ids, latencies and token counts. The sessions' ids are random, which is the hard case for finding a session's events.
"""

import shutil
import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path

from canaryloop.analysis.sessions.settling.settle import settle
from canaryloop.ingest.events.batch import check_events
from canaryloop.settings import Settings
from canaryloop.simulation.releases import HARMFUL
from canaryloop.simulation.traffic import Traffic
from canaryloop.store.events import insert_events
from canaryloop.store.opening import open_store

START = datetime(2026, 9, 1, tzinfo=UTC)
# Ten million turns take two weeks.
_SAMPLE_SPAN = timedelta(minutes=100)
_SAMPLE_SESSIONS = 35_000
_COPY = """
    INSERT INTO events
    SELECT * REPLACE (
        if(session_id = '', '', lower(hex(sipHash128(session_id, {copy:UInt32})))) AS session_id,
        if(user_id = '', '', lower(hex(sipHash64(user_id, {copy:UInt32})))) AS user_id,
        if(length(turn_id) < 4, turn_id, lower(hex(sipHash64(turn_id, {copy:UInt32})))) AS turn_id,
        time + toIntervalSecond({copy:UInt32} * {span:UInt32}) AS time,
        latency_ms + sipHash64(content, {copy:UInt32}) % 1000 / 10 AS latency_ms,
        toUInt32(output_tokens + {copy:UInt32} % 7) AS output_tokens,
        sipHash64(content, {copy:UInt32}) AS content
    )
    FROM sample
"""


def stored_history(folder: Path, turns: int) -> Path:
    """The data folder, with at least that many turns. One that is there already is used again."""
    data_dir = folder / f"turns-{turns}"
    if not data_dir.exists():
        print(f"Filling {data_dir}", file=sys.stderr)
        unfinished = data_dir.with_suffix(".part")
        shutil.rmtree(unfinished, ignore_errors=True)
        _fill(Settings(data_dir=unfinished), turns)
        unfinished.replace(data_dir)
    return data_dir


def _fill(settings: Settings, turns: int) -> None:
    release = replace(HARMFUL, sessions_per_hour=_SAMPLE_SESSIONS / (_SAMPLE_SPAN / timedelta(hours=1)))
    traffic = Traffic(release, 0, START).until(START + _SAMPLE_SPAN)
    with open_store(settings) as store:
        while rows := check_events(islice(traffic, 100_000), START + _SAMPLE_SPAN).rows:
            insert_events(store, rows)
        with store.connection() as connection:
            connection.execute("CREATE TEMPORARY TABLE sample ENGINE = Memory AS SELECT * FROM events")
            sampled = connection.value("SELECT count() FROM sample WHERE type = 'turn'")
            for copy in range(1, -(-turns // sampled)):
                connection.execute(_COPY, copy=copy, span=_SAMPLE_SPAN.seconds)
                if copy % 4 == 0:
                    settle(store, settings)
        settle(store, settings)
