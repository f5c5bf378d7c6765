"""Plain values and the fixed-sample test, with no weights or periods, so that anyone can check them."""

import numpy as np
from scipy.special import stdtr

from canaryloop.analysis.statistics.rows import Floats, Indexes, Rows, Values, mostly_set, sum_of_products


def plain_value(values: Values, sizes: Values | None = None, quantile: float | None = None) -> float | None:
    """The mean, the ratio of totals, or the quantile by nearest rank. None where there is nothing to divide by."""
    total = values.size if sizes is None else sizes.sum()
    if not total:
        return None
    return float(values.sum() / total if quantile is None else np.quantile(values, quantile, method="inverted_cdf"))


def plain_values(rows: Rows, values: Values, sizes: Values | None = None) -> list[float | None]:
    """Control's and the canary's."""
    if values.dtype == bool and sizes is None:
        on_canary = np.count_nonzero(np.logical_and(values, rows.canary))
        counts = (np.count_nonzero(values) - on_canary, on_canary)
        return [float(count / size) if size else None for count, size in zip(counts, rows.sizes, strict=True)]
    arms = map(np.flatnonzero, (~rows.canary, rows.canary))
    return [plain_value(values[arm], None if sizes is None else sizes[arm]) for arm in arms]


def single_look_p_value(rows: Rows, values: Values, sizes: Values | None = None) -> float | None:
    """Welch's two-sided test on each user's mean. None with under two users in a version, or no variation.

    Sizes must be positive.
    """
    counts = np.array(rows.users)
    if counts.min() < 2:
        return None
    if sizes is None and mostly_set(values):
        values = np.logical_not(values)
    totals = rows.matrix(values).by_user_and_version()
    masses = rows.counts_by_user if sizes is None else rows.matrix(sizes).by_user_and_version()
    means, variances = np.transpose([_mean_and_its_variance(totals[arm], masses[arm], counts[arm]) for arm in (0, 1)])
    if np.sqrt(variances.sum()) <= 1e-12 * np.abs(means).max():
        return None
    shares = variances / variances.sum()
    statistic = np.ptp(means) / np.sqrt(variances.sum())
    return float(2 * stdtr(1 / np.sum(shares**2 / (counts - 1)), -statistic))


def _mean_and_its_variance(totals: Floats, masses: Floats | Indexes, users: int) -> tuple[float, float]:
    """Of the users' own means. Those that are zero, as most are, are counted without being visited."""
    places = np.flatnonzero(totals != 0)
    own = totals[places]
    own /= masses[places]
    mean = own.sum() / users
    own -= mean
    return mean, (sum_of_products(own, own) + (users - own.size) * mean**2) / (users - 1) / users
