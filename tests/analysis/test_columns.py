import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from canaryloop.analysis.comparison.columns import known_name, read_columns
from canaryloop.analysis.comparison.samples import fixed_order
from canaryloop.errors import UnavailableError

MANY = 150_000
HASHES = st.sampled_from([0, 1, 2**32, 2**63, 2**64 - 1])
SECONDS = st.sampled_from([0, 1, 2**31, 2**32 - 1])


def read(store, expressions, count):
    with store.connection() as connection:
        source = "FROM numbers({count:UInt64})"
        return read_columns(connection, {"number": "number"} | expressions, source, {"count": count})


@pytest.mark.parametrize("count", [1, MANY])
def test_every_row_comes_with_its_type_and_what_is_unknown(store, count):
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
    assert known_name("flag") not in columns


def test_no_rows_are_empty_columns_of_their_types(store):
    columns = read(store, {"flag": "toBool(number)", "sometimes": "if(number = 0, NULL, number / 2)"}, 0)
    assert [(each.size, each.dtype) for each in columns.values()] == [(0, "u8"), (0, bool), (0, float)]


def test_a_flag_whose_byte_is_over_one_is_set_and_leaves_the_next_alone(store):
    columns = read(store, {"odd": "reinterpret(toUInt8(number), 'Bool')", "next": "toBool(number > 9)"}, 4)
    assert (columns["odd"].tolist(), columns["next"].any()) == ([False, True, True, True], False)


def test_a_failure_after_the_first_blocks_is_no_shorter_result(store):
    with pytest.raises(UnavailableError, match="too far"):
        read(store, {"failing": f"throwIf(number = {MANY - 1}, 'too far')"}, MANY)

    assert read(store, {}, 3)["number"].tolist() == [0, 1, 2]


@given(st.lists(st.tuples(HASHES, SECONDS, st.integers(0, 2**32 - 1)), max_size=60))
def test_rows_are_ordered_by_user_then_second_then_identity(rows):
    columns = (np.array([row[place] for row in rows], kind) for place, kind in enumerate(["u8", "u4", "u4"]))

    assert [rows[place] for place in fixed_order(*columns)] == sorted(rows)
