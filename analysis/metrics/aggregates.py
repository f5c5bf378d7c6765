"""Writes the SQL for a metric's plain value over a group of rows, for the overview and the trends."""

from canaryloop.analysis.metrics.definitions import Metric

QUANTILE_ERROR = 0.005


def row_value(metric: Metric) -> str:
    """Return SQL for one row's value, which is NULL if it is unknown."""
    return f"toNullable(toFloat64({metric.value}))"


def aggregate(metric: Metric, *, exact: bool) -> str:
    """Return SQL that is NULL where no row has a value. An `exact` quantile holds all of its values in memory."""
    value = row_value(metric)
    if metric.quantile is not None and exact:
        # By nearest rank, as in a report. `quantileExact` takes the next value where the rank is a whole number.
        return f"arrayElementOrNull(arraySort(groupArray({value})), toUInt64(ceil({metric.quantile} * count({value}))))"
    if metric.quantile is not None:
        return f"quantileDD({QUANTILE_ERROR}, {metric.quantile})({value})"
    if metric.per is not None:
        return f"sum({value}) / nullIf(sumIf({metric.per}, {value} IS NOT NULL), 0)"
    return f"avg({value})"
