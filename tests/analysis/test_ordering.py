import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from canaryloop.analysis.comparison.ordering import fixed_order, rough_order

HASHES = st.sampled_from([0, 1, 2**32, 2**63, 2**64 - 1])
SECONDS = st.sampled_from([0, 1, 2**31, 2**32 - 1])


@given(st.lists(st.tuples(HASHES, SECONDS, st.integers(0, 2**32 - 1)), max_size=60))
def test_rows_are_ordered_by_user_then_second_then_identity(rows):
    columns = (np.array([row[place] for row in rows], kind) for place, kind in enumerate(["u8", "u4", "u4"]))

    assert [rows[place] for place in fixed_order(*columns)] == sorted(rows)


@pytest.mark.parametrize("in_runs", [False, True])
def test_rows_that_fill_several_ranges_are_ordered_as_numpy_orders_them(in_runs):
    rng = np.random.default_rng(0)
    users = rng.integers(2**64, size=20_000, dtype="u8")
    unit = rng.choice(np.concatenate([users, users ^ 1]), 200_000)
    second = rng.choice(np.array([0, 1, 2**16, 2**16 + 1, 2**32 - 1], "u4"), unit.size)
    identity = rng.permutation(unit.size).astype("u4")
    if in_runs:
        unit = np.concatenate([block[rough_order(block)] for block in np.split(unit, 4)])

    assert np.array_equal(fixed_order(unit, second, identity), np.lexsort((identity, second, unit)))
