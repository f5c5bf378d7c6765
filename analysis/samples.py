"""Reads two versions' settled sessions or turns, as a few numbers a row. No text leaves ClickHouse."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pyarrow as pa

from canaryloop.analysis.metrics import Metric
from canaryloop.analysis.statistics.design import BUCKET_SECONDS, Flags, Floats, Rows
from canaryloop.store.database import Connection

_TIME = {"sessions": "started", "turns": "time"}


@dataclass(frozen=True)
class Selection:
    agent: str
    control: str
    canary: str
    mature_before: datetime


@dataclass(frozen=True)
class Sample:
    """The rows that count, and the value of each SQL expression on them."""

    rows: Rows
    columns: dict[str, pa.ChunkedArray]  # type: ignore[type-arg]
    immature: tuple[int, int]
    """How many rows of control and of the canary are too young to count."""

    def known(self, expression: str) -> Flags:
        known: Flags = self.columns[expression].is_valid().to_numpy()
        return known

    def values(self, expression: str) -> Floats:
        """NaN where the value is not known."""
        values: Floats = self.columns[expression].cast(pa.float64()).to_numpy()
        return values


def read_sample(connection: Connection, selection: Selection, table: str, metrics: Sequence[Metric]) -> Sample:
    expressions = sorted(
        {sql for metric in metrics if metric.table == table for sql in (metric.value, metric.per) if sql}
    )
    time = _TIME[table]
    mature = f"toUnixTimestamp64Micro({time}) <= {{mature_before:Int64}}" if table == "sessions" else "true"
    result = connection.table(
        f"""
        SELECT
            unit, intDiv(toUInt32({time}), {BUCKET_SECONDS}) AS bucket,
            toBool(version = {{canary:String}}) AS on_canary, toBool({mature}) AS mature
            {"".join(f", {sql} AS value_{number}" for number, sql in enumerate(expressions))}
        FROM {table} FINAL
        WHERE agent = {{agent:String}} AND version IN ({{control:String}}, {{canary:String}})
        -- A fixed order makes sums of floats the same to the last bit, however the events arrived.
        ORDER BY unit, cityHash64(session_id{", turn_id" if table == "turns" else ""})
        """,
        agent=selection.agent,
        control=selection.control,
        canary=selection.canary,
        mature_before=round(selection.mature_before.timestamp() * 1e6),
    )
    young = result["on_canary"].to_numpy()[~result["mature"].to_numpy()]
    if young.size:
        result = result.filter(result["mature"])
    unit = result["unit"].to_numpy()
    rows = Rows(
        user=np.cumsum(np.diff(unit, prepend=unit[:1]) != 0),
        bucket=result["bucket"].to_numpy().astype(np.intp),
        canary=result["on_canary"].to_numpy(),
    )
    columns = {sql: result[f"value_{number}"] for number, sql in enumerate(expressions)}
    return Sample(rows, columns, (int(np.sum(~young)), int(np.sum(young))))
