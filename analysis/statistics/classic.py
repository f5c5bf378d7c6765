"""Plain values and the fixed-sample test, with no weights or periods, so that anyone can check them."""

import numpy as np
from scipy.special import stdtr

from canaryloop.analysis.statistics.rows import Rows, Values


def plain_value(values: Values, sizes: Values | None = None, quantile: float | None = None) -> float | None:
    """The mean, the ratio of totals, or the quantile by nearest rank. None where there is nothing to divide by."""
    total = values.size if sizes is None else sizes.sum()
    if not total:
        return None
    return float(values.sum() / total if quantile is None else np.quantile(values, quantile, method="inverted_cdf"))


def single_look_p_value(rows: Rows, values: Values, sizes: Values | None = None) -> float | None:
    """Welch's two-sided test on each user's mean. None with under two users in a version, or no variation.

    Sizes must be positive.
    """
    users = rows.by_user
    totals, masses = users.totals(values), users.counts if sizes is None else users.totals(sizes)
    control, canary = (totals[arm][places] / masses[arm][places] for arm, places in enumerate(users.filled))
    counts = np.array([control.size, canary.size])
    if counts.min() < 2:
        return None
    variances = np.array([control.var(ddof=1), canary.var(ddof=1)]) / counts
    if np.sqrt(variances.sum()) <= 1e-12 * max(abs(control.mean()), abs(canary.mean())):
        return None
    shares = variances / variances.sum()
    statistic = abs(canary.mean() - control.mean()) / np.sqrt(variances.sum())
    return float(2 * stdtr(1 / np.sum(shares**2 / (counts - 1)), -statistic))
