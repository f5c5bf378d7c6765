from itertools import pairwise

import pytest
from scipy import stats

from canaryloop_client import assign

USERS = range(20_000)


def canaries(share, salt="v2"):
    return {user for user in USERS if assign(user, share, salt) == "canary"}


def test_raising_the_share_only_moves_users_to_the_canary_and_evenly():
    groups = [canaries(tenths / 10) for tenths in range(11)]
    assert (groups[0], groups[-1]) == (set(), set(USERS))
    steps = list(pairwise(groups))
    assert all(lower < higher for lower, higher in steps)
    assert stats.chisquare([len(higher - lower) for lower, higher in steps]).pvalue > 0.01


def test_salts_are_independent():
    assert stats.binomtest(len(canaries(0.5, "v2") & canaries(0.5, "v3")), len(USERS), 0.25).pvalue > 0.01


def test_a_number_and_its_digits_are_one_user():
    assert all(assign(user, 0.5, "v2") == assign(str(user), 0.5, "v2") for user in range(100))


@pytest.mark.parametrize(("user", "share"), [("u", 10), ("u", "5%"), ("u", float("nan")), ("u", None), (None, 1)])
def test_a_wrong_call_chooses_control_and_says_so_once(user, share, caplog):
    assert [assign(user, share, "v2") for _ in range(2)] == ["control"] * 2
    assert len(caplog.messages) == 1
