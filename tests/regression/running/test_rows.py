from datetime import UTC, date, datetime
from decimal import Decimal
from functools import reduce
from itertools import permutations, repeat
from operator import add
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from canaryloop.regression.checks.rows import difference


@pytest.mark.parametrize(
    ("reference", "rows", "tolerance", "same"),
    [
        ([("a", 1), ("b", 2)], [{"n": 2, "who": "b"}, {"n": 1.0, "who": "a"}], 0, True),
        ([("a", 1), ("b", 2)], [("a", 2), ("b", 1)], 0, False),
        ([(1, 2), (3, 4)], [(2, 1), (3, 4)], 0, False),
        ([(1,), (1,), (2,)], [1, 2, 2], 0, False),
        ([(1,)], [(1, 1)], 0, False),
        ([], [], 0, True),
        ([(None,)], [0], 1, False),
        ([(0.3,)], [0.1 + 0.2], 0, True),
        ([(100.0,)], [100.001], 0.001, True),
        ([(100.0,)], [100.002], 0.001, False),
        ([(2026,)], [2025], 0.001, False),
        ([(2**62,)], [2**62 + 1], 0, False),
        ([(20260914080001,)], [20260914080002.0], 0, False),
        ([(12_345_678.90,)], [12_345_678.91], 0.001, False),
        ([("007",)], [7], 0, False),
        ([(Decimal("1.50"), True, date(2026, 9, 1))], [["1.5", 1, "2026-09-01T00:00:00"]], 0, True),
        ([(datetime(2026, 9, 1, 1, tzinfo=UTC),)], ["2026-09-01T09:00:00+08:00"], 0, True),
        ([(1.0, "b"), (1.0005, "a")], [(1.0005, "b"), (1.0, "a")], 0.001, True),
    ],
)
def test_rows_are_compared_by_value(reference, rows, tolerance, same):
    assert (difference(reference, rows, None, tolerance, 5) is None) == same


@pytest.mark.parametrize("price", ["0.1", "19.99", "1999.99", "88888.88"])
def test_the_rounding_of_a_million_payments_is_no_difference(price):
    total = reduce(add, repeat(float(price), 10**6))
    assert total != float(Decimal(price) * 10**6)
    assert difference([(Decimal(price) * 10**6,)], [total], None, 0, 5) is None


tables = st.integers(1, 4).flatmap(
    lambda size: st.tuples(*[st.lists(st.tuples(*[st.integers(0, 3)] * 3), min_size=size, max_size=size)] * 2)
)


@settings(max_examples=300)
@given(tables, st.integers(0, 2), st.sampled_from([None, [0], [0, 1, 2]]))
def test_it_agrees_with_trying_every_order(pair, tolerance, order):
    reference, rows = pair

    def close(first, second, columns):
        return all(abs(a[i] - b[i]) <= tolerance for a, b in zip(first, second, strict=True) for i in columns)

    turned = [[[row[i] for i in columns] for row in rows] for columns in permutations(range(3))]
    same = any(
        close(reference, table, order or []) and any(close(reference, each, range(3)) for each in permutations(table))
        for table in turned
    )
    assert (difference(reference, rows, order, tolerance, 5) is None) == same


@pytest.mark.parametrize("key", [lambda number: f"name {number}", lambda number: number % 7], ids=["unique", "shared"])
def test_many_rows_whose_numbers_sort_apart_are_compared_in_time(key):
    lot = Random(0)
    reference = [(lot.random(), key(number)) for number in range(5000)]
    rows = [(name, share + lot.uniform(-0.001, 0.001)) for share, name in reversed(reference)]
    assert difference(reference, rows, None, 0.001, 20) is None
