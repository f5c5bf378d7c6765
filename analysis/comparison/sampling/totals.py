"""Has ClickHouse count all rows of a comparison and compute its plain values, in total and for each segment."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from canaryloop.analysis.comparison.columns import Columns
from canaryloop.analysis.comparison.samples import IS_MATURE, ON_CANARY, Counts, PlainValues, Selection
from canaryloop.analysis.comparison.segment_values import MOST_SEGMENTS, SegmentField
from canaryloop.analysis.metrics.definitions import Metric
from canaryloop.analysis.statistics.arrays import Flags
from canaryloop.store.database import Connection

Scope = tuple[str, int] | None
"""A segment, as the SQL of its field and its place, or None for all rows."""

_PLACES = range(MOST_SEGMENTS + 1)
# The leading bits of a float32 put values in order, in 256 bands for each doubling.
_BAND = "toInt64(bitShiftRight(reinterpretAsUInt32(toFloat32(abs(ifNull({}, 0)))), 15))"
# Stands for every place in a pair of a place and a band.
_ANY_PLACE = 255


@dataclass
class Totals:
    """The exact counts and plain values of one scope."""

    sizes: Counts
    immature: Counts
    users: Counts = (0, 0)
    known: dict[str, Counts] = field(default_factory=dict)
    """By a metric's SQL, the number of rows on which it is known."""
    plain: dict[str, PlainValues] = field(default_factory=dict)
    """By a metric's key."""


def read_totals(
    connection: Connection, selection: Selection, table: str, metrics: Sequence[Metric], fields: Sequence[SegmentField]
) -> dict[Scope, Totals]:
    """Return the totals of a table's metrics in all its rows, and in each segment of each field."""
    totals: dict[Scope, Totals] = {}
    for place in [each.sql for each in fields] or ["toUInt8(0)"]:
        totals |= _FieldTotals(connection, selection, table, place).read(metrics)
    return totals


class _FieldTotals:
    """Reads the totals of all rows and of one field's segments. `place` is SQL for a row's segment."""

    def __init__(self, connection: Connection, selection: Selection, table: str, place: str) -> None:
        self._connection, self._selection, self._table, self._place = connection, selection, table, place
        self._mature_rows = f"{selection.rows(table)} AND {IS_MATURE[table]}"
        self._keys = f"toBool({ON_CANARY}) AS on_canary, {place} AS place"

    def read(self, metrics: Sequence[Metric]) -> dict[Scope, Totals]:
        groups, totals = self._group(metrics), {}
        for scope, own in self._scopes(groups):
            mature = own & groups["mature"]
            totals[scope] = found = Totals(_counts(groups, "size", mature), _counts(groups, "size", own & ~mature))
            for number, metric in enumerate(metrics):
                found.known[metric.value] = _counts(groups, f"known_{number}", mature)
                sums = zip(*(_sums(groups, f"{name}_{number}", mature) for name in ("total", "mass")), strict=True)
                found.plain[metric.key] = PlainValues([_ratio(*pair) for pair in sums], [None, None])
        for value in {metric.value for metric in metrics if metric.quantile is not None}:
            self._add_quantiles(totals, groups, metrics, value)
        if self._table == "sessions":
            self._add_users(totals)
        return totals

    def _group(self, metrics: Sequence[Metric]) -> Columns:
        """Return the metrics' sums by version, segment and maturity, and by the band of each value with a quantile."""
        columns = [self._keys, f"toBool({IS_MATURE[self._table]}) AS mature", "count() AS size"]
        for number, metric in enumerate(metrics):
            value, known = f"toFloat64({metric.value})", f"count({metric.value})"
            mass = f"sumIf(toFloat64({metric.per}), ({metric.value}) IS NOT NULL)" if metric.per else known
            columns += [f"{known} AS known_{number}", f"ifNull(sumKahan({value}), 0) AS total_{number}"]
            columns.append(f"ifNull({mass}, 0) AS mass_{number}")
            if metric.quantile is not None:
                columns.append(f"{_BAND.format(metric.value)} AS band_{number}")
        return self._read(f"SELECT {', '.join(columns)} {self._selection.rows(self._table)} GROUP BY ALL")

    def _add_quantiles(
        self, totals: dict[Scope, Totals], groups: Columns, metrics: Sequence[Metric], value: str
    ) -> None:
        """Find the band that holds each quantile of a value, and then read only the values in those bands."""
        number = next(at for at, metric in enumerate(metrics) if metric.value == value and metric.quantile is not None)
        quantiles = {each.key: each.quantile for each in metrics if each.value == value and each.quantile is not None}
        bands = {name: groups[name] for name in ("on_canary", "place")}
        bands |= {"value": groups[f"band_{number}"], "size": groups[f"known_{number}"] * groups["mature"]}
        wanted = {
            (_ANY_PLACE if scope is None else scope[1], int(band))
            for scope, own in self._scopes(bands)
            for quantile in quantiles.values()
            for arm, size in enumerate(totals[scope].known[value])
            if (band := _reaching(bands, own, arm, quantile * size)) is not None
        }
        values = self._read(
            f"""
            SELECT {self._keys}, {_BAND.format(value)} AS band, assumeNotNull({value}) AS value, count() AS size
            {self._mature_rows} AND ({value}) IS NOT NULL
                AND (band IN {{bands:Array(Int64)}} OR band * 256 + place IN {{pairs:Array(Int64)}})
            GROUP BY ALL
            """,
            bands=[band for place, band in wanted if place == _ANY_PLACE],
            pairs=[band * 256 + place for place, band in wanted],
        )
        for scope, own in self._scopes(bands):
            inside = np.full(values["place"].size, True) if scope is None else values["place"] == scope[1]
            for key, quantile in quantiles.items():
                totals[scope].plain[key] = _quantile(bands, own, values, inside, quantile)

    def _add_users(self, totals: dict[Scope, Totals]) -> None:
        scopes = [scope for scope in totals if scope]
        in_segments = "".join(f", countIf(bitTest(places, {place}))" for _, place in scopes)
        rows = self._connection.rows(
            f"""
            SELECT on_canary, count(){in_segments}
            FROM (
                SELECT unit, {ON_CANARY} AS on_canary, groupBitOr(bitShiftLeft(toUInt32(1), {self._place})) AS places
                {self._mature_rows}
                GROUP BY unit, on_canary
            )
            GROUP BY on_canary
            """,
            **self._selection.parameters,
        )
        by_version = {bool(on_canary): counts for on_canary, *counts in rows}
        control, canary = (by_version.get(arm, [0] * len(totals)) for arm in (False, True))
        for scope, *users in zip([None, *scopes], control, canary, strict=True):
            totals[scope].users = users[0], users[1]

    def _scopes(self, groups: Columns) -> Iterator[tuple[Scope, Flags]]:
        """Yield each scope with a mask of its groups."""
        yield None, np.full(groups["place"].size, True)
        for place in _PLACES:
            yield (self._place, place), groups["place"] == place

    def _read(self, sql: str, **parameters: Any) -> Columns:
        table = self._connection.table(sql, **self._selection.parameters, **parameters)
        return {name: table[name].to_numpy() for name in table.column_names}


