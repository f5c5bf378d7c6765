"""Keeps assembly's memory bounded: traces are read a few megabytes at a time, and one past the limits is refused."""

from collections.abc import Iterable, Iterator

from canaryloop.analysis.sessions.settling.workspace import TEXT_BYTES_AT_ONCE
from canaryloop.store.copying import copying
from canaryloop.store.database import Connection, Store
from canaryloop.streams.assembly.stored_spans import AMONG, in_parts

MOST_SPANS = 50_000
MOST_MEBIBYTES = 200

# A row's other fields take about this much as Python objects.
_ROW_BYTES = 1000
_SIZES = f"""
    SELECT trace_id, count(), sum(size)
    FROM (
        SELECT DISTINCT
            trace_id, content, byteSize(question, answer, calls, sql, evidence, error, text, attributes) AS size
        FROM spans
        WHERE {AMONG}
    )
    GROUP BY trace_id
    ORDER BY trace_id
"""
# Erasure finds a trace by these rows, so there is one for each agent with each session and user that the spans name.
# A turn that the trace made before it grew so large keeps its row, and stays as it is.
_REFUSE = f"""
    INSERT INTO traces (trace_id, agent, session_id, user_id, time, fate, has_root, reason, ended, arrived, assembled)
    WITH (
        SELECT (groupUniqArray(coalesce(nullIf(only_for, ''), agent)), groupUniqArray(toString(service)), max(end_us))
        FROM spans WHERE {AMONG}
    ) AS whole, arrayFilter(name -> name != '', whole.1) AS agents
    SELECT *, 'refused', true, {{reason:String}}, fromUnixTimestamp64Micro(whole.3), now64(6), now64(6)
    FROM (
        SELECT trace_id, arrayJoin(if(empty(agents), whole.2, agents)) AS owner, session, user_id, time
        FROM (
            SELECT
                trace_id, if(session_id = '', trace_id || ' ' || hex(cityHash64(user_id)), session_id) AS session,
                user_id, fromUnixTimestamp64Micro(min(start_us), 'UTC') AS time
            FROM spans WHERE {AMONG}
            GROUP BY ALL
        )
        UNION ALL
        SELECT trace_id, agent, session_id, user_id, time FROM traces FINAL WHERE {AMONG} AND fate = 'waiting'
    )
    WHERE (owner, session) NOT IN (SELECT agent, session_id FROM traces FINAL WHERE {AMONG} AND fate = 'turn')
"""


def in_readable_parts(store: Store, connection: Connection, ids: Iterable[str]) -> Iterator[list[str]]:
    """Split trace ids into lists whose rows can be held in memory together, and record the others as refused."""
    for some in in_parts(ids):
        part: list[str] = []
        held = 0
        for trace_id, rows, size in connection.rows(_SIZES, ids=some):
            if rows > MOST_SPANS or size > MOST_MEBIBYTES * 2**20:
                reason = f"It is over the limit of {MOST_SPANS:,} spans or {MOST_MEBIBYTES} MiB for one trace."
                with copying(store):
                    connection.execute(_REFUSE, ids=[trace_id], reason=reason)
                continue
            size += rows * _ROW_BYTES
            if part and held + size > TEXT_BYTES_AT_ONCE:
                yield part
                part, held = [], 0
            part.append(trace_id)
            held += size
        if part:
            yield part
