"""Rollouts simulated row by row and judged by the verdict's own code, to hold a plan against.

The worlds share no code or distribution of activity with the plan's model.
"""

from dataclasses import dataclass

import numpy as np

from canaryloop.analysis.metrics import DEFAULT_MARGINS, metric_named
from canaryloop.analysis.planning.measure import measure_baseline, measure_traffic
from canaryloop.analysis.planning.plan import Measured, plan
from canaryloop.analysis.planning.request import PlanRequest
from canaryloop.analysis.statistics.bounds import FEWEST_USERS, Risk, bound_quantile, guard_mean
from canaryloop.analysis.statistics.design import Design
from canaryloop.analysis.statistics.distributions import Distributions
from canaryloop.analysis.statistics.rows import BUCKET_SECONDS, Rows
from canaryloop.settings import Settings

DAY = 86400
GUARDS = ("handoff", "completion", "cost", "latency_p95")
HARMS = {"handoff": 0.03, "completion": 0.05, "cost": 0.2, "latency_p95": 0.3}
TURNS = 2


@dataclass(frozen=True)
class World:
    population: int
    least_sessions_per_day: float
    """Users' rates are this times a Pareto(1.3) draw, capped at 200."""
    days: float
    share: float
    routing: str = "user"


OPEN = World(30_000, 0.03, 20, 0.1)


def simulate(world, seed, harm=None, days=None):
    """Seconds, rows and values for each guard, in the order of time."""
    random, days = np.random.default_rng(seed), days or world.days
    activity = np.minimum(((np.arange(world.population) + 0.5) / world.population) ** (-1 / 1.3), 200)
    user = random.permutation(
        np.repeat(np.arange(world.population), random.poisson(activity * world.least_sessions_per_day * days))
    )
    seconds = np.sort(random.integers(0, days * DAY, user.size))
    draws = random.random(world.population)[user] if world.routing == "user" else random.random(user.size)
    canary = draws < world.share

    def extra(key):
        return canary * HARMS[key] * (key == harm)

    def happens(key, rate, correlation):
        chance = random.beta(*np.array([rate, 1 - rate]) * (1 / correlation - 1), world.population)[user]
        return random.random(user.size) < chance + (1 - chance) * extra(key) / (1 - rate)

    def scale(key, sigma):
        return random.lognormal(0, sigma, world.population)[user] * (1 + extra(key))

    sessions = (seconds, Rows(user, seconds // BUCKET_SECONDS, canary))
    turn = np.repeat(np.arange(user.size), TURNS)
    turns = (seconds[turn], Rows(user[turn], seconds[turn] // BUCKET_SECONDS, canary[turn]))
    return {
        "handoff": (*sessions, happens("handoff", 0.05, 0.1) * 1.0),
        "completion": (*sessions, 1.0 - happens("completion", 0.3, 0.2)),
        "cost": (*sessions, scale("cost", 0.6) * random.lognormal(-4, 0.9, user.size)),
        "latency_p95": (*turns, scale("latency_p95", 0.3)[turn] * random.lognormal(7, 0.5, turn.size)),
    }


def judge(key, seconds, rows, values, until, promoting):
    """The guard's bounds on the rows so far, and the canary's users. No bounds with too few users."""
    count = np.searchsorted(seconds, until)
    rows, values = Rows(rows.user[:count], rows.bucket[:count], rows.canary[:count]), values[:count]
    if min(rows.users) < FEWEST_USERS:
        return None, rows.users[1]
    metric, margin, risk = metric_named(key), DEFAULT_MARGINS[key], Risk.shared(0.05, len(GUARDS))
    own_discount = promoting and metric.promotion_correlation is not None
    design = Design(rows, metric.promotion_correlation if own_discount else metric.correlation)
    if metric.quantile:
        bounds = bound_quantile(design, Distributions(design.rows, values), metric.quantile, margin, risk)[0]
        return bounds, rows.users[1]
    sums = design.sums(values)
    sums = sums.mirrored() if metric.better == "higher" else sums
    margin *= sums.control if metric.relative_margin else 1
    return guard_mean(sums, margin, risk, share=metric.unit == "share"), rows.users[1]


def decide(world, seed, harm, step):
    """The canary's users and the days at the verdict that is due, with each look `step` times as late as the last."""
    tables, until = simulate(world, seed, harm), DAY / 10
    while until < world.days * DAY:
        for key in [harm] if harm else GUARDS:
            bounds, users = judge(key, *tables[key], until, promoting=not harm)
            if not bounds or not (bounds.proves_harm if harm else bounds.proves_safety):
                break
        else:
            return users, until / DAY
        until *= step
    return np.inf, np.inf


def simulated(world, harm, runs, step=1.04):
    """Rows for the median and the 90% point, of canary users and days."""
    endings = [decide(world, seed, harm, step) for seed in range(runs)]
    return np.quantile(endings, [0.5, 0.9], axis=0, method="inverted_cdf")


def measured(world, days=7):
    """A week with no canary."""
    tables = simulate(world, 10**6, days=days)
    seconds, rows, _ = tables["cost"]
    order = np.lexsort((seconds, rows.user))
    user = np.unique(rows.user[order], return_inverse=True)[1]
    baselines = {key: measure_baseline(metric_named(key), *tables[key][1:]) for key in GUARDS}
    return Measured("simulated", days, measure_traffic(user, seconds[order], TURNS * user.size), baselines)


def planned(world):
    """Each forecast, by the guard that is harmed."""
    request = PlanRequest(guards=GUARDS, harms=HARMS, share=world.share, routing=world.routing, maturity_minutes=0)
    return {each.metric: each for each in plan(request, Settings(), measured(world)).forecasts}
