"""Reads two versions' settled sessions or turns, as a few numbers a row. No text leaves ClickHouse."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from canaryloop.analysis.comparison.columns import Columns, known_name, read_columns
from canaryloop.analysis.comparison.report import Arm, Arms
from canaryloop.analysis.metrics.definitions import Metric
from canaryloop.analysis.sessions.traffic_filter import ALL_TRAFFIC, TrafficFilter
from canaryloop.analysis.statistics.arrays import Flags, Floats, Indexes, Values
from canaryloop.analysis.statistics.rows import BUCKET_SECONDS, Rows, UnevenDraw, number_users
from canaryloop.analysis.statistics.trial import Trial
from canaryloop.clock import EPOCH, microseconds_of
from canaryloop.store.database import Connection

TIME_COLUMNS = {"sessions": "started", "turns": "time"}
_END_OF_TIME = datetime(2105, 1, 1, tzinfo=UTC)
# These are SQL on the parameters of a `Selection`.
SINCE, UNTIL = "fromUnixTimestamp64Micro({since:Int64})", "fromUnixTimestamp64Micro({until:Int64})"
OF_VERSIONS = "version IN ({control:String}, {canary:String})"
ON_CANARY = "version = {canary:String}"
IS_MATURE = {"sessions": "toUnixTimestamp64Micro(started) <= {mature:Int64}", "turns": "true"}
ROW_KEYS = {"sessions": "session_id", "turns": "session_id, turn_id"}

Counts = tuple[int, int]
"""A number for control, and one for the canary."""
Rates = tuple[float, float]
"""The shares of control's rows, and of the canary's, that a sample holds."""


@dataclass(frozen=True)
class Selection:
    """The rows that a comparison is about: two versions of an agent, within a span of time and a filter."""

    agent: str
    control: str
    canary: str
    mature_before: datetime
    since: datetime | None = None
    until: datetime | None = None
    traffic: TrafficFilter = ALL_TRAFFIC

    def span(self, table: str) -> str:
        """Return SQL for the agent's chosen rows in the span, of any version. `day` spares the rest of history."""
        return f"""
            agent = {{agent:String}} AND day BETWEEN toDate({SINCE}) AND toDate({UNTIL})
            AND {TIME_COLUMNS[table]} >= {SINCE} AND {TIME_COLUMNS[table]} < {UNTIL} AND {self.traffic.sql}
        """

    def rows(self, table: str, *, final: bool = True) -> str:
        """Return the FROM and WHERE of the two versions' rows. Without `final`, replaced rows are included."""
        return f"FROM {table}{' FINAL' if final else ''} WHERE {self.span(table)} AND {OF_VERSIONS}"

    @property
    def parameters(self) -> dict[str, Any]:
        times = {"since": self.since or EPOCH, "until": self.until or _END_OF_TIME, "mature": self.mature_before}
        names = {"agent": self.agent, "control": self.control, "canary": self.canary}
        microseconds = {name: microseconds_of(min(time, _END_OF_TIME)) for name, time in times.items()}
        return names | microseconds | self.traffic.parameters


class PlainValues(NamedTuple):
    """A metric's value on control and on the canary. For a quantile, `tails` are the shares above control's value."""

    values: list[float | None]
    tails: list[float | None]


