"""Asks `plan` for its forecast of a simulated world."""

import numpy as np

from benchmarks.calibration import product
from benchmarks.calibration.traffic import (
    COMPLETION,
    COMPLETION_CORRELATION,
    COST_SIGMAS,
    HANDOFF_CORRELATION,
    LATENCY_SIGMAS,
    LOOKS,
    MATURITY_SECONDS,
    Traffic,
)
from benchmarks.calibration.worlds import ALPHA, MARGINS
from canaryloop.analysis.metrics.definitions import metric_named
from canaryloop.analysis.planning.evidence import measure_evidence
from canaryloop.analysis.planning.measure import measure_baseline, measure_traffic
from canaryloop.analysis.planning.plan import Measured, plan
from canaryloop.analysis.planning.request import PlanRequest
from canaryloop.settings import Settings

_DAY = 86400


def from_given_rates(traffic: Traffic) -> float:
    """Return the canary users that a plan forecasts from the true rates and the first two days' counts of users."""
    sessions, (between, within) = traffic.sessions, np.square(COST_SIGMAS)
    first, second = (sessions.user[sessions.second // _DAY == day] for day in (0, 1))
    users, counts = np.unique(first, return_counts=True)
    return _median_users(
        traffic,
        None,
        baselines={"completion": COMPLETION, "handoff": traffic.world.handoff},
        spreads={"cost": np.sqrt(np.expm1(between + within)), "latency_p95": np.exp(1.645 * np.hypot(*LATENCY_SIGMAS))},
        correlations={
            "completion": COMPLETION_CORRELATION,
            "handoff": HANDOFF_CORRELATION,
            "cost": np.expm1(between) / np.expm1(between + within),
        },
        users_per_day=users.size,
        sessions_per_user=first.size / users.size,
        one_session=np.mean(counts == 1),
        turns_per_session=traffic.turns.user.size / sessions.user.size,
        returning=np.isin(np.unique(second), users).mean(),
    )


def from_own_traffic(traffic: Traffic) -> float:
    """Return the canary users that a plan forecasts from measuring one run's traffic, with control's rates."""
    samples, baselines = product.samples_at(traffic, LOOKS - 1), {}
    for metric in map(metric_named, MARGINS):
        rows, values = samples[metric.table].rows, samples[metric.table].values(metric.value)
        baselines[metric.key] = measure_baseline(metric, rows.where(~rows.canary), values[~rows.canary])
    sessions = samples["sessions"]
    turns = traffic.turns.counts[-1] * sessions.seconds.size // traffic.sessions.user.size
    measured = measure_traffic(sessions.rows.user, sessions.seconds.astype(np.intp), int(turns))
    days, evidence = traffic.world.seconds / _DAY, measure_evidence(sessions, {"outcome", "handoff"})
    return _median_users(traffic, Measured("simulated", days, measured, baselines, evidence=evidence))


def _median_users(traffic: Traffic, measured: Measured | None, **given: object) -> float:
    world = traffic.world
    rules = {"guards": tuple(MARGINS), "alpha": ALPHA, "maturity_minutes": MATURITY_SECONDS / 60}
    request = PlanRequest(share=world.shares[0], harms=world.harm, **rules, **given)
    median = plan(request, Settings(), measured).forecasts[len(world.harm)].median
    return median.canary_users if median else np.inf
