"""Reads two versions' settled sessions or turns, as a few numbers a row. No text leaves ClickHouse."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from canaryloop.analysis.report import Arm, Arms
from canaryloop.analysis.statistics.design import BUCKET_SECONDS, Flags, Floats, Indexes, Rows
from canaryloop.store.database import Connection

_TIME = {"sessions": "started", "turns": "time"}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_END_OF_TIME = datetime(2105, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Selection:
    agent: str
    control: str
    canary: str
    mature_before: datetime
    since: datetime | None = None
    until: datetime | None = None

    def span(self, table: str) -> str:
        """SQL for the agent's rows in the span, of any version. The condition on `day` spares the rest of history."""
        since, until = "fromUnixTimestamp64Micro({since:Int64})", "fromUnixTimestamp64Micro({until:Int64})"
        return f"""
            agent = {{agent:String}} AND day BETWEEN toDate({since}) AND toDate({until})
            AND {_TIME[table]} >= {since} AND {_TIME[table]} < {until}
        """

    def rows(self, table: str) -> str:
        """SQL for the FROM and WHERE of the two versions' rows in the span."""
        return f"FROM {table} FINAL WHERE {self.span(table)} AND version IN ({{control:String}}, {{canary:String}})"

    @property
    def parameters(self) -> dict[str, Any]:
        times = {"since": self.since or _EPOCH, "until": self.until or _END_OF_TIME, "mature": self.mature_before}
        return {"agent": self.agent, "control": self.control, "canary": self.canary} | {
            name: (min(time, _END_OF_TIME) - _EPOCH) // timedelta(microseconds=1) for name, time in times.items()
        }


class Sample:
    """Rows in the order of their users, then of time, with the value of some SQL expressions on each."""

    def __init__(self, table: pa.Table) -> None:
        self._whole = table
        mature = table["mature"].to_numpy()
        young = table["on_canary"].to_numpy()[~mature]
        self.immature = (int(np.sum(~young)), int(np.sum(young)))
        """How many rows of control and of the canary are too young to count. The rest of a sample leaves them out."""
        self._table = table.filter(table["mature"]) if young.size else table

    @cached_property
    def seconds(self) -> Indexes:
        seconds: Indexes = self._table["second"].to_numpy().astype(np.intp)
        return seconds

    @cached_property
    def rows(self) -> Rows:
        unit = self._table["unit"].to_numpy()
        user = np.cumsum(np.diff(unit, prepend=unit[:1]) != 0)
        return Rows(user, self.seconds // BUCKET_SECONDS, self._table["on_canary"].to_numpy())

    def known(self, expression: str) -> Flags:
        known: Flags = self._table[expression].is_valid().to_numpy()
        return known

    def values(self, expression: str) -> Floats:
        """NaN where the value is not known."""
        values: Floats = self._table[expression].cast(pa.float64()).to_numpy()
        return values

    def where(self, expression: str, value: int) -> "Sample":
        return Sample(self._whole.filter(pa.array(self._whole[expression].to_numpy() == value)))


Samples = dict[str, Sample]
"""By table."""


def read_sample(connection: Connection, selection: Selection, table: str, expressions: Iterable[str]) -> Sample:
    wanted = sorted(set(expressions))
    time = _TIME[table]
    mature = f"toUnixTimestamp64Micro({time}) <= {{mature:Int64}}" if table == "sessions" else "true"
    result = connection.table(
        f"""
        SELECT
            unit, toUInt32({time}) AS second, toBool(version = {{canary:String}}) AS on_canary,
            toBool({mature}) AS mature
            {"".join(f", {sql} AS value_{number}" for number, sql in enumerate(wanted))}
        {selection.rows(table)}
        -- A fixed order makes sums of floats the same to the last bit, however the events arrived.
        ORDER BY unit, second, cityHash64(session_id{", turn_id" if table == "turns" else ""})
        """,
        **selection.parameters,
    )
    return Sample(result.rename_columns([*result.column_names[:4], *wanted]))


def count_arms(samples: Samples) -> Arms:
    sessions, turns = samples["sessions"], samples["turns"]

    def count(canary: bool) -> Arm:
        priced = sessions.known("cost_usd")[sessions.rows.canary == canary]
        return Arm(
            users=sessions.rows.users[canary],
            sessions=priced.size,
            turns=int(np.sum(turns.rows.canary == canary)),
            immature_sessions=sessions.immature[canary],
            unknown_cost_share=float(np.mean(~priced)) if priced.size else None,
        )

    return Arms(control=count(False), canary=count(True))