class Sample:
    """Rows in the order of their users and then of time, with the values of some SQL expressions on each.

    Sessions that are not yet mature are kept apart in `immature`, and are only counted. This class holds all rows of a
    selection. `Subsample` holds a random part of a large one, and overrides the members that tell the two apart.
    """

    def __init__(self, columns: Columns, immature: Columns, rates: Rates = (1, 1)) -> None:
        self.rates = rates
        low, high = sorted(rates)
        uneven = UnevenDraw(columns["lot"] >= low, high / low) if low < high else None
        self.rows = Rows(number_users(columns["unit"]), _buckets(columns["second"]), columns["on_canary"], uneven)
        columns["unit"] = self.rows.user
        # A sample has dozens of flags, which at a byte each would add a sixth to a large report's memory.
        self._packed = {name: np.packbits(columns.pop(name)) for name in list(columns) if columns[name].dtype == bool}
        self._columns, self._immature = columns, immature
        on_canary = immature["on_canary"]
        self.immature = (int(np.sum(~on_canary)), int(np.sum(on_canary)))
        """The number of immature sessions on control, and on the canary."""
        self._trials: dict[bool, Trial] = {}

    @classmethod
    def of(cls, columns: Columns, order: Indexes, rates: Rates = (1, 1)) -> "Sample":
        """Return the sample of some columns, which it takes over. They need `unit`, `second`, `on_canary`, `mature`."""
        mature = columns["mature"]
        immature = _take(columns, np.flatnonzero(~mature))
        kept = order if mature.all() else order[mature[order]]
        # One column at a time, so that each frees the memory for the next.
        for name in columns:
            columns[name] = columns[name].take(kept)
        return cls(columns, immature, rates)

    @property
    def sizes(self) -> Counts:
        """The number of mature rows in the selection."""
        return self.rows.sizes

    @property
    def users(self) -> Counts:
        """The number of their users."""
        return self.rows.users

    @property
    def whole_users(self) -> "Sample":
        """A sample that has all rows of each of its users, and favours neither version."""
        return self

    def count_known(self, expression: str) -> Counts:
        """Return on how many rows of the selection a metric's value is known."""
        return self.rows.count(self.known(expression))

    def count_where(self, expression: str, value: int) -> int:
        """Return how many rows of the selection are in the segment where an expression has this value."""
        return int(np.count_nonzero(self._column(expression) == value))

    def estimate_count(self, flags: Flags) -> Counts:
        """Return how many rows of the selection have a flag, which is exact unless only some of them were read."""
        control, canary = (round(count / rate) for count, rate in zip(self.rows.count(flags), self.rates, strict=True))
        return control, canary

    def exact_values(self, metric: Metric) -> PlainValues | None:
        """Return a metric's plain values on the whole selection, or None if these rows give them."""
        return None

    def for_metric(self, expression: str) -> "Sample":
        """Return the sample on which to test an expression."""
        return self

    def latest(self) -> "Sample | None":
        """Return a fuller sample of the latest rows, or None if this one lacks none of them."""
        return None

    @property
    def seconds(self) -> NDArray[np.uint32]:
        """Each row's Unix time. The numbers are unsigned, so they cannot be negated or subtracted as they are."""
        return self._columns["second"]

    @property
    def canary_span(self) -> timedelta:
        """The time from the canary's first row to its last."""
        seconds = self.seconds.compress(self.rows.canary)
        return timedelta(seconds=int(np.ptp(seconds)) if seconds.size else 0)

    def known(self, expression: str) -> Flags:
        """Return a mask of the rows on which an expression's value is known."""
        known = self._mask(expression)
        return np.ones_like(self.rows.canary) if known is None else known

    def values(self, expression: str) -> Floats:
        """Return an expression's value on every row as a float, which is NaN where the value is not known."""
        values, known = self._column(expression).astype(float, copy=False), self._mask(expression)
        return values if known is None else np.where(known, values, np.nan)

    def known_values(self, expression: str, *, beside: str | None = None) -> Values:
        """Return an expression's values, in their own type, on the rows where it or else `beside` is known."""
        values, known = self._column(expression), self._mask(beside or expression)
        return values if known is None else values.compress(known)

    def trial(self, expression: str | None = None, *, ignore_time: bool) -> Trial:
        """Return the trial of the rows on which an expression is known. That of all rows is cached, as most need it."""
        if expression and (known := self._mask(expression)) is not None:
            return Trial(self.rows.where(known), ignore_time=ignore_time)
        if ignore_time not in self._trials:
            self._trials[ignore_time] = Trial(self.rows, ignore_time=ignore_time)
        return self._trials[ignore_time]

    def second_of(self, bucket: int) -> int:
        """Return the Unix time at which a bucket of `rows` begins."""
        return (int(self.seconds[0]) // BUCKET_SECONDS - int(self.rows.bucket[0]) + bucket) * BUCKET_SECONDS

    def flags(self, expression: str) -> Flags:
        """Return a Bool expression's value on every row. It is false where it is not known."""
        return self._column(expression).astype(bool, copy=False)

    def for_tests(self, expression: str) -> str:
        """Return the name under which the sample holds the values that the tests are to use for an expression."""
        return name if self._has(name := _tested_name(expression)) else expression

    def restrict_tests(
        self,
        expression: str,
        *,
        rows: Callable[["Sample"], Flags] | None = None,
        values: Callable[["Sample"], Values] | None = None,
    ) -> None:
        """Have the tests of an expression use only some rows, or other values. Its plain values stay.

        Both are functions of a sample, so that a subsample can apply them to its other rows too.
        """
        source, name = self.for_tests(expression), _tested_name(expression)
        known = self.known(source)
        self._columns[name] = self._column(source) if values is None else values(self)
        self._columns[known_name(name)] = known if rows is None else known & rows(self)

    def mark_unknown(self, expression: str, *, canary: bool) -> None:
        """Make an expression's value unknown on a version's rows, for the tests and for plain values alike."""
        self._columns[known_name(expression)] = self.known(expression) & (self.rows.canary != canary)

    def where(self, expression: str, value: int) -> "Sample":
        """Return the sample of the rows on which an expression has this value."""
        immature = _take(self._immature, np.flatnonzero(self._immature[expression] == value))
        return Sample(self.columns_of(self._column(expression) == value), immature, self.rates)

    def columns_of(self, rows: Flags) -> Columns:
        """Return a copy of all columns on some rows."""
        places = np.flatnonzero(rows)
        return {name: self._column(name).take(places) for name in self._packed | self._columns}

    def _has(self, name: str) -> bool:
        return name in self._columns or name in self._packed

    def _column(self, name: str) -> NDArray[Any]:
        if name in self._columns:
            return self._columns[name]
        return np.unpackbits(self._packed[name], count=self.rows.canary.size).view(bool)

    def _mask(self, expression: str) -> Flags | None:
        """Return a mask of the rows whose value is known, or None if every value is."""
        if not self._has(name := known_name(expression)):
            return None
        known = self._column(name)
        return None if known.all() else known


Samples = dict[str, Sample]
"""The sample of each table."""


def lot_sql(key: str) -> str:
    """Return SQL for the lot of some columns. The salt keeps it independent of any router's hash."""
    return f"toUInt32(cityHash64('lot', {key})) / 0x100000000"


def read_sample(
    connection: Connection,
    selection: Selection,
    table: str,
    expressions: Iterable[str],
    *,
    on_canary: str = ON_CANARY,
    source: str | None = None,
    rates: Rates | None = None,
) -> Sample:
    """Read a table's sample with these expressions. `on_canary` and `source` are SQL, to read other rows instead.

    Give `rates` if the source draws rows by their lots. The sample then has the column `lot`.
    """
    wanted = {
        "unit": "unit",
        "second": f"toUInt32({TIME_COLUMNS[table]})",
        "identity": f"toUInt32(cityHash64({ROW_KEYS[table]}))",
        "on_canary": f"toBool({on_canary})",
        "mature": f"toBool({IS_MATURE[table]})",
    } | {sql: sql for sql in sorted(expressions)}
    wanted |= {"lot": lot_sql(ROW_KEYS[table])} if rates else {}
    columns = read_columns(connection, wanted, source or selection.rows(table), selection.parameters)
    return Sample.of(columns, fixed_order(columns["unit"], columns["second"], columns.pop("identity")), rates or (1, 1))


def no_rows(sample: Sample) -> Flags:
    return np.zeros_like(sample.rows.canary)


def fixed_order(unit: NDArray[np.uint64], second: NDArray[np.uint32], identity: NDArray[np.uint32]) -> Indexes:
    """Return the order of rows by user, time and identity. It makes sums of floats independent of how events arrived.

    Two rows of one user and second have the same identity once in four billion times, and may then come in any order.
    """
    by_time = _stable_order(second.astype(np.uint64) << np.uint64(32) | identity)
    return by_time.take(_stable_order(unit.take(by_time)))


def _stable_order(keys: NDArray[np.uint64]) -> Indexes:
    """Return a stable `argsort` in a third of the time. numpy is far quicker to sort numbers than their places."""
    bits = keys.size.bit_length()
    rough = np.sort(keys >> bits << bits | np.arange(keys.size, dtype=np.uint64)).view(np.intp) & 2**bits - 1
    order: Indexes = rough.take(np.argsort(keys.take(rough), kind="stable"))
    return order


def time_text(second: float) -> str:
    """Return a Unix time as a message gives it."""
    return f"{datetime.fromtimestamp(second, UTC):%F %T} UTC"


def _tested_name(expression: str) -> str:
    return f"tested: {expression}"


def _buckets(seconds: NDArray[np.uint32]) -> Indexes:
    """Return each row's bucket, counted from the first so that those of up to 16 weeks take two bytes each."""
    buckets = seconds // BUCKET_SECONDS
    buckets -= buckets.min(initial=np.iinfo(buckets.dtype).max)
    return buckets.astype(np.int16 if buckets.max(initial=0) < 2**15 else np.int32)


def _take(columns: Columns, places: Indexes) -> Columns:
    return {name: values.take(places) for name, values in columns.items()}


def count_arms(samples: Samples) -> Arms:
    """Return how many users, sessions and turns each version has in the samples."""
    sessions = samples["sessions"]
    sizes, known_costs = sessions.sizes, sessions.count_known("cost_usd")
    control, canary = (
        Arm(
            users=sessions.users[arm],
            sessions=sizes[arm],
            turns=samples["turns"].sizes[arm],
            immature_sessions=sessions.immature[arm],
            unknown_cost_share=(sizes[arm] - known_costs[arm]) / sizes[arm] if sizes[arm] else None,
        )
        for arm in (0, 1)
    )
    return Arms(control=control, canary=canary)
