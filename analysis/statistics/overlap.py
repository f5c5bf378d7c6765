"""Finds the rows from times when both versions had traffic. Only those can tell harm from drift."""

import numpy as np

from canaryloop.analysis.statistics.arrays import Flags
from canaryloop.analysis.statistics.rows import BUCKET_SECONDS, Rows

# A version has paused if it is gone for this long, while so many users come to the other that chance cannot explain it.
_PAUSE_BUCKETS = 3600 // BUCKET_SECONDS
_PAUSE_LOG_ODDS = 14


def side_by_side(rows: Rows) -> Flags:
    """Return a mask of the rows in the span that both versions share, outside any pause of either version."""
    if rows.canary.all() or not rows.canary.any():
        return np.zeros_like(rows.canary)
    cells = rows.cells
    inside = _running_buckets(rows, canary=False) & _running_buckets(rows, canary=True)
    if inside.all():
        return np.ones_like(rows.canary)
    flags: Flags = cells.for_rows(inside & cells.counts[:, inside].any(axis=1).all())
    return flags


def mostly_apart(rows: Rows, inside: Flags) -> bool:
    """Return whether both versions have rows, and over half of the canary's are not `inside`."""
    control, canary = rows.sizes
    return control > 0 and rows.count(inside)[1] < canary / 2


def _running_buckets(rows: Rows, *, canary: bool) -> Flags:
    """Return a mask of the buckets in which a version was running."""
    cells = rows.cells
    own = cells.buckets[cells.counts[int(canary)] > 0]
    running: Flags = (cells.buckets >= own[0]) & (cells.buckets <= own[-1])
    gap = np.searchsorted(own, cells.buckets, side="right") - 1
    suspect = running & (cells.buckets != own[gap]) & (np.diff(own, append=own[-1])[gap] > _PAUSE_BUCKETS)
    if not suspect.any():
        return running
    suspects, users = cells.for_rows(suspect), int(rows.user.max()) + 1
    visits = np.unique(cells.for_rows(gap)[suspects] * users + rows.user[suspects])
    odds_against = -np.bincount(visits // users, minlength=own.size) * np.log(rows.users[not canary] / sum(rows.users))
    running[suspect & (odds_against[gap] > _PAUSE_LOG_ODDS)] = False
    return running
