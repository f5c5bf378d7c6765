"""Puts guards on one scale and into words, for the pages."""

from collections.abc import Iterable
from math import inf
from typing import NamedTuple

from canaryloop.analysis.comparison.guard_ranking import describe_span, harmful_sign, shown_status
from canaryloop.analysis.comparison.report import MetricResult, Unit
from canaryloop.analysis.metrics.definitions import format_value
from canaryloop.service.http.pages.texts import label

Interval = tuple[float | None, float | None]

# In margins. Beyond the widest span, one runaway guard would squeeze the others into a dot.
_NARROWEST_SPAN, _WIDEST_SPAN = (-1.5, 3.0), (-7.0, 27.0)


class Harm(NamedTuple):
    """A difference in margins, signed so that more is worse. The margin is at 1."""

    estimate: float
    interval: tuple[float, float] | None


def with_infinite_ends(interval: Interval | None) -> tuple[float, float] | None:
    return interval and (-inf if interval[0] is None else interval[0], inf if interval[1] is None else interval[1])


def harm_of(guard: MetricResult) -> Harm | None:
    if guard.difference is None or not guard.margin:
        return None
    scale = harmful_sign(guard) / guard.margin
    ends = [end * scale for end in with_infinite_ends(guard.interval) or ()]
    return Harm(guard.difference * scale, (min(ends), max(ends)) if ends else None)


def span_of(guards: Iterable[MetricResult]) -> tuple[float, float]:
    """Return the horizontal range that the charts of these guards share, so that their margins line up."""
    harms = filter(None, map(harm_of, guards))
    values = [1.08 * each for harm in harms for each in (harm.estimate, *(harm.interval or ())) if abs(each) < inf]
    left, right = max(min([*values, _NARROWEST_SPAN[0]]), _WIDEST_SPAN[0]), max([*values, _NARROWEST_SPAN[1]])
    # The margin's label needs a third of the width to its right.
    return left, min(max(right, 1 + (1 - left) * 0.6), _WIDEST_SPAN[1])


def margin_text(guard: MetricResult) -> str:
    """Format a guard's margin, with the sign of a harmful difference."""
    return format_value(guard.margin and guard.margin * harmful_sign(guard), guard.unit, signed=True)


def interval_text(interval: Interval | None, unit: Unit) -> str:
    low, high = (None if end is None else format_value(end, unit, signed=True) for end in interval or (None, None))
    if low and high:
        return f"{low} to {high}"
    return f"{low} or more" if low else f"{high} or less" if high else "no interval yet"


def p_text(p_value: float) -> str:
    return "p < 0.0001" if p_value < 0.0001 else f"p = {p_value:.2g}"


def describe(key: str, guard: MetricResult) -> str:
    """Describe in words all that a guard's chart shows."""
    difference = format_value(guard.difference, guard.unit, signed=True)
    interval = interval_text(guard.interval, guard.unit)
    status = " ".join(filter(None, [label(shown_status(guard)), describe_span(guard)]))
    return f"{key}: {status}. Difference {difference}, {interval}, margin {margin_text(guard)}."
