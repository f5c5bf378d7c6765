"""Exports a whole list of sessions. ClickHouse joins and sorts it through the disk, and hands it over in blocks."""

from collections.abc import Generator, Iterator
from datetime import datetime
from typing import Any

import pyarrow as pa

from canaryloop.analysis.sessions.models import SessionRow
from canaryloop.analysis.sessions.selection import ORDER, SMALL_SETS_PRUNE, Selection, first_questions
from canaryloop.analysis.sessions.session_filter import Outcome, SessionFilter
from canaryloop.analysis.sessions.traffic_filter import choose_traffic
from canaryloop.formats.exports import ExportFormat, write_table
from canaryloop.settings import Settings
from canaryloop.store.database import Connection, Store
from canaryloop.store.tombstones import key_sql

_TIME = pa.timestamp("us", "UTC")
_TYPES: dict[Any, pa.DataType] = {
    str: pa.string(),
    Outcome: pa.string(),
    list[str]: pa.list_(pa.string()),
    datetime: _TIME,
    bool: pa.bool_(),
    int: pa.int64(),
    float | None: pa.float64(),
}
_SCHEMA = pa.schema([(name, _TYPES[field.annotation]) for name, field in SessionRow.model_fields.items()])
_AS_READ = {"outcome": "result"} | {
    field.name: f"toUnixTimestamp64Micro({field.name})" for field in _SCHEMA if field.type == _TIME
}
_ROWS_AT_ONCE = 8192
# The ids of a longer list would take memory, and spare the reading of hardly any events.
_MOST_IDS = 1_000_000


def export_sessions(
    store: Store, settings: Settings, agent: str, chosen: SessionFilter, kind: ExportFormat
) -> Generator[bytes, None, None]:
    """Yield a file of all the sessions that `list_sessions` would give page by page, in the same order."""
    with store.connection() as connection:
        selection = Selection(agent, chosen, choose_traffic(connection, settings, agent, chosen.where))
        yield from write_table(_SCHEMA, _batches(connection, selection), kind)


def _batches(connection: Connection, selection: Selection) -> Iterator[pa.RecordBatch]:
    if not (days := selection.days(connection)):
        return
    ids = f"(SELECT session_id FROM ({selection.rows}))"
    is_long = connection.value(f"SELECT count() > {_MOST_IDS} FROM {ids}", **selection.parameters, **days.parameters)
    sql = f"""
        SELECT {", ".join(_AS_READ.get(name, name) for name in _SCHEMA.names)}
        FROM ({selection.rows}) AS listed
        JOIN ({first_questions("true" if is_long else f"session_id IN {ids}")}) AS questions USING session_id
        WHERE {key_sql("session", "{agent:String}", "session_id")} NOT IN (SELECT key FROM tombstones)
        {ORDER}
        SETTINGS join_algorithm = 'full_sorting_merge', max_block_size = {_ROWS_AT_ONCE}, {SMALL_SETS_PRUNE}
    """
    for block in connection.stream(sql, **selection.parameters, **days.parameters):
        columns = [pa.array(list(values), field.type) for values, field in zip(block, _SCHEMA, strict=True)]
        yield pa.RecordBatch.from_arrays(columns, schema=_SCHEMA)
