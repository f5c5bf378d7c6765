"""Draws charts as inline SVG. matplotlib, which is slow to import, lays them out, and `report.css` styles them.

Only numbers and times are drawn. Names stay in the HTML around a chart, where any script shows and long ones wrap.
"""

import io
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import lru_cache
from xml.etree import ElementTree

import matplotlib.style
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from canaryloop.analysis.metrics.definitions import format_value
from canaryloop.analysis.rollouts.history import GuardPoint
from canaryloop.service.http.pages import guards
from canaryloop.service.http.pages.guards import Harm

_PIXELS_AN_INCH = 72
_WIDTH = 360
# matplotlib's settings are global.
_drawing = threading.Lock()


@lru_cache(maxsize=256)
def interval_chart(harm: Harm, span: tuple[float, float], margin: str, alt_text: str) -> Markup:
    """Draw one guard, with worse to the right. An arrow stands for an end that is open, or beyond `span`."""
    left, right = span
    with _axes(46, (0.02, 0.34, 0.96, 0.64), alt_text) as axes:
        axes.set(xlim=span, ylim=(-1, 1))
        axes.set_axis_off()
        axes.axvspan(left, 1, gid="allowed")
        axes.axvspan(1, right, gid="harmful")
        axes.axvline(0, gid="zero")
        axes.axvline(1, gid="margin")
        axes.text(0, -1.85, "0", ha="right", gid="tick")
        axes.text(1, -1.85, f"margin {margin}", ha="left", gid="tick", parse_math=False)
        if harm.interval:
            ends = np.clip(harm.interval, left, right)
            axes.plot(ends, [0, 0], gid="interval")
            for end, drawn in zip(harm.interval, ends, strict=True):
                marker, name = ("|", "end") if end == drawn else ("<" if end < left else ">", "open-end")
                axes.plot(drawn, 0, linestyle="", marker=marker, markersize=10, gid=name, clip_on=False)
        if left <= harm.estimate <= right:
            axes.plot(harm.estimate, 0, linestyle="", marker="o", markersize=10, gid="estimate", clip_on=False)
        elif not harm.interval:
            marker = "<" if harm.estimate < left else ">"
            axes.plot(
                np.clip(harm.estimate, left, right), 0, linestyle="", marker=marker, gid="open-end", clip_on=False
            )
        return _svg(axes, alt_text)


def history_chart(
    times: Sequence[datetime], points: Sequence[GuardPoint], sign: int, rollback_at: datetime | None, alt_text: str
) -> Markup:
    """Draw one guard over time. `sign` is that of a harmful difference, and at least one point has an estimate."""
    estimates = np.array([point.difference for point in points], dtype=float)
    margins = sign * np.array([point.margin for point in points], dtype=float)
    # A margin that follows control's rate is only nominal until there is an estimate.
    margins[np.isnan(estimates)] = np.nan
    lower, upper = np.array([guards.with_infinite_ends(point.interval) or (np.nan, np.nan) for point in points]).T
    bottom, top = _y_limits(estimates, margins, lower, upper)
    days = np.array([time.astimezone(UTC).replace(tzinfo=None) for time in times], dtype="datetime64[ms]")
    with _axes(170, (0.2, 0.14, 0.74, 0.82), alt_text) as axes:
        axes.set(xlim=(days.min(), days.max()), ylim=(bottom, top))
        axes.fill_between(days, np.clip(margins, bottom, top), top if sign > 0 else bottom, gid="harmful")
        axes.fill_between(days, np.clip(lower, bottom, top), np.clip(upper, bottom, top), gid="band")
        axes.axhline(0, gid="zero")
        axes.plot(days, margins, gid="margin")
        axes.plot(days, estimates, gid="trend")
        last = np.flatnonzero(np.isfinite(estimates))[-1]
        axes.plot(days[last], estimates[last], linestyle="", marker="o", markersize=7, gid="estimate", clip_on=False)
        if rollback_at in times:
            moment = days[times.index(rollback_at)]
            axes.plot([moment, moment], [bottom, top], gid="moment")
        dates = AutoDateLocator(UTC, minticks=2, maxticks=6)  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_locator(dates)
        axes.xaxis.set_major_formatter(_time_labels(dates))
        axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        unit = points[0].unit
        axes.yaxis.set_major_formatter(lambda value, _: format_value(value, unit, signed=True) if value else "0")
        axes.tick_params(length=0, pad=6)
        axes.spines[["top", "right", "left"]].set_visible(False)
        axes.spines["bottom"].set_gid("axis")
        return _svg(axes, alt_text)


def _time_labels(dates: AutoDateLocator) -> ConciseDateFormatter:
    formats = ["%Y", "%b", "%b %d", "%H:%M", "%H:%M", "%H:%M:%S"]
    zero_formats = ["%Y", "%Y", "%b %d", "%b %d", "%H:%M", "%H:%M:%S"]
    return ConciseDateFormatter(dates, UTC, formats, zero_formats=zero_formats, show_offset=False)  # type: ignore[no-untyped-call]


def _y_limits(*series: Sequence[float] | np.ndarray) -> tuple[float, float]:
    """Return limits that fit the latest values, and earlier ones in part: the first intervals dwarf the rest."""
    known = [finite for values in series if (finite := np.asarray(values)[np.isfinite(values)]).size]
    latest, everything = [0, *(values[-1] for values in known)], np.concatenate([[0], *known])
    extent = max(latest) - min(latest) or 1
    bottom, top = max(everything.min(), min(latest) - extent), min(everything.max(), max(latest) + extent)
    return bottom - extent / 8, top + extent / 8


@contextmanager
def _axes(height: int, place: tuple[float, float, float, float], salt: str) -> Iterator[Axes]:
    """Yield new axes, ignoring any matplotlibrc. `salt` keeps the ids of a page's charts apart."""
    with _drawing, matplotlib.style.context(["default", {"svg.fonttype": "none", "svg.hashsalt": salt}]):
        yield Figure((_WIDTH / _PIXELS_AN_INCH, height / _PIXELS_AN_INCH), frameon=False).add_axes(place)


def _svg(axes: Axes, alt_text: str) -> Markup:
    """Return the figure as SVG. The pages' policy forbids style attributes, so each part gets its name as a class."""
    axes.patch.set_visible(False)
    written = io.BytesIO()
    figure = axes.get_figure(root=True)
    assert figure
    figure.savefig(written, format="svg")
    root = ElementTree.fromstring(written.getvalue())
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        element.attrib = {name.rpartition("}")[2]: value for name, value in element.attrib.items()}
        if anchor := re.search(r"text-anchor: (\w+)", element.attrib.pop("style", "")):
            element.set("text-anchor", anchor[1])
        if element.tag == "g" and "id" in element.attrib:
            element.set("class", element.attrib.pop("id"))
        element[:] = [child for child in element if not child.tag.endswith(("}style", "}metadata"))]
    root.attrib = {"class": "chart", "viewBox": root.attrib["viewBox"], "role": "img", "aria-label": alt_text}
    return Markup(ElementTree.tostring(root, encoding="unicode"))
