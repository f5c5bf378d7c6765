"""Writes a plotly figure as the element that `static/charts.js` draws, in the look that all charts share.

A colour is the name of a variable of the style sheets, such as `--bad`. The library draws only numbers and times.
A trace's `name` and its `tips`, one for each point, are shown on hover as plain text.
"""

from datetime import datetime, tzinfo
from typing import Any, Literal

import msgspec
from markupsafe import Markup

Spec = dict[str, Any]
Size = Literal["strip", "small", "large"]

_AXIS = {"fixedrange": True, "zeroline": False, "gridcolor": "--line", "linecolor": "--edge", "automargin": True}
_VALUE_TICKS: dict[str, Spec] = {
    "share": {"tickformat": ".2~%"},
    "usd": {"tickformat": "$,~g"},
    "ms": {"tickformat": ",~f", "ticksuffix": " ms"},
}
_DIFFERENCE_TICKS: dict[str, Spec] = {
    "share": {"tickformat": "+~g", "ticksuffix": " pt"},
    "usd": {"tickformat": "+$,~g"},
    "ms": {"tickformat": "+,~f", "ticksuffix": " ms"},
}
_TIME_TICKS = [
    {"dtickrange": [None, 59_999], "value": "%H:%M:%S"},
    {"dtickrange": [60_000, 86_399_999], "value": "%H:%M\n%b %-d"},
    {"dtickrange": [86_400_000, None], "value": "%b %-d"},
]
_IN_ATTRIBUTE = str.maketrans({"'": "\\u0027", "<": "\\u003c", ">": "\\u003e", "&": "\\u0026"})


def chart(traces: list[Spec], layout: Spec, size: Size, alt_text: str, *, steps: str = "") -> Markup:
    """Return a chart's element. `steps` is the id of the JSON with the times of those traces that have no `x`.

    A chart with steps is one to explore: it takes the focus, and is drawn only once it comes near the screen.
    """
    shared = {
        "showlegend": False,
        "hovermode": "closest",
        "dragmode": False,
        "margin": {"l": 8, "r": 12, "t": 8, "b": 8},
    }
    figure = {"data": traces, "layout": shared | layout}
    role = Markup('role="application" tabindex="0" data-steps="{}"').format(steps) if steps else Markup('role="img"')
    element = Markup("""<canary-chart class="chart {}" {} aria-label="{}" data-figure='{}'></canary-chart>""")
    return element.format(size, role, alt_text, as_json(figure))


def as_json(value: object) -> Markup:
    """Return JSON that is safe in a script element and between single quotes. A number that is not finite is null."""
    return Markup(msgspec.json.encode(value).decode().translate(_IN_ATTRIBUTE))


def time_axis(**more: Any) -> Spec:
    ticks = {"tickformatstops": _TIME_TICKS, "tickangle": 0}
    return _AXIS | {"type": "date", "showgrid": False, "showline": True} | ticks | more


def value_axis(unit: str, *, signed: bool = False, **more: Any) -> Spec:
    """Return an axis of values, or of `signed` differences, which for shares must be given in points."""
    ticks = (_DIFFERENCE_TICKS if signed else _VALUE_TICKS).get(unit, {})
    return _AXIS | {"type": "linear", "nticks": 6, "ticklabelstandoff": 4} | ticks | more


def wall_time(time: datetime, zone: tzinfo) -> str:
    """Return a time as the library takes it, which knows no zones."""
    return time.astimezone(zone).replace(tzinfo=None).isoformat(" ").removesuffix(":00")


def upright(name: str, x: float | str, color: str, width: float = 1, dash: str = "solid") -> Spec:
    """Return a line from the bottom of a chart to its top."""
    line = {"color": color, "width": width, "dash": dash}
    return {"name": name, "type": "line", "x0": x, "x1": x, "yref": "paper", "y0": 0, "y1": 1, "line": line}
