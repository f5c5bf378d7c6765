"""Lists what could have changed between the sides and so have brought about a harm."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from canaryloop.analysis.explanation.cause import Change, Suspect
from canaryloop.analysis.explanation.harm import Harm
from canaryloop.analysis.explanation.observations import Calls
from canaryloop.analysis.statistics.arrays import Floats, Indexes

_NEARLY_ALL = 0.95


@dataclass(frozen=True)
class Shift:
    """A quantity that may differ between the sides. Its figure is the total of `amounts` over that of `per`."""

    suspect: Suspect
    change: Change
    measure: str
    unit: str
    rows: Indexes
    """The rows on which the quantity is defined."""
    amounts: Floats
    per: Floats | None = None

    @property
    def values(self) -> Floats:
        return self.amounts if self.per is None else self.amounts / np.maximum(self.per, 1)

    @property
    def tested(self) -> Floats:
        """The values as they are tested. The logarithm keeps a few long waits from drowning a rise in time."""
        return np.log1p(self.values) if self.change == "slower" else self.values

    @property
    def may_fall(self) -> bool:
        """Whether less of it could do harm too."""
        return self.change in ("calls", "share")


def count_tests(harm: Harm) -> int:
    """Return the most one-sided tests that the search of a metric makes."""
    observed = harm.observed
    return 5 * len(observed.calls) + len(observed.errors) + 3 * len(observed.segments)


def list_shifts(harm: Harm, handoff_tools: Collection[str], *, side_by_side: bool) -> Iterator[Shift]:
    """Yield the candidates one at a time, since each has an array of all rows."""
    observed, rows, table = harm.observed, harm.rows, harm.observed.table
    for calls in observed.calls:
        if calls.failed.any():
            failed, made = observed.count(calls.row, calls.failed), observed.count(calls.row)
            yield Shift(
                calls.tool, "fails", "share of its calls that fail", "share", _callers(harm, calls), failed, made
            )
    if not harm.is_evident:
        return
    for error, having in observed.errors:
        yield Shift(error, "occurs", f"share of {table} that have it", "share", rows, observed.count(having))
    for calls in observed.calls:
        if calls.tool.value not in handoff_tools:
            # By turn, or longer sessions would make a cause of every tool.
            per, noun = (None, "session") if harm.metric.key == "steps" else (observed.turn_counts, "turn")
            yield Shift(calls.tool, "calls", f"calls per {noun}", "number", rows, observed.count(calls.row), per)
    for suspect, having in observed.segments:
        # A router gives both versions the same users, but a version chooses its model and may set an attribute.
        if suspect.kind in ("model", "attribute") or not side_by_side:
            yield Shift(suspect, "share", f"share of {table}", "share", rows, observed.count(having))
    if harm.metric.unit == "ms":
        yield from _times(harm)


def list_segments(harm: Harm, handoff_tools: Collection[str]) -> Iterator[tuple[Suspect, Indexes]]:
    """Yield the groups of rows that a harm could be confined to. The callers of a tool are such a group."""
    for suspect, rows in harm.observed.segments:
        yield suspect, harm.among(rows)
    for calls in harm.observed.calls:
        if calls.tool.value not in handoff_tools:
            yield calls.tool, _callers(harm, calls)


def _callers(harm: Harm, calls: Calls) -> Indexes:
    return harm.among(np.unique(calls.row))


def _times(harm: Harm) -> Iterator[Shift]:
    observed = harm.observed
    for calls in observed.calls:
        timed = np.isfinite(calls.milliseconds)
        row = calls.row[timed]
        spent, made = observed.count(row, calls.milliseconds[timed]), observed.count(row)
        yield Shift(calls.tool, "slower", "mean time of a call", "ms", harm.among(np.unique(row)), spent, made)
    # One of several models is a segment, and has to stand out from the others.
    for model, having in observed.models:
        if having.size >= _NEARLY_ALL * observed.size:
            outside = observed.time_outside_tools
            rows = harm.among(having[np.isfinite(outside[having])])
            yield Shift(model, "slower", "mean time of a turn outside tools", "ms", rows, np.nan_to_num(outside))
