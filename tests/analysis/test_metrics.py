import pytest

from canaryloop.analysis.metrics.definitions import METRICS, format_value
from tests.support import ROOT


def manual_row(metric):
    margin = metric.default_margin
    shown = "" if margin is None else f"{margin:.0%}" if metric.relative_margin else f"{margin * 100:g} points"
    if metric.least_margin:
        ends = dict.fromkeys(f"{end * 100:g}" for end in (metric.least_margin, metric.widest_margin))
        shown = f"watched: {' to '.join(ends)} points"
    return f"| `{metric.key}` | {metric.meaning} | {metric.better} | {shown} | {', '.join(metric.needs)} |"


def test_the_manual_lists_every_metric_as_it_is_declared():
    assert "\n".join(map(manual_row, METRICS)) in (ROOT / "docs/concepts/definitions.md").read_text()


@pytest.mark.parametrize(
    ("value", "unit", "signed", "text"),
    [
        (0.7282, "share", False, "72.8%"),
        (-0.255, "share", True, "-25.5 pt"),
        (0.0123, "usd", True, "+$0.0123"),
        (0.00002, "usd", False, "$0.000020"),
        (-1e-12, "usd", True, "+$0.0000"),
        (-0.000002, "usd", True, "-$0.000002"),
        (-0.0004, "share", True, "+0.0 pt"),
        (-0.4, "ms", True, "+0 ms"),
        (-0.001, "number", False, "0.00"),
        (12345.6, "ms", False, "12,346 ms"),
        (None, "number", False, "n/a"),
    ],
)
def test_values_read_in_their_unit(value, unit, signed, text):
    assert format_value(value, unit, signed=signed) == text
