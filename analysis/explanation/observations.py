"""Holds the sessions or the turns of a reading as arrays, with the tools, errors and fields of each."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from canaryloop.analysis.explanation.cause import Kind, Suspect
from canaryloop.analysis.explanation.contrast import Design
from canaryloop.analysis.explanation.reading import Reading
from canaryloop.analysis.sessions.error_kinds import kind_text
from canaryloop.analysis.statistics.arrays import Flags, Floats, Indexes
from canaryloop.analysis.statistics.design import USER_CORRELATION
from canaryloop.analysis.statistics.rows import BUCKET_SECONDS

_FEWEST_ROWS = 5
_MOST_VALUES = 200
"""Of each kind of suspect. The commonest are kept."""
_MOST_OF_ATTRIBUTE = 50
_MOST_PERIODS = 48
_ROWS_IN_PERIOD = 60
_FIELDS: dict[Kind, str] = {"scenario": "scenario_name", "user_role": "role_name"}


@dataclass(frozen=True)
class Calls:
    """The calls of one tool. Each array has an entry for each call."""

    tool: Suspect
    row: Indexes
    failed: Flags
    milliseconds: Floats


class Observations:
    """The rows of one table. A session has the calls, errors and models of all its turns."""

    def __init__(self, reading: Reading, table: str, *, side_by_side: bool) -> None:
        self.table, self._turns = table, reading.turns
        if table == "sessions":
            self._rows = reading.sessions
            self._row_of_turn = _places(reading.turns["session"], reading.sessions["session"])
        else:
            on_side = reading.turns["side"].to_numpy() >= 0
            self._rows = reading.turns.filter(pa.array(on_side))
            self._row_of_turn = np.where(on_side, np.cumsum(on_side) - 1, -1)
        self.size: int = self._rows.num_rows
        canary, second = self._rows["side"].to_numpy() == 1, self._rows["second"].to_numpy()
        period = _periods(second, canary) if side_by_side else np.zeros(self.size, np.intp)
        user = np.unique(self._rows["unit"].to_numpy(), return_inverse=True)[1]
        self.design = Design(user, canary, period, _weights(reading, self._rows["unit"], user, table))

    def numbers(self, column: str) -> Floats:
        """Return a column of the rows, with NaN where it is not known."""
        return _floats(self._rows[column])

    def of_turns(self, column: str) -> Floats:
        """Return a column of the reading's turns, with NaN where it is not known."""
        return _floats(self._turns[column])

    def total(self, of_turns: Floats | Flags) -> Floats:
        """Return each row's sum of a value that each of the reading's turns has."""
        return np.bincount(self._row_of_turn + 1, of_turns, self.size + 1)[1:].astype(float)

    def count(self, rows: Indexes, values: Floats | Flags | None = None) -> Floats:
        """Return for each row how often it is among `rows`, or the sum of its `values`."""
        return np.bincount(rows, values, self.size).astype(float)

    @cached_property
    def turn_counts(self) -> Floats:
        return np.maximum(self.total(np.ones(self._turns.num_rows)), 1)

    @cached_property
    def scenario_codes(self) -> Indexes:
        return _encode(self._rows["scenario_name"])[0]

    @cached_property
    def calls(self) -> list[Calls]:
        row = self._row_of_call
        failed, milliseconds = self._call_errors != 0, _floats(pc.list_flatten(self._turns["tool_ms"]))
        return [
            Calls(Suspect(kind="tool", value=name), row[places], failed[places], milliseconds[places])
            for name, places in _commonest(pc.list_flatten(self._turns["tools"]), row)
        ]

    @cached_property
    def time_outside_tools(self) -> Floats:
        """Each turn's latency less that of its tools, which is NaN unless all are known."""
        known = self._row_of_call >= 0
        in_tools = self.count(self._row_of_call[known], _floats(pc.list_flatten(self._turns["tool_ms"]))[known])
        return np.maximum(self.numbers("latency_ms") - in_tools, 0)

    @cached_property
    def errors(self) -> list[tuple[Suspect, Indexes]]:
        """Each kind of error of a turn or a tool call, with the rows that have it."""
        kinds = np.concatenate([self._call_errors, self._turns["error_kind"].to_numpy()])
        row = np.concatenate([self._row_of_call, self._row_of_turn])[kinds != 0]
        return [
            (Suspect(kind="error", value=kind_text(kind), error_kind=kind_text(kind)), np.unique(row[places]))
            for kind, places in _commonest(pa.array(kinds[kinds != 0]), row)
        ]

    @cached_property
    def models(self) -> list[tuple[Suspect, Indexes]]:
        """Each model, with the rows in which it answered."""
        return [
            (Suspect(kind="model", value=name), np.unique(self._row_of_turn[places]))
            for name, places in _commonest(self._turns["model_name"], self._row_of_turn)
        ]

    def turns_of_model(self, model: str) -> Flags:
        flags: Flags = pc.equal(self._turns["model_name"], pa.scalar(model)).to_numpy()
        return flags

    @cached_property
    def segments(self) -> list[tuple[Suspect, Indexes]]:
        """Each scenario, role, model and value of an attribute, with its rows."""
        fields = [
            (Suspect(kind=kind, value=name), places)
            for kind, column in _FIELDS.items()
            for name, places in _commonest(self._rows[column], np.arange(self.size))
        ]
        attributes = sorted(self._attributes(), key=lambda each: -each[1].size)
        return [*fields, *self.models, *attributes[:_MOST_VALUES]]

    def _attributes(self) -> Iterator[tuple[Suspect, Indexes]]:
        row, values = _parents(self._rows["attribute_names"]), pc.list_flatten(self._rows["attribute_values"])
        for name, entries in _commonest(pc.list_flatten(self._rows["attribute_names"]), row):
            for value, places in _commonest(values.take(entries), row[entries], _MOST_OF_ATTRIBUTE):
                # A value that only a few users have is their id, and no group.
                if np.unique(self.design.user[rows := row[entries[places]]]).size >= _FEWEST_ROWS:
                    yield Suspect(kind="attribute", attribute=name, value=value), rows

    @cached_property
    def _row_of_call(self) -> Indexes:
        return self._row_of_turn[_parents(self._turns["tools"])]

    @cached_property
    def _call_errors(self) -> NDArray[np.uint64]:
        kinds: NDArray[np.uint64] = pc.list_flatten(self._turns["tool_errors"]).to_numpy()
        return kinds


