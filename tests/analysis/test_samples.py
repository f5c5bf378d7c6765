import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from canaryloop.analysis.samples import fixed_order

HASHES = st.sampled_from([0, 1, 2**32, 2**63, 2**64 - 1])
SECONDS = st.sampled_from([0, 1, 2**31, 2**32 - 1])


@given(st.lists(st.tuples(HASHES, SECONDS, st.integers(0, 2**64 - 1)), max_size=60))
def test_rows_are_ordered_by_user_then_second_then_identity(rows):
    columns = (np.array([row[place] for row in rows], kind) for place, kind in enumerate(["u8", "u4", "u8"]))

    assert [rows[place] for place in fixed_order(*columns)] == sorted(rows)
