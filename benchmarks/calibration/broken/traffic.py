"""Simulated sessions with the evidence that teams really have: a few outcomes, votes, texts and tool calls."""

from dataclasses import dataclass, fields, replace
from typing import Literal

import numpy as np

from benchmarks.calibration.traffic import COST_SIGMAS, HEAVY_SESSIONS, LATENCY_SIGMAS, MEAN_COST, noise, pareto_counts
from canaryloop.analysis.statistics.arrays import Flags, Floats, Indexes
from canaryloop.analysis.statistics.rows import BUCKET_SECONDS

SHARE = 0.3
SCENARIOS = ("refunds", "orders", "orders", "faq", "faq", "faq", "faq", "faq", "faq", "faq", "faq", "faq")
_CORRELATION = 0.2
_MORE_SESSIONS = 0.3
_RETURN_SECONDS = 9000
# Each run multiplies its rates of signs by a factor between one over this and this.
_VARIATION = 1.2
# Looks come more often once a late harm has begun, since its delay is what is measured.
_LATE_STEP = 1.12


@dataclass(frozen=True)
class Version:
    """What a version's sessions are like. Each number is a share of them."""

    failure: float = 0.2
    declared: float = 0.0
    handoff: float = 0.0
    thumbs_up: float = 0.0
    thumbs_down: float = 0.0
    pushback: float = 0.0
    non_answer: float = 0.0
    tool_error: float = 0.0
    error: float = 0.0
    tokens: float = 1.0
    """As a multiple of the usual."""


@dataclass(frozen=True)
class World:
    control: Version
    canary: Version
    sessions: int = 5000
    """How many the canary gets."""
    hours: float = 72
    good_sessions: int = 0
    """The canary is like control for this many sessions."""
    harmed: Literal["all", "scenario", "heavy users", "host"] = "all"
    """The canary is like control outside this part. A scenario is a twelfth of the traffic, and a host a fifth."""
    heavy_users: bool = False
    """Whether users' numbers of sessions have the calibration's heavy tail. If not, their mean is 1.3."""
    sends: tuple[Literal["texts", "tools", "error"], ...] = ()
    canary_also_sends: tuple[Literal["texts", "tools", "error"], ...] = ()
    outcomes_after: int = 0
    """The canary declares no outcome in its first so many sessions."""
    empty_answers: bool = False
    model: str | None = None
    """If set, turns carry this model and their tokens in place of a cost."""
    host_clock_hours: float = 0
    host_session_id: str | None = None


@dataclass(frozen=True)
class Traffic:
    """Sessions in the order of time."""

    world: World
    user: Indexes
    second: Indexes
    canary: Flags
    scenario: Indexes
    on_host: Flags
    has: dict[str, Flags]
    """By the name of a share in `Version`."""
    cost: Floats
    latency: Floats
    harm_second: int

    def sends(self, what: str) -> Flags:
        return (what in self.world.sends) | (self.canary & (what in self.world.canary_also_sends))

    def looks(self, step: float, first: int = 50) -> list[int]:
        """Return the second of each look. Each has `step` times the canary sessions of the one before."""
        good, seconds = self.world.good_sessions, self.second[self.canary]
        spans = [
            (0, first, good or seconds.size, step),
            *([(good, 20, seconds.size - good, _LATE_STEP)] if good else []),
        ]
        counts = [
            start + count
            for start, least, most, ratio in spans
            for count in np.geomspace(least, most, 2 + int(np.log(most / least) / np.log(ratio)))
        ]
        ends = seconds[np.minimum(np.array(counts, int), seconds.size) - 1] // BUCKET_SECONDS * BUCKET_SECONDS
        return np.unique(ends[ends > 0]).tolist()

    def canary_sessions(self, second: int, since: int = 0) -> int:
        return int(np.count_nonzero(self.canary & (self.second < second) & (self.second >= since)))


def simulate(world: World, seed: tuple[int, ...]) -> Traffic:
    random = np.random.default_rng(seed)
    people = int(2 * world.sessions / SHARE / (3 if world.heavy_users else 1 + _MORE_SESSIONS))
    counts = pareto_counts(random, people) if world.heavy_users else 1 + random.poisson(_MORE_SESSIONS, people)
    user = np.repeat(np.arange(people), counts)
    delay = random.exponential(_RETURN_SECONDS, user.size) * (np.diff(user, prepend=-1) == 0)
    second = (random.random(people)[user] * 2 * world.hours * 3600 + delay).astype(np.intp)
    order = np.argsort(second, kind="stable")
    canary = (random.random(people) < SHARE)[user[order]]
    order = order[: np.flatnonzero(canary)[world.sessions - 1] + 1]
    user, second, canary = user[order], second[order], canary[: order.size]

    scenario, on_host = random.integers(len(SCENARIOS), size=user.size), canary & (random.random(people) < 0.2)[user]
    number = np.cumsum(canary)
    parts = {"all": True, "scenario": scenario == 0, "heavy users": counts[user] >= HEAVY_SESSIONS, "host": on_host}
    harmed = canary & parts[world.harmed] & (number > world.good_sessions)
    control, changed = _varied(world, random)

    def draws() -> Floats:
        """A user's sessions share a draw often enough to be correlated."""
        shared = random.random(user.size) < np.sqrt(_CORRELATION)
        return np.where(shared, random.random(people)[user], random.random(user.size))

    def rate(name: str) -> Floats:
        return np.where(harmed, getattr(changed, name), getattr(control, name))

    has = {each.name: draws() < rate(each.name) for each in fields(Version) if each.name != "tokens"}
    has["thumbs_up"] &= ~has["thumbs_down"]
    has["declared"] &= ~canary | (number > world.outcomes_after)
    cost = MEAN_COST * rate("tokens") * noise(random, COST_SIGMAS[0], people)[user]
    latency = 2000 * noise(random, LATENCY_SIGMAS[0], people)[user] * noise(random, LATENCY_SIGMAS[1], user.size)
    cost *= noise(random, COST_SIGMAS[1], user.size)
    harm_second = int(second[canary][world.good_sessions])
    return Traffic(world, user, second, canary, scenario, on_host, has, cost, latency, harm_second)


def _varied(world: World, random: np.random.Generator) -> list[Version]:
    """Return both versions with their rates of votes, pushback and tool errors scaled alike, by a random factor."""
    factor = _VARIATION ** random.uniform(-1, 1)
    names = ("thumbs_up", "thumbs_down", "pushback", "tool_error")
    return [
        replace(version, **{name: getattr(version, name) * factor for name in names})
        for version in (world.control, world.canary)
    ]
