"""Reads rows of `spans` back, and finds the traces that a row under another key belongs to."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from canaryloop.ingest.traces.rows import Call, Span
from canaryloop.store.database import Connection
from canaryloop.store.events import OBSERVATION_KEY, RESPONSE_KEY

AMONG = "trace_id IN {ids:Array(String)}"

_IDS_AT_ONCE = 3000
# Ids travel as a query parameter, which a server limits to 128 KiB.
_BYTES_AT_ONCE = 110_000
_OWNERS = f"""
    SELECT DISTINCT trace_id FROM spans
    WHERE {{column:Identifier}} IN {{ids:Array(String)}} AND kind != 'evaluation'
        AND NOT startsWith(trace_id, '{OBSERVATION_KEY}')
"""


@dataclass
class Stored:
    """The rows under one trace id, by content hash, and when the latest arrived. Those in `kept` do not expire."""

    rows: dict[int, Span] = field(default_factory=dict)
    kept: set[int] = field(default_factory=set)
    arrived: int = 0


def in_parts(ids: Iterable[str]) -> Iterator[list[str]]:
    """Split ids into lists that each fit one query."""
    part: list[str] = []
    size = 0
    for each in ids:
        if len(part) == _IDS_AT_ONCE or size > _BYTES_AT_ONCE:
            yield part
            part, size = [], 0
        part.append(each)
        size += len(each.encode()) + 4
    if part:
        yield part


def read_stored(connection: Connection, ids: list[str]) -> dict[str, Stored]:
    stored: dict[str, Stored] = defaultdict(Stored)
    for some in in_parts(ids):
        columns = ", ".join(Span.__struct_fields__)
        table = connection.table(
            f"SELECT {columns}, content, kept, toUnixTimestamp64Micro(received) AS at FROM spans WHERE {AMONG}",
            ids=some,
        )
        values: dict[str, list[Any]] = {name: table[name].to_pylist() for name in table.column_names}
        values["attributes"] = [dict(pairs) for pairs in values["attributes"]]
        values["calls"] = msgspec.convert(values["calls"], list[list[Call]])
        spans = map(Span, *(values[name] for name in Span.__struct_fields__))
        for span, content, kept, at in zip(spans, values["content"], values["kept"], values["at"], strict=True):
            own = stored[span.trace_id]
            own.rows[content] = span
            if kept:
                own.kept.add(content)
            else:
                own.arrived = max(own.arrived, at)
    return stored


def rows_under(connection: Connection, prefix: str, ids: Iterable[str]) -> dict[str, list[Span]]:
    """Return, by id, the rows kept under the prefix and that id. Most stores have none, which is cheap to see."""
    any_such = "SELECT 1 FROM spans WHERE startsWith(trace_id, {prefix:String}) LIMIT 1"
    keys = sorted({prefix + each for each in ids})
    if not keys or not connection.rows(any_such, prefix=prefix):
        return {}
    return {key.removeprefix(prefix): list(own.rows.values()) for key, own in read_stored(connection, keys).items()}


def under(prefix: str, keys: Iterable[str]) -> list[str]:
    return sorted({key.removeprefix(prefix) for key in keys if key.startswith(prefix)})


def traces_behind(connection: Connection, keys: list[str]) -> set[str]:
    """Return the traces that have the responses and the spans that these keys name."""
    return {
        trace_id
        for prefix, column in ((RESPONSE_KEY, "response_id"), (OBSERVATION_KEY, "span_id"))
        for some in in_parts(under(prefix, keys))
        for (trace_id,) in connection.rows(_OWNERS, column=column, ids=some)
    }
