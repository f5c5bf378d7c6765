"""Reads two versions' settled sessions or turns, as a few numbers a row. No text leaves ClickHouse."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from canaryloop.analysis.columns import Column, Columns, read_columns
from canaryloop.analysis.ordering import fixed_order, rough_order
from canaryloop.analysis.report import Arm, Arms
from canaryloop.analysis.statistics.classic import plain_values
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
    """Rows in the order of their users, then of time, with the value of some SQL expressions on each.

    The `young` are too young to count, and only their number is told.
    """

    def __init__(self, columns: Columns, young: Columns) -> None:
        second = columns["second"].values
        bucket = (second // BUCKET_SECONDS).astype(np.int32)
        self.rows = Rows(_numbered(columns["unit"].values), bucket, columns["on_canary"].values)
        self._columns, self._young = columns | {"unit": Column(self.rows.user)}, young
        on_canary = young["on_canary"].values
        self.immature = (int(np.sum(~on_canary)), int(np.sum(on_canary)))
        """Of control and of the canary."""
        self._trials: dict[bool, Trial] = {}

    @classmethod
    def of(cls, columns: Columns, order: Indexes) -> "Sample":
        """There must be `unit`, `second`, `on_canary` and `mature`. It takes each column away, to free its memory."""
        mature = columns.pop("mature").values
        young_places = np.flatnonzero(~mature)
        places = order[mature[order]] if young_places.size else order
        young = {name: column.at(young_places) for name, column in columns.items()}
        return cls({name: columns.pop(name).at(places) for name in young}, young)

    @property
    def seconds(self) -> Indexes:
        return self._columns["second"].values.astype(np.intp)

    def known(self, expression: str) -> Flags:
        known = self._columns[expression].known
        return np.ones_like(self.rows.canary) if known is None else known

    def values(self, expression: str) -> Floats:
        """NaN where the value is not known."""
        column = self._columns[expression]
        values = column.values.astype(float, copy=False)
        return values if column.known is None else np.where(column.known, values, np.nan)

    def known_values(self, expression: str, *, beside: str | None = None) -> Values:
        """On the rows where it is known, or where the expression `beside` is. Flags stay flags."""
        values, known = self._columns[expression].values, self._columns[beside or expression].known
        values = values if known is None else values.compress(known)
        return values if values.dtype == bool else values.astype(float, copy=False)

    def trial(self, expression: str | None = None, *, ignore_time: bool) -> Trial:
        """Of the rows on which that value is known, or of all. Only the latter is kept, since most metrics share it."""
        if expression and (known := self._columns[expression].known) is not None:
            return Trial(self.rows.where(known), ignore_time=ignore_time)
        if ignore_time not in self._trials:
            self._trials[ignore_time] = Trial(self.rows, ignore_time=ignore_time)
        return self._trials[ignore_time]

    def commonest(self, expression: str, most: int) -> tuple[dict[int, int], int]:
        """How often the commonest values occur, and how many values there are. Of a tie, the lesser values are kept."""
        counted = pa.Table.from_struct_array(pa.array(self._columns[expression].values).value_counts())
        kept = counted.sort_by([("counts", "descending"), ("values", "ascending")])[:most]
        return dict(zip(*kept.to_pydict().values(), strict=True)), counted.num_rows

    def where(self, expression: str, value: int) -> "Sample":
        def chosen(columns: Columns) -> Columns:
            places = np.flatnonzero(columns[expression].values == value)
            return {name: column.at(places) for name, column in columns.items() if name != expression}

        return Sample(chosen(self._columns), chosen(self._young))


Samples = dict[str, Sample]
"""By table."""


def read_sample(
    connection: Connection,
    selection: Selection,
    table: str,
    expressions: Iterable[str],
    *,
    on_canary: str = "version = {canary:String}",
    source: str | None = None,
) -> Sample:
    """`on_canary` and `source` are SQL, for other rows than those of the two versions."""
    time = TIME_COLUMNS[table]
    mature = f"toUnixTimestamp64Micro({time}) <= {{mature:Int64}}" if table == "sessions" else "true"
    wanted = {
        "unit": "unit",
        "second": f"toUInt32({time})",
        "identity": f"cityHash64(session_id{', turn_id' if table == 'turns' else ''})",
        "on_canary": f"toBool({on_canary})",
        "mature": f"toBool({mature})",
    } | {sql: sql for sql in sorted(expressions)}
    columns = read_columns(connection, wanted, source or selection.rows(table), selection.parameters, rough_order)
    order = fixed_order(columns["unit"].values, columns["second"].values, columns.pop("identity").values)
    return Sample.of(columns, order)


def _numbered(units: NDArray[Any]) -> Indexes:
    """Sorted units, numbered from zero."""
    user = np.zeros(units.size, np.int32)
    user[1:] = units[1:] != units[:-1]
    return np.cumsum(user, out=user)


def count_arms(samples: Samples) -> Arms:
    sessions, turns = samples["sessions"], samples["turns"]
    unpriced = plain_values(sessions.rows, ~sessions.known("cost_usd"))

    def count(canary: bool) -> Arm:
        return Arm(
            users=sessions.rows.users[canary],
            sessions=sessions.rows.sizes[canary],
            turns=turns.rows.sizes[canary],
            immature_sessions=sessions.immature[canary],
            unknown_cost_share=unpriced[canary],
        )

    return Arms(control=count(False), canary=count(True))
