import pytest

from canaryloop.analysis.metrics.definitions import format_value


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
