import numpy as np
import pytest

from canaryloop.analysis.comparison.columns import known_name, read_columns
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

    number = columns["number"]
    assert np.array_equal(np.sort(number), np.arange(count))
    assert [columns[name].dtype for name in ("number", *expressions)] == ["u8", bool, float, bool, "u8"]
    assert np.array_equal(columns["flag"], number % 2 == 1)
    assert np.array_equal(columns["digest"], ~(number % 2))
    assert np.array_equal(columns["sometimes"], np.where(number % 3, number / 2, 0))
    assert np.array_equal(columns[known_name("sometimes")], number % 3 > 0)
    assert np.array_equal(columns[known_name("unsure")], number % 5 > 0)
    assert columns.known("flag") is None


def test_flags_that_share_bytes_stay_apart_and_move_with_their_rows(store):
    divisors = range(2, 15)
    flags = {f"by {each}": f"if(number % {each + 20} = 0, NULL, toBool(number % {each} = 0))" for each in divisors}
    columns = read(store, flags, 1000)
    columns.keep(np.arange(1000)[::-1])
    columns = columns.at(np.arange(500))

    number = np.arange(999, 499, -1)
    for each in divisors:
        known = number % (each + 20) > 0
        assert np.array_equal(columns.known(f"by {each}"), known)
        assert np.array_equal(columns[f"by {each}"], known & (number % each == 0))
    assert columns.at(np.array([2])).known("by 2") is None


def test_a_flag_whose_byte_is_over_one_is_set_and_leaves_the_next_alone(store):
    columns = read(store, {"odd": "reinterpret(toUInt8(number), 'Bool')", "next": "toBool(number > 9)"}, 4)
    assert (columns["odd"].tolist(), columns["next"].any()) == ([False, True, True, True], False)


def test_a_failure_after_the_first_blocks_is_no_shorter_result(store):
    with pytest.raises(UnavailableError, match="too far"):
        read(store, {"failing": f"throwIf(number = {MANY - 1}, 'too far')"}, MANY)

    assert read(store, {}, 3)["number"].tolist() == [0, 1, 2]
