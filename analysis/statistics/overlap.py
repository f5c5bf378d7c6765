"""Which rows come from a time when both versions had traffic. Only those can tell harm from drift."""

import numpy as np

from canaryloop.analysis.statistics.design import BUCKET_SECONDS, Flags, Rows

# A version has paused if it is gone for this long, while so many users come to the other that chance cannot explain it.
_PAUSE_BUCKETS = 3600 // BUCKET_SECONDS
_PAUSE_LOG_ODDS = 14


def side_by_side(rows: Rows) -> Flags:
    """The rows in the span that both versions share, less those from a pause of the other version."""
    if rows.canary.all() or not rows.canary.any():
        return np.zeros_like(rows.canary)
    inside = _has_company(rows, canary=False) & _has_company(rows, canary=True)
    both = rows.canary[inside].any() and not rows.canary[inside].all()
    return inside if both else np.zeros_like(inside)


def mostly_apart(rows: Rows, inside: Flags) -> bool:
    """Whether both versions have rows, and over half of the canary's are not `inside`."""
    return bool(rows.canary.any() and not rows.canary.all() and inside[rows.canary].mean() < 0.5)


def _has_company(rows: Rows, *, canary: bool) -> Flags:
    """The rows from times when that version was running."""
    first = rows.bucket.min()
    buckets = np.flatnonzero(np.bincount(rows.bucket[rows.canary == canary] - first)) + first
    running: Flags = (rows.bucket >= buckets[0]) & (rows.bucket <= buckets[-1])
    long_gaps = np.diff(buckets) > _PAUSE_BUCKETS
    if not long_gaps.any():
        return running
    gap = np.searchsorted(buckets, rows.bucket, side="right") - 1
    suspects = np.flatnonzero(running & (rows.bucket != buckets[gap]))
    suspects = suspects[long_gaps[gap[suspects]]]
    users = int(rows.user.max()) + 1
    visitors = np.bincount(np.unique(gap[suspects] * users + rows.user[suspects]) // users, minlength=buckets.size)
    odds_against = -visitors * np.log(rows.users[not canary] / sum(rows.users))
    running[suspects[odds_against[gap[suspects]] > _PAUSE_LOG_ODDS]] = False
    return running
