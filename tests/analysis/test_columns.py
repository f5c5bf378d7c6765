import numpy as np
import pytest

from canaryloop.analysis.columns import read_columns
from canaryloop.errors import UnavailableError

MANY = 300_000


def read(store, expressions, count):
    with store.connection() as connection:
        source = "FROM numbers({count:UInt64})"
        return read_columns(connection, {"number": "number"} | expressions, source, {"count": count}, np.argsort)


@pytest.mark.parametrize("count", [0, 1, MANY])
def test_every_row_comes_with_its_type_and_what_is_unknown(store, count):
    """ClickHouse has no estimate of these rows, so they also outgrow the room that was made."""
    expressions = {
        "flag": "toBool(number % 2)",
        "sometimes": "if(number % 3 = 0, NULL, number / 2)",
        "unsure": "if(number % 5 = 0, NULL, true)",
        "digest": "toLowCardinality(bitNot(number % 2 + toUInt64(0)))",
    }
    columns = read(store, expressions, count)

    number = columns["number"].values
    assert np.array_equal(np.sort(number), np.arange(count))
    assert [column.values.dtype for column in columns.values()] == ["u8", bool, float, bool, "u8"]
    assert np.array_equal(columns["flag"].values, number % 2 == 1)
    assert np.array_equal(columns["digest"].values, ~(number % 2))
    assert np.array_equal(columns["sometimes"].values, np.where(number % 3, number / 2, 0))
    assert np.array_equal(columns["sometimes"].known, number % 3 > 0)
    assert np.array_equal(columns["unsure"].known, number % 5 > 0)
    assert columns["flag"].known is None


def test_a_failure_after_the_first_blocks_is_no_shorter_result(store):
    with pytest.raises(UnavailableError, match="too far"):
        read(store, {"failing": f"throwIf(number = {MANY - 1}, 'too far')"}, MANY)

    assert read(store, {}, 3)["number"].values.tolist() == [0, 1, 2]
