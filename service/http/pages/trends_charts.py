"""Draws the charts of the page of trends: a metric by version, the tools' failures and latency, and spend by model."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from statistics import median
from typing import NamedTuple

from markupsafe import Markup

from canaryloop.analysis.metrics.definitions import Metric, format_value
from canaryloop.analysis.sessions.session_filter import SessionFilter
from canaryloop.analysis.trends.models import SpendTrend
from canaryloop.analysis.trends.reading import ToolTotals
from canaryloop.analysis.trends.series import Row
from canaryloop.phrases import counted
from canaryloop.service.http.pages.figures import Size, Spec, chart, time_axis, upright, value_axis, wall_time
from canaryloop.service.http.pages.templating import sessions_link
from canaryloop.service.http.pages.times import time_text
from canaryloop.service.http.pages.trends_axis import Axis, Mark

MOST_LINES = 8
"""As many as `charts.css` has colours."""
_MOST_TOOL_LINES = 5
# A line whose points rest on so few is mostly noise, and is drawn faintly beside one that rests on more.
_FEW = 30
_MOST_DOTTED_STEPS = 60


class Value(NamedTuple):
    value: float
    tip: str
    size: int


@dataclass(frozen=True)
class Line:
    """One version's, tool's or model's values by the place of their step."""

    name: str
    color: int
    sessions: SessionFilter
    version: str | None = None
    values: dict[int, Value] = field(default_factory=dict)


@dataclass(frozen=True)
class Panel:
    """A chart with all that stands around it."""

    key: str
    """What `metric` is in the address of its table."""
    title: str
    meaning: str
    unit: str
    explained: str
    """The key of the metric that "Why?" asks about."""
    axis: Axis
    lines: list[Line]
    stacked: bool = False


def metric_panel(metric: Metric, rows: Sequence[Row], versions: list[str], axis: Axis, chosen: SessionFilter) -> Panel:
    lines = {
        version: Line(version, color, chosen.model_copy(update={"version": version}).showing(metric.key), version)
        for color, version in enumerate(versions)
    }
    for start, version, value, sessions in rows:
        if version in lines:
            tip = f"{format_value(value, metric.unit)} of {counted(sessions, 'session')}"
            lines[version].values[axis.place(start)] = Value(value, tip, sessions)
    title = metric.key if ":" in metric.key else metric.label
    drawn = [line for line in lines.values() if line.values]
    return Panel(metric.key, title, f"The {metric.meaning}.", metric.unit, metric.key, axis, drawn)


def tool_panels(rows: Sequence[Row], axis: Axis, chosen: SessionFilter) -> tuple[Panel, Panel]:
    """Return the failures of the tools that failed most, and the latency of those that took most time."""
    totals: dict[str, dict[int, ToolTotals]] = defaultdict(lambda: defaultdict(ToolTotals))
    failures, times = Counter[str](), Counter[str]()
    for start, _, tool, *numbers in rows:
        totals[tool][axis.place(start)].add(*numbers)
    for tool, steps in totals.items():
        failures[tool] = sum(each.failures for each in steps.values())
        times[tool] = round(sum(each.total_ms for each in steps.values()))
    failing, slow = [], []
    for color, (tool, _) in enumerate((+failures).most_common(_MOST_TOOL_LINES)):
        failing.append(line := Line(tool, color, chosen.model_copy(update={"failing_tool": tool})))
        for place, each in totals[tool].items():
            share = each.failures / each.calls
            tip = f"{format_value(share, 'share')}: {each.failures:,} of {counted(each.calls, 'call')} failed"
            line.values[place] = Value(share, tip, _FEW)
    for color, (tool, _) in enumerate((+times).most_common(_MOST_TOOL_LINES)):
        slow.append(line := Line(tool, color, chosen.model_copy(update={"tool": tool, "sort": "latency"})))
        for place, each in totals[tool].items():
            if each.mean_ms is not None:
                tip = f"{format_value(each.mean_ms, 'ms')} over {counted(each.timed_calls, 'call')}"
                line.values[place] = Value(each.mean_ms, tip, _FEW)
    failed = "The share of each tool's calls that failed, for the tools that failed most."
    took = "The mean milliseconds of a call, for the tools that took most time."
    return (
        Panel("tool_failures", "Failures by tool", failed, "share", "tool_error", axis, failing),
        Panel("tool_latency", "Latency by tool", took, "ms", "latency_p95", axis, slow),
    )


def spend_panel(spend: SpendTrend, axis: Axis, chosen: SessionFilter) -> Panel:
    """Return the spend of the dearest models, and of all others together."""
    totals: dict[str, float] = defaultdict(float)
    for point in spend.points:
        totals[point.model] += point.usd or 0
    ranked, dearest = sorted(totals, key=lambda model: -totals[model]), chosen.showing("cost")
    named = ranked if len(ranked) <= MOST_LINES else ranked[: MOST_LINES - 1]
    lines = {
        model: Line(model or "(no model)", color, dearest.model_copy(update={"model": model or None}))
        for color, model in enumerate(named)
    }
    others = Line("(other models)", MOST_LINES - 1, dearest)
    for point in spend.points:
        if point.usd is not None:
            values, place = lines.get(point.model, others).values, axis.place(int(point.time.timestamp()))
            before = values.get(place, Value(0, "", 0))
            usd, turns = before.value + point.usd, before.size + point.turns - point.unpriced_turns
            values[place] = Value(usd, f"{format_value(usd, 'usd')} for {counted(turns, 'turn')}", turns)
    drawn = [line for line in (*lines.values(), others) if line.values]
    meaning = "The cost of each day's turns, by model."
    return Panel("spend", "Spend", meaning, "usd", "cost", axis, drawn, stacked=True)


