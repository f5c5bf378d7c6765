"""A data folder with millions of simulated turns, stored and settled.

The simulation is too slow for that many, so ClickHouse copies one sample of it, each time later and with other
ids, latencies and token counts. The sessions' ids are random, which is the hard case for finding a session's events.
Those copies are settled. A history that is a multiple of another copies the settled rows too, which is far quicker.
"""

import math
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path

from canaryloop.analysis.sessions.backlog import EVENT_BATCHES
from canaryloop.analysis.sessions.settling.settle import settle
from canaryloop.ingest.events.batch import check_events
from canaryloop.settings import Settings
from canaryloop.simulation.releases import HARMFUL
from canaryloop.simulation.traffic import Traffic
from canaryloop.store.events import insert_events
from canaryloop.store.opening import open_store

START = datetime(2026, 9, 1, tzinfo=UTC)
MONTH = timedelta(days=30)
_COPIES_A_MONTH = 20
# Ten million turns take two weeks.
_SAMPLE_SPAN = timedelta(minutes=100)
_SAMPLE_SESSIONS = 35_000
RELEASE = replace(
    HARMFUL,
    canary=replace(HARMFUL.control, name=HARMFUL.canary.name),
    sessions_per_hour=_SAMPLE_SESSIONS / (_SAMPLE_SPAN / timedelta(hours=1)),
)
"""A canary that is as good as control. One that has been rolled back would be cheaper to follow."""

# The simulation's own ids are short, and those of copies are hashes.
_SAMPLE = """
    CREATE TEMPORARY TABLE sample ENGINE = Memory AS
    SELECT * FROM events WHERE greatest(length(session_id), length(turn_id), length(user_id)) < 16
"""
_COPY = """
    INSERT INTO events
    SELECT * REPLACE (
        if(session_id = '', '', lower(hex(sipHash128(session_id, {copy:UInt32})))) AS session_id,
        if(user_id = '', '', lower(hex(sipHash64(user_id, {copy:UInt32})))) AS user_id,
        if(length(turn_id) < 4, turn_id, lower(hex(sipHash64(turn_id, {copy:UInt32})))) AS turn_id,
        time + toIntervalSecond({later:UInt32}) AS time,
        latency_ms + sipHash64(content, {copy:UInt32}) % 1000 / 10 AS latency_ms,
        toUInt32(output_tokens + {copy:UInt32} % 7) AS output_tokens,
        sipHash64(content, {copy:UInt32}) AS content
    )
    FROM sample
"""

_OTHER_SESSION = "if(session_id = '', '', lower(hex(sipHash128(session_id, {copy:UInt32})))) AS session_id"
_OTHER_UNIT = "sipHash64(unit, {copy:UInt32}) AS unit, day + {days:UInt32} AS day"
# By table, its time and the other columns that differ in a copy.
_MULTIPLIED = {
    "events": ("time", "sipHash64(content, {copy:UInt32}) AS content"),
    "links": ("time", "sipHash64(key, {copy:UInt32}) AS key"),
    "turns": ("time", f"{_OTHER_UNIT}, sipHash64(content, {{copy:UInt32}}) AS content"),
    "sessions": ("started", _OTHER_UNIT),
}


def fill_history(data_dir: Path, turns: int) -> None:
    """Add copies of the sample to the data folder, each after the last, until it has at least that many turns."""
    _fill(data_dir, turns, _SAMPLE_SPAN, None)


def fill_month(data_dir: Path, turns: int) -> None:
    """Do as `fill_history`, within the 30 days from START. More turns then mean busier days, and no more of them."""
    _fill(data_dir, turns, MONTH / _COPIES_A_MONTH, _COPIES_A_MONTH)


def _fill(data_dir: Path, turns: int, span: timedelta, period: int | None) -> None:
    """Copy a sample that lasts `span`. After `period` copies, if that is given, they begin again from START."""
    settings = Settings(data_dir=data_dir)
    with open_store(settings) as store, store.connection() as connection:
        if not connection.value("SELECT count() FROM events"):
            release = replace(RELEASE, sessions_per_hour=_SAMPLE_SESSIONS / (span / timedelta(hours=1)))
            traffic = Traffic(release, 0, START).until(START + span)
            while rows := check_events(islice(traffic, 100_000), START + span).rows:
                insert_events(store, rows)
        connection.execute(_SAMPLE)
        sampled = connection.value("SELECT count() FROM sample WHERE type = 'turn'")
        stored = connection.value("SELECT count() FROM events WHERE type = 'turn'")
        for copy in range(stored // sampled, math.ceil(turns / sampled)):
            later = (copy % period if period else copy) * span
            connection.execute(_COPY, copy=copy, later=int(later.total_seconds()))
            if copy % 4 == 0:
                settle(store, settings)
        settle(store, settings)


def multiply_history(data_dir: Path, times: int) -> None:
    """Repeat the whole history after its end, with other ids, until it is so many times as long."""
    with open_store(Settings(data_dir=data_dir)) as store, store.connection() as connection:
        days = (connection.value("SELECT max(time) FROM events") - START).days + 1
        for copy in range(1, times):
            for table, (time, others) in _MULTIPLIED.items():
                later = f"{time} + toIntervalDay({{days:UInt32}}) AS {time}"
                original = f"SELECT * FROM {table} WHERE {time} < {{end:DateTime64(6, 'UTC')}}"
                connection.execute(
                    f"INSERT INTO {table} SELECT * REPLACE ({_OTHER_SESSION}, {later}, {others}) FROM ({original})",
                    copy=copy,
                    days=copy * days,
                    end=START + timedelta(days),
                )
        EVENT_BATCHES.process(connection, EVENT_BATCHES.pending(connection), lambda batches: None)