def _sums(groups: Columns, column: str, chosen: Flags) -> list[float]:
    return [float(groups[column][chosen & (groups["on_canary"] == arm)].sum()) for arm in (False, True)]


def _counts(groups: Columns, column: str, chosen: Flags) -> Counts:
    control, canary = map(int, _sums(groups, column, chosen))
    return control, canary


def _ratio(total: float, mass: float) -> float | None:
    """Return the ratio. The total loses its last digits, which depend on the order in which the rows were added."""
    return float(f"{total:.13g}") / mass if mass else None


def _reaching(groups: Columns, chosen: Flags, arm: int, rank: float) -> float | None:
    """Return the least `value` at which a version's chosen groups add up to `rank` rows, or else the greatest."""
    places = np.flatnonzero(chosen & (groups["on_canary"] == arm) & (groups["size"] > 0))
    places = places[np.argsort(groups["value"][places])]
    reached = min(int(np.searchsorted(np.cumsum(groups["size"][places]), rank)), places.size - 1)
    return float(groups["value"][places[reached]]) if places.size else None


def _quantile(bands: Columns, own: Flags, values: Columns, inside: Flags, quantile: float) -> PlainValues:
    """Return a scope's quantiles by nearest rank. `own` masks its groups in `bands`, and `inside` those in `values`."""
    sizes = _sums(bands, "size", own)
    found: list[float | None] = []
    tails: list[float | None] = [None, None]
    for arm, size in enumerate(sizes):
        if (band := _reaching(bands, own, arm, quantile * size)) is None:
            found.append(None)
            continue
        in_band = inside & (values["band"] == band)
        below = _sums(bands, "size", own & (bands["value"] < band))[arm]
        found.append(level := _reaching(values, in_band, arm, quantile * size - below))
        if arm == 0 and level is not None:
            above = np.add(
                _sums(bands, "size", own & (bands["value"] > band)),
                _sums(values, "size", in_band & (values["value"] > level)),
            )
            tails = [float(count / each) if each else None for count, each in zip(above, sizes, strict=True)]
    return PlainValues(found, tails)
