"""Computes plain values and the fixed-sample test, with no weights or periods, so that anyone can check them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np
from scipy.sparse import coo_array
from scipy.special import stdtr

from canaryloop.analysis.statistics.arrays import Flags, Values, mostly_set, sum_of_products
from canaryloop.analysis.statistics.rows import Rows, by_cell, by_user


def plain_value(values: Values, sizes: Values | None = None, quantile: float | None = None) -> float | None:
    """Return the mean, the ratio of totals or the quantile by nearest rank, or None with nothing to divide by."""
    total = values.size if sizes is None else sizes.sum()
    if not total:
        return None
    return float(values.sum() / total if quantile is None else np.quantile(values, quantile, method="inverted_cdf"))


def plain_values(rows: Rows, values: Values, sizes: Values | None = None) -> list[float | None]:
    """Return the mean, or the ratio of totals, for control and for the canary."""
    totals, masses = _totals(rows, values), rows.sizes if sizes is None else _totals(rows, sizes)
    return [float(total / mass) if mass else None for total, mass in zip(totals, masses, strict=True)]


def single_look_p_value(rows: Rows, values: Values, sizes: Values | None = None) -> float | None:
    """Return the p-value of Welch's two-sided test on each user's mean. Sizes must be positive.

    There is none if a version has under two users, or if the means do not vary.
    """
    if rows.uneven:
        # Users' means are alike only where the versions are thinned alike.
        even = ~rows.uneven.surplus
        rows, values, sizes = (
            replace(rows, uneven=None).where(even),
            values[even],
            None if sizes is None else sizes[even],
        )
    counts = np.array(rows.users)
    if counts.min() < 2:
        return None
    if sizes is None and mostly_set(values):
        values = np.logical_not(values)
    matrix, size_matrix = rows.matrix(values), None if sizes is None else rows.matrix(sizes)
    means, variances = np.transpose([_mean_and_its_variance(rows, matrix, size_matrix, arm) for arm in (0, 1)])
    if np.sqrt(variances.sum()) <= 1e-12 * np.abs(means).max():
        return None
    shares = variances / variances.sum()
    statistic = np.ptp(means) / np.sqrt(variances.sum())
    return float(2 * stdtr(1 / np.sum(shares**2 / (counts - 1)), -statistic))


def _totals(rows: Rows, values: Values) -> Sequence[float]:
    if values.dtype == bool:
        return rows.count(cast(Flags, values))
    control, canary = by_cell(rows.matrix(values)).sum(axis=1)
    return control, canary


def _mean_and_its_variance(rows: Rows, values: coo_array, sizes: coo_array | None, version: int) -> tuple[float, float]:
    """Return the mean of a version's users' means, and its variance. Means of zero are counted without a visit."""
    cells, users = rows.cells.of_version[version], rows.users[version]
    totals = by_user(values, cells)
    masses = rows.counts_by_user[version] if sizes is None else by_user(sizes, cells)
    places = np.flatnonzero(totals != 0)
    own = totals.take(places) / masses.take(places)
    mean = own.sum() / users
    own -= mean
    return mean, (sum_of_products(own, own) + (users - own.size) * mean**2) / (users - 1) / users