def draw(panel: Panel, agent: str, marks: Sequence[Mark], size: Size) -> Markup:
    axis, marks = panel.axis, () if panel.stacked else marks
    sizes = [median(each.size for each in line.values.values()) for line in panel.lines]
    traces = [
        _trace(panel, line, faint=own < _FEW <= max(sizes)) | {"link": sessions_link(agent, line.sessions)}
        for line, own in zip(panel.lines, sizes, strict=True)
    ]
    first, last = (datetime.fromtimestamp(axis.starts[place], UTC) for place in (0, axis.size - 1))
    first, last = min([first, *(mark.time for mark in marks)]), max([last, *(mark.time for mark in marks)])
    half = (datetime.fromtimestamp(axis.starts[1], UTC) - datetime.fromtimestamp(axis.starts[0], UTC)) / 2
    layout: Spec = {
        "xaxis": time_axis(range=[wall_time(first - half, axis.zone), wall_time(last + half, axis.zone)]),
        "yaxis": value_axis(panel.unit, **_value_range(panel)),
        "barmode": "stack",
        "dragmode": "select",
        "selectdirection": "h",
        "margin": {"l": 8, "r": 16, "t": 22 if size == "large" and marks else 8, "b": 8},
        "shapes": [upright("rollout", wall_time(mark.time, axis.zone), "--muted", dash="dot") for mark in marks],
    }
    # The library takes a drag only along an axis that is not fixed. It still zooms neither.
    layout["xaxis"] |= {"fixedrange": False}
    if axis.starts[1] - axis.starts[0] > 3600 and axis.size <= 14:
        # Left to itself, the library would put hours between a few days.
        layout["xaxis"] |= {"dtick": 86_400_000 * math.ceil(axis.size / 4)}
    if marks:
        traces.append(_marks_trace(marks, axis, labelled=size == "large"))
        layout["yaxis2"] = {"overlaying": "y", "range": [0, 1], "visible": False, "fixedrange": True}
    values = [each.value for line in panel.lines for each in line.values.values()]
    low, high = (format_value(end(values), panel.unit) for end in (min, max))
    alt_text = f"{panel.title} over time, from {low} to {high}. The arrow keys read its points."
    return chart(traces, layout, size, alt_text, steps=axis.id)


def _value_range(panel: Panel) -> Spec:
    """Return the limits of the axis of values. One flat line would otherwise lie amid values that cannot occur."""
    values = {each.value for line in panel.lines for each in line.values.values()}
    if len(values) == 1 and panel.unit == "share":
        return {"range": [-0.03, 1.03]}
    return {"rangemode": "tozero"} if len(values) == 1 else {}


def _trace(panel: Panel, line: Line, *, faint: bool) -> Spec:
    values, color = [line.values.get(place) for place in range(panel.axis.size)], f"--series-{line.color}"
    trace: Spec = {
        "name": line.name,
        "version": line.version,
        "y": [each and float(f"{each.value:.5g}") for each in values],
        "tips": [each and each.tip for each in values],
    }
    if panel.stacked:
        return trace | {"type": "bar", "marker": {"color": color}, "width": 0.8 * 86_400_000}
    has_lone_point = any(place - 1 not in line.values and place + 1 not in line.values for place in line.values)
    return trace | {
        "mode": "lines+markers" if has_lone_point or panel.axis.size <= _MOST_DOTTED_STEPS else "lines",
        "line": {"color": color, "width": 1 if faint else 1.75},
        "marker": {"color": color, "size": 3 if faint else 4},
        "opacity": 0.5 if faint else 1,
    }


def _marks_trace(marks: Sequence[Mark], axis: Axis, *, labelled: bool) -> Spec:
    # A word that would run into the one before is left to the tooltip.
    room = (axis.starts[-1] - axis.starts[0]) / 8
    words, written = [], float("-inf")
    for mark in marks:
        fits = labelled and mark.time.timestamp() - written >= room
        words.append(mark.word if fits else "")
        written = mark.time.timestamp() if fits else written
    return {
        "mode": "markers+text",
        "x": [wall_time(mark.time, axis.zone) for mark in marks],
        "y": [1] * len(marks),
        "yaxis": "y2",
        "cliponaxis": False,
        "marker": {"symbol": "triangle-down", "size": 9, "color": "--ink"},
        "text": words,
        "textposition": "top center",
        "tips": [f"{time_text(mark.time, axis.zone)}\n{mark.text}" for mark in marks],
        "link": [mark.link for mark in marks],
    }