def _floats(column: Any) -> Floats:
    values: Floats = column.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return values


def _parents(lists: Any) -> Indexes:
    return np.repeat(np.arange(len(lists)), pc.list_value_length(lists).to_numpy())


def _places(values: Any, among: Any) -> Indexes:
    """Return the place of each value among others, or -1."""
    places: Indexes = pc.index_in(values, value_set=among.combine_chunks()).fill_null(-1).to_numpy().astype(np.intp)
    return places


def _encode(values: Any) -> tuple[Indexes, Any]:
    """Return each value's place among the distinct ones, and those in order."""
    distinct = pc.unique(values).sort()
    return _places(values, pa.chunked_array([distinct])), distinct


def _commonest(values: Any, row: Indexes, most: int = _MOST_VALUES) -> Iterator[tuple[Any, Indexes]]:
    """Yield the commonest values that are not empty, each with its places. A place whose `row` is -1 is left out."""
    codes, distinct = _encode(values)
    kept = np.flatnonzero(row >= 0)
    counts = np.bincount(codes[kept], minlength=len(distinct))
    in_order, ends = kept[np.argsort(codes[kept], kind="stable")], np.cumsum(counts)
    for code in np.argsort(-counts, kind="stable")[:most]:
        if counts[code] >= _FEWEST_ROWS and (value := distinct[code].as_py()):
            yield value, in_order[ends[code] - counts[code] : ends[code]]


def _weights(reading: Reading, units: Any, user: Indexes, table: str) -> Floats:
    """Return each row's weight, which discounts a user's many sessions or turns as the test that rolls back does."""
    rows = np.bincount(user)[user].astype(float)
    if reading.user_sessions is not None:
        sessions = np.append(reading.user_sessions["sessions"].to_numpy(), 1)
        per_session = reading.turns.num_rows / max(reading.sessions.num_rows, 1) if table == "turns" else 1
        rows = sessions[_places(units, reading.user_sessions["unit"])] * max(per_session, 1.0)
    weights: Floats = 1 / (1 + USER_CORRELATION * (rows - 1))
    return weights


def _periods(second: Indexes, canary: Flags) -> Indexes:
    """Return each row's period. The time before both sides ran, and the time after, are periods of their own.

    These periods are longer than a verdict's, since one tool or segment has only a few of a period's rows.
    """
    smaller, larger = sorted((second[canary], second[~canary]), key=len)
    if not smaller.size:
        return np.zeros(second.size, np.intp)
    count = int(np.clip(smaller.size // _ROWS_IN_PERIOD, 1, _MOST_PERIODS))
    inner = np.quantile(smaller, np.arange(1, count) / count)
    # The slack keeps the first and last rows of sides that began or ended at nearly the same time.
    start, end = float(max(smaller.min(), larger.min())), float(min(smaller.max(), larger.max()))
    return np.searchsorted(np.sort([start - BUCKET_SECONDS, *inner, end + BUCKET_SECONDS]), second)
