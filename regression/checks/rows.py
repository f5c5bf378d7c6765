"""Tells whether two tables hold the same rows, whatever the names and the order of their columns."""

import json
import math
import re
import time
from bisect import bisect_left
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import pairwise
from typing import Any

from canaryloop.regression.runs.reasons import clip

# A cell is its kind and its value, so that nulls sort first, then numbers, then texts.
_Cell = tuple[int, Any]
_Row = tuple[_Cell, ...]
_NULL, _NUMBER, _TEXT = range(3)
_NUMERAL = re.compile(r"-?(0|[1-9][0-9]{0,40})(\.[0-9]{1,40})?")
_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d.*")
# About the most that rounding can move a sum of a million floats of one sign, as a share of it.
_NOISE = 1e-10


def difference(
    reference: Sequence[object], given: Sequence[object], order: list[int] | None, tolerance: float, seconds: float
) -> str | None:
    """Return a sentence on how the tables differ, or None if they do not.

    Rows that tie in the `order` columns may swap places. Raises TimeoutError after `seconds`.
    """
    wanted, got = [_row(row) for row in reference], [_row(row) for row in given]
    if len(wanted) != len(got):
        return f"Rows: the reference has {len(wanted):,}, and the agent {len(got):,}."
    if not wanted:
        return None
    if odd := {len(row) for row in got} - {len(wanted[0])}:
        return f"Columns: the reference has {len(wanted[0])}, and the agent {min(odd)}."
    comparison = _Comparison(wanted, got, tolerance, time.monotonic() + seconds)
    if comparison.fits([], order or []):
        return None
    if order and comparison.fits([], []):
        return "The rows are right, but not in the reference's order."
    return f"The rows differ. The reference has {_sample_rows(wanted, got)}, and the agent {_sample_rows(got, wanted)}."


class _Comparison:
    def __init__(self, wanted: list[_Row], got: list[_Row], tolerance: float, deadline: float) -> None:
        self._wanted, self._got = list(zip(*wanted, strict=True)), list(zip(*got, strict=True))
        self._sorted_wanted, self._sorted_got = [*map(sorted, self._wanted)], [*map(sorted, self._got)]
        self._tolerance, self._deadline = tolerance, deadline
        # The columns that tell the most rows apart go first, which leaves each row few possible partners.
        steps = [sum(not self._close(*pair) for pair in pairwise(column)) for column in self._sorted_wanted]
        self._places = sorted(range(len(steps)), key=lambda place: -steps[place])

    def fits(self, chosen: list[int], order: list[int]) -> bool:
        """Tell whether the agent's `chosen` columns, matched to the first of `_places`, extend to a full match."""
        if len(chosen) == len(self._places):
            return True
        place, tried = self._places[len(chosen)], set()
        for index, column in enumerate(self._got):
            if index in chosen or not self._all_close(self._sorted_wanted[place], self._sorted_got[index]):
                continue
            if column in tried or (place in order and not self._all_close(self._wanted[place], column)):
                continue
            tried.add(column)
            wanted = sorted(zip(*(self._wanted[each] for each in self._places[: len(chosen) + 1]), strict=True))
            got = sorted(zip(*(self._got[each] for each in [*chosen, index]), strict=True))
            if self._match_rows(wanted, got) and self.fits([*chosen, index], order):
                return True
        return False

    def _match_rows(self, wanted: list[_Row], got: list[_Row]) -> bool:
        """Tell whether all rows pair up. Sorting pairs most, but numbers that are only close can sort apart."""
        partners = {index: index for index in range(len(got)) if self._all_close(wanted[index], got[index])}
        return all(self._augment(start, wanted, got, partners) for start in set(range(len(got))) - set(partners))

    def _augment(self, start: int, wanted: list[_Row], got: list[_Row], partners: dict[int, int]) -> bool:
        """Pair one more row by an augmenting path. `partners` maps the agent's paired rows to the reference's."""
        reached_from: dict[int, int | None] = {}
        queue: deque[int | None] = deque([None])
        while queue:
            last = queue.popleft()
            row = wanted[start if last is None else partners[last]]
            for index in self._near(row[0], got):
                if index in reached_from or not self._all_close(row, got[index]):
                    continue
                reached_from[index] = last
                if index not in partners:
                    while (before := reached_from[index]) is not None:
                        partners[index], index = partners[before], before
                    partners[index] = start
                    return True
                queue.append(index)
        return False

    def _near(self, cell: _Cell, rows: list[_Row]) -> range:
        """Return the range of the sorted rows whose first cell is close to `cell`."""
        start = bisect_left(rows, True, key=lambda row: row[0] > cell or self._close(row[0], cell))
        return range(start, bisect_left(rows, True, key=lambda row: row[0] > cell and not self._close(row[0], cell)))

    def _all_close(self, first: Sequence[_Cell], second: Sequence[_Cell]) -> bool:
        if time.monotonic() > self._deadline:
            raise TimeoutError
        return first == second or all(map(self._close, first, second))

    def _close(self, first: _Cell, second: _Cell) -> bool:
        if first == second or first[0] != _NUMBER or second[0] != _NUMBER:
            return first == second
        whole = _is_exact(first[1]) and _is_exact(second[1])
        noise = 0 if whole else _NOISE * max(abs(first[1]), abs(second[1]), 1)
        return bool(abs(first[1] - second[1]) <= self._tolerance + noise)


def _is_exact(number: float) -> bool:
    """Tell whether a number is whole. Counts and ids have no rounding noise, even as floats."""
    return isinstance(number, int) or (number.is_integer() and abs(number) < 2**53)


def _row(row: object) -> _Row:
    cells = row.values() if isinstance(row, dict) else row if isinstance(row, list | tuple) else [row]
    return tuple(map(_cell, cells))


def _cell(value: object) -> _Cell:
    """Return a value in comparable form. JSON has no decimals or times, so those equal the texts that spell them."""
    if isinstance(value, str) and (numeral := _NUMERAL.fullmatch(value)):
        value = float(value) if numeral[2] else int(value)
    elif isinstance(value, str) and _TIME.fullmatch(value):
        with suppress(ValueError):
            value = datetime.fromisoformat(value)
    match value:
        case None:
            return _NULL, 0
        case int() if abs(value) < 10**300:
            return _NUMBER, int(value)
        case float() | Decimal() if math.isfinite(value):
            return _NUMBER, int(value) if isinstance(value, Decimal) and value == int(value) else float(value)
        case datetime():
            with suppress(OverflowError):
                value = value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
            return _TEXT, value.isoformat(" ").removesuffix(" 00:00:00")
        case date():
            return _TEXT, value.isoformat()
        case bytes() | memoryview():
            return _TEXT, value.hex()
        case dict() | list():
            return _TEXT, json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)
    return _TEXT, str(value)


def _sample_rows(rows: list[_Row], others: list[_Row]) -> str:
    known = {tuple(sorted(row)) for row in others}
    differing = [row for row in rows if tuple(sorted(row)) not in known] or rows
    plain = [[None if kind == _NULL else value for kind, value in row] for row in differing[:3]]
    return clip(json.dumps(plain, ensure_ascii=False)[1:-1] + ", …" * (len(differing) > 3), 200)
