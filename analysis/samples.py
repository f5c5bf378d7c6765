"""Reads two versions' settled sessions or turns, as a few numbers a row. No text leaves ClickHouse."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from canaryloop.analysis.report import Arm, Arms
from canaryloop.analysis.statistics.rows import BUCKET_SECONDS, Flags, Floats, Indexes, Rows, Values
from canaryloop.analysis.statistics.trial import Trial
from canaryloop.clock import EPOCH, microseconds_of
from canaryloop.store.database import Connection

TIME_COLUMNS = {"sessions": "started", "turns": "time"}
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
            AND {TIME_COLUMNS[table]} >= {since} AND {TIME_COLUMNS[table]} < {until}
        """

    def rows(self, table: str) -> str:
        """SQL for the FROM and WHERE of the two versions' rows in the span."""
        return f"FROM {table} FINAL WHERE {self.span(table)} AND version IN ({{control:String}}, {{canary:String}})"

    @property
    def parameters(self) -> dict[str, Any]:
        times = {"since": self.since or EPOCH, "until": self.until or _END_OF_TIME, "mature": self.mature_before}
        return {"agent": self.agent, "control": self.control, "canary": self.canary} | {
            name: microseconds_of(min(time, _END_OF_TIME)) for name, time in times.items()
        }


class Sample:
    """Rows in the order of their users, then of time, with the value of some SQL expressions on each."""

    def __init__(self, table: pa.Table) -> None:
        self._whole = table = table.combine_chunks()
        mature = table["mature"].to_numpy()
        young = table["on_canary"].to_numpy()[~mature]
        self.immature = (int(np.sum(~young)), int(np.sum(young)))
        """How many rows of control and of the canary are too young to count. The rest of a sample leaves them out."""
        self._table = table.filter(table["mature"]) if young.size else table
        self._trials: dict[tuple[str | None, bool], Trial] = {}

    @cached_property
    def seconds(self) -> Indexes:
        seconds: Indexes = self._table["second"].to_numpy().astype(np.intp)
        return seconds

    @cached_property
    def rows(self) -> Rows:
        user = _numbered(self._table["unit"].to_numpy())
        return Rows(user, self.seconds // BUCKET_SECONDS, self._table["on_canary"].to_numpy())

    def known(self, expression: str) -> Flags:
        known: Flags = self._table[expression].is_valid().to_numpy()
        return known

    def values(self, expression: str) -> Floats:
        """NaN where the value is not known."""
        values: Floats = self._table[expression].cast(pa.float64()).to_numpy()
        return values

    def known_values(self, expression: str) -> Values:
        """Those that are known. Flags stay flags."""
        column = self._table[expression].drop_null()
        values: Values = (column if column.type == pa.bool_() else column.cast(pa.float64())).to_numpy()
        return values

    def trial(self, expression: str | None = None, *, ignore_time: bool) -> Trial:
        """Of the rows on which that value is known, or of all."""
        partial = expression if expression and self._table[expression].null_count else None
        if (key := (partial, ignore_time)) not in self._trials:
            rows = self.rows.where(self.known(partial)) if partial else self.rows
            self._trials[key] = Trial(rows, ignore_time=ignore_time)
        return self._trials[key]

    def commonest(self, expression: str, most: int) -> tuple[dict[int, int], int]:
        """How often the commonest values occur, and how many values there are. Of a tie, the lesser values are kept."""
        counted = pa.Table.from_struct_array(self._whole[expression].value_counts())
        kept = counted.sort_by([("counts", "descending"), ("values", "ascending")])[:most]
        return dict(zip(*kept.to_pydict().values(), strict=True)), counted.num_rows

    def where(self, expression: str, value: int) -> "Sample":
        return Sample(self._whole.take(np.flatnonzero(self._whole[expression].to_numpy() == value)))


Samples = dict[str, Sample]
"""By table."""


def read_sample(connection: Connection, selection: Selection, table: str, expressions: Iterable[str]) -> Sample:
    wanted = sorted(set(expressions))
    time = TIME_COLUMNS[table]
    mature = f"toUnixTimestamp64Micro({time}) <= {{mature:Int64}}" if table == "sessions" else "true"
    result = connection.table(
        f"""
        SELECT
            unit, toUInt32({time}) AS second, toBool(version = {{canary:String}}) AS on_canary,
            toBool({mature}) AS mature, cityHash64(session_id{", turn_id" if table == "turns" else ""}) AS identity
            {"".join(f", {sql} AS value_{number}" for number, sql in enumerate(wanted))}
        {selection.rows(table)}
        SETTINGS output_format_arrow_compression_method = 'none'
        """,
        **selection.parameters,
    )
    order = fixed_order(*(result[name].to_numpy() for name in ("unit", "second", "identity")))
    result = result.drop_columns("identity")
    return Sample(result.rename_columns([*result.column_names[:4], *wanted]).take(order))


def fixed_order(unit: NDArray[np.uint64], second: NDArray[np.uint32], identity: NDArray[np.uint64]) -> Indexes:
    """By the three in turn, which makes sums of floats the same to the last bit, however the events arrived.

    It is what `np.lexsort` gives, in about a third of the time. ClickHouse's ORDER BY is slower too.
    """
    order = np.argsort(unit)
    moment = (_numbered(unit[order]) << 32) + second[order]
    by_moment = np.argsort(moment, kind="stable")
    order, moment = order[by_moment], moment[by_moment]
    before_same = np.flatnonzero(moment[1:] == moment[:-1])
    tied = np.union1d(before_same, before_same + 1)
    order[tied] = order[tied[np.lexsort((identity[order[tied]], moment[tied]))]]
    return order


def _numbered(units: NDArray[np.uint64]) -> Indexes:
    """Sorted units, numbered from zero."""
    user = np.zeros(units.size, np.intp)
    np.cumsum(units[1:] != units[:-1], out=user[1:])
    return user


def count_arms(samples: Samples) -> Arms:
    sessions, turns = samples["sessions"], samples["turns"]

    def count(canary: bool) -> Arm:
        priced = sessions.known("cost_usd")[sessions.rows.arms[canary]]
        return Arm(
            users=sessions.rows.users[canary],
            sessions=priced.size,
            turns=turns.rows.arms[canary].size,
            immature_sessions=sessions.immature[canary],
            unknown_cost_share=float(np.mean(~priced)) if priced.size else None,
        )

    return Arms(control=count(False), canary=count(True))
