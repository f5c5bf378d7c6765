"""Draws a report's guards: each one's interval against its margin, and its history."""

from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo
from itertools import groupby

import numpy as np
from markupsafe import Markup

from canaryloop.analysis.metrics.definitions import format_value
from canaryloop.analysis.rollouts.history import GuardPoint
from canaryloop.service.http.pages import guards
from canaryloop.service.http.pages.figures import Spec, chart, time_axis, upright, value_axis, wall_time
from canaryloop.service.http.pages.guards import Harm
from canaryloop.service.http.pages.times import time_text

_MARGIN_LINE = {"color": "--bad", "width": 1.5, "dash": "4px,3px"}
_ESTIMATE = {"color": "--tone", "line": {"color": "--surface", "width": 1.5}}


def interval_chart(harm: Harm, span: tuple[float, float], margin: str, alt_text: str) -> Markup:
    """Draw one guard, with worse to the right. An arrow stands for an end that is open, or beyond `span`."""
    left, right = span

    def inside(value: float) -> float:
        return float(min(max(value, left), right))

    def mark(part: str, value: float, marker: Spec) -> Spec:
        if value != inside(value):
            symbol = "triangle-left" if value < left else "triangle-right"
            part, marker = "open-end", {"symbol": symbol, "size": 10, "color": "--tone"}
        place = {"x": [inside(value)], "y": [0], "cliponaxis": False}
        return {"part": part, "mode": "markers", "marker": marker, "tips": [alt_text]} | place

    traces = []
    if harm.interval:
        bar = {"part": "interval", "mode": "lines", "line": {"color": "--tone", "width": 3}}
        traces.append(bar | {"x": [inside(end) for end in harm.interval], "y": [0, 0]})
        tick = {"symbol": "line-ns", "size": 8, "line": {"color": "--tone", "width": 2}}
        traces += [mark("end", end, tick) for end in harm.interval]
    if left <= harm.estimate <= right or not harm.interval:
        traces.append(mark("estimate", harm.estimate, _ESTIMATE | {"size": 11}))
    zone = {"type": "rect", "yref": "paper", "y0": 0, "y1": 1, "layer": "below", "line": {"width": 0}}
    label = {"yref": "paper", "y": 0, "yanchor": "top", "showarrow": False, "borderpad": 0}
    layout = {
        "margin": {"l": 7, "r": 7, "t": 1, "b": 16},
        "xaxis": {"range": span, "visible": False, "fixedrange": True},
        "yaxis": {"range": [-1, 1], "visible": False, "fixedrange": True},
        "hoverdistance": -1,
        "shapes": [
            zone | {"x0": left, "x1": 1, "fillcolor": "--ground"},
            zone | {"x0": 1, "x1": right, "fillcolor": "--bad-soft"},
            upright("zero", 0, "--muted") | {"layer": "below"},
            upright("margin", 1, "--bad") | {"layer": "below", "line": _MARGIN_LINE},
        ],
        "annotations": [
            label | {"x": 0, "xanchor": "right", "text": "0"},
            label | {"x": 1, "xanchor": "left", "text": f"margin {margin}"},
        ],
    }
    return chart(traces, layout, "strip", alt_text)


def history_chart(
    times: Sequence[datetime],
    points: Sequence[GuardPoint],
    sign: int,
    rollback_at: datetime | None,
    alt_text: str,
    zone: tzinfo = UTC,
) -> Markup:
    """Draw one guard over time. `sign` is that of a harmful difference, and at least one point has an estimate."""
    unit = points[0].unit
    scale = 100 if unit == "share" else 1
    estimates = scale * np.array([point.difference for point in points], dtype=float)
    margins = scale * sign * np.array([point.margin for point in points], dtype=float)
    # A margin that follows control's rate is only nominal until there is an estimate.
    margins[np.isnan(estimates)] = np.nan
    ends = [guards.with_infinite_ends(point.interval) or (np.nan, np.nan) for point in points]
    lower, upper = scale * np.array(ends, dtype=float).T
    bottom, top = map(float, _y_limits(estimates, margins, lower, upper))
    x = [wall_time(time, zone) for time in times]
    last = int(np.flatnonzero(np.isfinite(estimates))[-1])
    edge = np.full(len(x), top if sign > 0 else bottom)
    tips = [f"{time_text(time, zone)}\n{_tip(point, sign)}" for time, point in zip(times, points, strict=True)]
    line = {"mode": "lines", "x": x}
    traces = [
        *_areas("harmful", x, np.clip(margins, bottom, top), edge, {"fillcolor": "--bad-soft"}),
        *_areas(
            "band",
            x,
            np.clip(lower, bottom, top),
            np.clip(upper, bottom, top),
            {"fillcolor": "--tone", "opacity": 0.16},
        ),
        line | {"part": "margin", "y": margins.tolist(), "line": _MARGIN_LINE},
        line | {"part": "trend", "y": estimates.tolist(), "line": {"color": "--tone", "width": 2}, "tips": tips},
        {"part": "estimate", "mode": "markers", "marker": _ESTIMATE | {"size": 8}, "cliponaxis": False}
        | {"x": [x[last]], "y": [float(estimates[last])]},
    ]
    moments = [rollback_at] if rollback_at and min(times) <= rollback_at <= max(times) else []
    layout = {
        "hovermode": "x",
        "hoverdistance": -1,
        "xaxis": time_axis(range=[wall_time(min(times), zone), wall_time(max(times), zone)], nticks=5),
        "yaxis": value_axis(unit, signed=True, range=[bottom, top], showgrid=False),
        "shapes": [
            {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": 0, "y1": 0}
            | {"name": "zero", "line": {"color": "--muted", "width": 1}},
            *(upright("moment", wall_time(moment, zone), "--ink", 1.5, "dot") for moment in moments),
        ],
    }
    return chart(traces, layout, "small", alt_text)


def _tip(point: GuardPoint, sign: int) -> str:
    difference = format_value(point.difference, point.unit, signed=True)
    margin = format_value(point.margin and point.margin * sign, point.unit, signed=True)
    return f"{difference} ({guards.interval_text(point.interval, point.unit)})\nMargin {margin}"


def _areas(part: str, x: Sequence[str], one: np.ndarray, other: np.ndarray, look: Spec) -> list[Spec]:
    """Return the area between two lines, as a shape for each stretch on which both are known."""
    known = np.isfinite(one) & np.isfinite(other)
    stretches = [list(places) for is_known, places in groupby(range(len(x)), known.__getitem__) if is_known]
    return [
        {"part": part, "mode": "none", "fill": "toself", "x": [x[place] for place in (*places, *places[::-1])]}
        | {"y": [*one[places].tolist(), *other[places][::-1].tolist()]}
        | look
        for places in stretches
    ]


def _y_limits(*series: Sequence[float] | np.ndarray) -> tuple[float, float]:
    """Return limits that fit the latest values, and earlier ones in part: the first intervals dwarf the rest."""
    known = [finite for values in series if (finite := np.asarray(values)[np.isfinite(values)]).size]
    latest, everything = [0, *(values[-1] for values in known)], np.concatenate([[0], *known])
    extent = max(latest) - min(latest) or 1
    bottom, top = max(everything.min(), min(latest) - extent), min(everything.max(), max(latest) + extent)
    return bottom - extent / 8, top + extent / 8
