"""Tests the telemetry itself, since a broken canary often breaks its own. Each test may be repeated at any time."""

import numpy as np
from scipy.special import betaln

from canaryloop.analysis.statistics.arrays import Flags
from canaryloop.analysis.statistics.bounds import FEWEST_USERS, is_suspect, watch_mean
from canaryloop.analysis.statistics.design import USER_CORRELATION, Design, Sums, user_weights
from canaryloop.analysis.statistics.rows import Rows

COVERAGE_ALPHA = 0.01
SPLIT_ALPHA = 0.001
# Silence is suspect once this many events are overdue. A false alarm ends with the next one, and only delays.
OVERDUE_HANDOFFS = 6
OVERDUE_VISITS = 10
OVERDUE_OUTCOMES = 20
OVERDUE_REPORTS = 10
# Outcomes have stopped when they fall to this part of their usual share.
COLLAPSE = 0.25


def coverage_differs(design: Design, has_field: Flags) -> bool:
    """Return whether the share of rows that carry a field provably differs between the versions."""
    bounds = watch_mean(design.sums(has_field), COVERAGE_ALPHA)
    return min(design.rows.users) >= FEWEST_USERS and not bounds.lower <= 0 <= bounds.upper


def has_fallen(share: Sums, part: float) -> bool:
    """Return whether the canary's share is under this part of control's, and lower by more than the usual noise."""
    return is_suspect(share.mirrored(), (1 - part) * share.control)


def has_risen(share: Sums, factor: float) -> bool:
    """Return whether the canary's share is over this many times control's, and higher by more than the usual noise."""
    return is_suspect(share, (factor - 1) * share.control)


def overdue(rows: Rows, has_signal: Flags) -> float:
    """Return how many of a signal the canary should have sent since the bucket of its last one, or since it began.

    The expected rate is control's in the same time, or the canary's own earlier rate if that is lower.
    """
    last = rows.bucket.compress(has_signal & rows.canary).max(initial=-1)
    if not np.any(rows.canary & (rows.bucket > last)):
        return 0.0
    weights = user_weights(rows, USER_CORRELATION)
    mass, signals = weights.by_cell(), weights.by_cell(has_signal)
    since = np.flatnonzero(signals[1]).max(initial=-1) + 1
    rates = [
        signals[part].sum() / mass[part].sum() if mass[part].any() else otherwise
        for part, otherwise in ((np.s_[0, since:], 0.0), (np.s_[1, :since], 1.0))
    ]
    return float(mass[1, since:].sum() * min(rates))


def routed_by_session(sessions: Rows) -> bool:
    """Return whether users change version between sessions about as often as fresh draws would make them."""
    returns = np.diff(sessions.user) == 0
    switches = np.sum(returns & np.diff(sessions.canary))
    if switches < FEWEST_USERS:
        return False
    share = sessions.canary.mean()
    return bool(switches > 0.8 * returns.sum() * 2 * share * (1 - share))


def split_differs(canary: int, total: int, share: float, stretches: int) -> bool:
    """Return whether `canary` of `total` draws rules out the declared share, which is one of `stretches` declared.

    The test is a Bayes factor, after Lindon and Malek (arXiv 2011.03567).
    """
    if not 1e-6 < share < 1 - 1e-6:
        return False
    first, second = np.array([share, 1 - share]) * 4 / min(share, 1 - share)
    mixed = betaln(first + canary, second + total - canary) - betaln(first, second)
    declared = canary * np.log(share) + (total - canary) * np.log1p(-share)
    return bool(mixed - declared > np.log(stretches / SPLIT_ALPHA))
