"""Runs in gbstats' own environment. Reads cases as JSON, and writes the interval of each, or null for none."""

import json
import sys

from gbstats.frequentist.tests import SequentialConfig, SequentialTwoSidedTTest
from gbstats.models.statistics import RatioStatistic, SampleMeanStatistic


def ratio(values: list[float], rows: list[float]) -> RatioStatistic:
    """Return gbstats' statistic for each user's total and number of rows."""
    top, bottom = (
        SampleMeanStatistic(n=len(each), sum=sum(each), sum_squares=sum(value**2 for value in each))
        for each in (values, rows)
    )
    products = sum(value * count for value, count in zip(values, rows, strict=True))
    return RatioStatistic(n=len(rows), m_statistic=top, d_statistic=bottom, m_d_sum_of_products=products)


def intervals(case: dict) -> list[list[float] | None]:
    control, canary = (ratio(*arm) for arm in case["arms"])
    configs = (
        SequentialConfig(alpha=case["alpha"], difference_type=kind, sequential_tuning_parameter=tuning)
        for kind, tuning in case["settings"]
    )
    results = (SequentialTwoSidedTTest(control, canary, config).compute_result() for config in configs)
    return [None if result.error_message else result.ci for result in results]


if __name__ == "__main__":
    json.dump([intervals(case) for case in json.load(sys.stdin)], sys.stdout)
