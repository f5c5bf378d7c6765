"""Rollouts simulated row by row and judged by the verdict's own code, to hold a plan against.

The worlds share no code or distribution of activity with the plan's model.
"""

from dataclasses import dataclass, replace

import numpy as np

from canaryloop.analysis.comparison.columns import Columns, known_name
from canaryloop.analysis.comparison.completion import CompletionEvidence
from canaryloop.analysis.comparison.guard_tests import Tester as GuardTester
from canaryloop.analysis.comparison.guards import choose_guards, share_alpha
from canaryloop.analysis.comparison.options import Rules
from canaryloop.analysis.comparison.samples import Sample
from canaryloop.analysis.metrics.definitions import metric_named
from canaryloop.analysis.planning.evidence import measure_evidence
from canaryloop.analysis.planning.measure import RECENT, measure_baseline, measure_traffic
from canaryloop.analysis.planning.plan import Measured, plan
from canaryloop.analysis.planning.request import PlanRequest
from canaryloop.settings import Settings

DAY = 86400
GUARDS = ("handoff", "completion", "cost", "latency_p95", "pushback")
HARMS = {"handoff": 0.03, "completion": 0.05, "cost": 0.2, "latency_p95": 0.3, "pushback": 0.06}
KINDS_SENT = {"outcome", "handoff"}
RULES = Rules(guards=GUARDS)
TURNS = 2


@dataclass(frozen=True)
class World:
    population: int
    least_sessions_per_day: float
    """Users' rates are this times a Pareto(1.3) draw, capped at 200."""
    days: float
    share: float
    routing: str = "user"
    declared: float = 1.0
    """The share of sessions with an outcome."""
    measured_days: float = 7
    failing: float = 0.3
    """The share of sessions that visibly fail."""


OPEN = World(30_000, 0.03, 20, 0.1)
THIN = World(60_000, 0.02, 40, 0.5, declared=0.02, measured_days=RECENT.days, failing=0.02)


def simulate(world, seed, harm=None, days=None):
    """Return the columns of the sessions and of the turns, in the order of users and then of time."""
    random, days = np.random.default_rng(seed), days or world.days
    activity = np.minimum(((np.arange(world.population) + 0.5) / world.population) ** (-1 / 1.3), 200)
    user = np.repeat(np.arange(world.population), random.poisson(activity * world.least_sessions_per_day * days))
    seconds = random.integers(0, days * DAY, user.size, np.uint32)
    seconds = seconds[np.lexsort((seconds, user))]
    draws = random.random(world.population)[user] if world.routing == "user" else random.random(user.size)
    canary = draws < world.share

    def extra(key):
        return canary * HARMS[key] * (key == harm)

    def happens(key, rate, correlation):
        chance = random.beta(*np.array([rate, 1 - rate]) * (1 / correlation - 1), world.population)[user]
        return random.random(user.size) < chance + (1 - chance) * extra(key) / (1 - rate)

    def scale(key, sigma):
        return random.lognormal(0, sigma, world.population)[user] * (1 + extra(key))

    rows = {"unit": user, "second": seconds, "on_canary": canary, "mature": np.ones_like(canary)}
    completed, declared = ~happens("completion", world.failing, 0.2), random.random(user.size) < world.declared
    turn = np.repeat(np.arange(user.size), TURNS)
    latency = scale("latency_p95", 0.3)[turn] * random.lognormal(7, 0.5, turn.size)
    return {
        "sessions": rows
        | {
            "handoff": happens("handoff", 0.05, 0.1),
            "pushback": happens("pushback", 0.05, 0.1),
            "completed": completed,
            "outcome": completed & declared,
            known_name("outcome"): declared,
            "cost_usd": scale("cost", 0.6) * random.lognormal(-4, 0.9, user.size),
        },
        "turns": {name: values[turn] for name, values in rows.items()} | {"latency_ms": latency},
    }


def sample_until(columns, until=np.inf):
    return Sample.of(Columns(dict(columns)), np.flatnonzero(columns["second"] < until))


def judge(tables, until, harm):
    """Return whether the verdict that is due has come, and the canary's users."""
    sessions = sample_until(tables["sessions"], until)
    if not all(sessions.rows.sizes):
        return False, 0
    evidence = CompletionEvidence(sessions, KINDS_SENT)
    guards = evidence.adjust(choose_guards(RULES), GUARDS)
    risks = share_alpha(guards, RULES.alpha)

    def is_met(key):
        metric = metric_named(key)
        sample = sessions if metric.table == "sessions" else sample_until(tables["turns"], until)
        tester = GuardTester(sample.trial(ignore_time=False), sample.known_values(metric.value))
        if not (tested := tester.test(metric, guards[key], risks[key])):
            return False
        if harm:
            return tested.harm.proves_harm
        return tested.harm.proves_safety if guards[key].holds_promotion else not tested.suspect

    # Completion is most often the last to pass, so it is asked first.
    keys = [harm] if harm else sorted(GUARDS, key="completion".__ne__)
    return (bool(harm) or evidence.shortfall(guards) is None) and all(map(is_met, keys)), sessions.rows.users[1]


def decide(world, seed, harm, step):
    """The canary's users and the days at the verdict that is due, with each look `step` times as late as the last."""
    tables, until = simulate(world, seed, harm), DAY / 20
    while until < world.days * DAY:
        has_come, users = judge(tables, until, harm)
        if has_come:
            return users, until / DAY
        until *= step
    return np.inf, np.inf


def simulated(world, harm, runs, step=1.04):
    """Rows for the median and the 90% point, of canary users and days."""
    endings = [decide(world, seed, harm, step) for seed in range(runs)]
    return np.quantile(endings, [0.5, 0.9], axis=0, method="inverted_cdf")


def measured(world):
    """Return what a plan finds in some days with no canary."""
    days = world.measured_days
    tables = simulate(replace(world, share=0), 10**6, days=days)
    samples = {name: sample_until(columns) for name, columns in tables.items()}
    baselines = {
        metric.key: measure_baseline(metric, samples[metric.table].rows, samples[metric.table].values(metric.value))
        for metric in map(metric_named, GUARDS)
    }
    sessions = samples["sessions"]
    traffic = measure_traffic(sessions.rows.user, sessions.seconds.astype(np.intp), samples["turns"].seconds.size)
    return Measured("simulated", days, traffic, baselines, evidence=measure_evidence(sessions, KINDS_SENT))


def planned(world):
    """Each forecast, by the guard that is harmed."""
    request = PlanRequest(guards=GUARDS, harms=HARMS, share=world.share, routing=world.routing, maturity_minutes=0)
    return {each.metric: each for each in plan(request, Settings(), measured(world)).forecasts}
