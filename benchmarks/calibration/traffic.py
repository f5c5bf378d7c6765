"""Simulates traffic in which the truth is known."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from canaryloop.analysis.statistics.arrays import Flags, Floats, Indexes
from canaryloop.analysis.statistics.rows import BUCKET_SECONDS

LOOKS = 200
MATURITY_SECONDS = 1800
COMPLETION = 0.70
COMPLETION_CORRELATION, HANDOFF_CORRELATION = 0.2, 0.1
MEAN_COST = 0.02
COST_SIGMAS = (0.6, 0.9)
"""Of its logarithm, between users and between a user's sessions."""
LATENCY_SIGMAS = (0.3, 0.5)
HEAVY_SESSIONS = 10

_PARETO = 1.3
_MOST_SESSIONS = 200
_RETURN_LOOKS = 10
_SECOND_TURN_SECONDS = 30
# How much worse each metric is at the bad end of a drift, in the units of `World.harm`.
_DRIFT = {"completion": 0.10, "handoff": 0.04, "cost": 0.4, "latency_p95": 0.4}


@dataclass(frozen=True)
class World:
    """The users, routing and harm of a simulated rollout."""

    users: int
    shares: tuple[float, ...]
    """The canary's share in each of some equal stretches of the rollout."""
    routing: Literal["user", "cookie", "session", "request"] = "user"
    """By `user`, a rising share moves users from control. By `cookie`, they keep the version they first met."""
    harm: dict[str, float] = field(default_factory=dict)
    """By guard, over all the canary's sessions: points for a rate, and a share of control's for cost and latency."""
    heavy_only: bool = False
    """Whether all the harm falls on users with HEAVY_SESSIONS or more."""
    drift: Literal["worsens", "improves"] | None = None
    handoff: float = 0.05
    visits: Literal["soon", "late", "always"] = "soon"
    """Users arrive evenly, and come back `soon`, or as `late` as the rollout's end. Or all have `always` been there,
    and the mix of heavy and light ones is the same at every look."""
    sessions_each: int | None = None
    """A mean number of sessions, in place of the heavy tail."""
    failing_sessions: int = 0
    """Of one more user, on the canary. All of them fail and are handed off."""
    stops: tuple[Literal["outcome", "handoff"], float] | None = None
    """What the canary stops sending, and after what share of the rollout."""
    look_seconds: int = 900

    @property
    def seconds(self) -> int:
        return LOOKS * self.look_seconds

    def share_at(self, second: Indexes) -> Floats:
        return np.array(self.shares)[np.minimum(second * len(self.shares) // self.seconds, len(self.shares) - 1)]


@dataclass(frozen=True)
class Table:
    """Sessions or turns in the order of their buckets, and within a bucket control's first."""

    user: Indexes
    second: Indexes
    canary: Flags
    baseline: Flags
    """A part of control that is as large as the canary."""
    columns: dict[str, np.ndarray]
    counted_until: Indexes
    """For each look, the second before which rows count. It is the edge of a bucket."""

    @cached_property
    def bucket(self) -> Indexes:
        return self.second // BUCKET_SECONDS

    @cached_property
    def counts(self) -> Indexes:
        """How many rows count at each look."""
        return np.searchsorted(self.bucket, self.counted_until // BUCKET_SECONDS)


@dataclass(frozen=True)
class Traffic:
    world: World
    sessions: Table
    turns: Table
    mixed_from: Indexes
    """The seconds at which sessions came to have met both versions."""

    @cached_property
    def canary_users(self) -> Indexes:
        """How many users have met the canary by each look, whether or not their sessions are mature."""
        first = np.full(self.world.users + 1, self.world.seconds)
        np.minimum.at(first, self.turns.user[self.turns.canary], self.turns.second[self.turns.canary])
        return np.cumsum(np.bincount(first // self.world.look_seconds, minlength=LOOKS))[:LOOKS]


def heavy_share() -> float:
    """Return the share of all sessions that heavy users hold, in the population."""
    counts = np.arange(1, _MOST_SESSIONS + 1)
    sessions = counts * -np.diff(counts**-_PARETO, append=0)
    return float(sessions[counts >= HEAVY_SESSIONS].sum() / sessions.sum())


def simulate(world: World, seed: tuple[int, ...]) -> Traffic:
    random = np.random.default_rng(seed)
    counts, user, second = _visits(world, random)
    people = counts.size
    sticky = world.routing in ("user", "cookie")
    draw = random.random(people)[user] if sticky else random.random(user.size)
    draw[user == world.users] = 0
    share = world.share_at(second[np.cumsum(counts) - counts][user] if world.routing == "cookie" else second)
    order = _order(second, draw < share)[: np.count_nonzero(second < world.seconds)]
    user, second, draw, share = user[order], second[order], draw[order], share[order]
    canary = draw < share
    harmed = canary * (counts[user] >= HEAVY_SESSIONS) / heavy_share() if world.heavy_only else canary
    badness = {None: 0, "worsens": second / world.seconds, "improves": 1 - second / world.seconds}[world.drift]

    def happens(guard: str, rate: float, correlation: float) -> Flags:
        chance = random.beta(*np.array([rate, 1 - rate]) * (1 / correlation - 1), people)[user]
        extra = badness * _DRIFT[guard] + (harmed * world.harm[guard] if guard in world.harm else 0)
        return (random.random(user.size) < chance + (1 - chance) * (extra / (1 - rate))) | (user == world.users)

    def scale(guard: str, sigma: float) -> Floats:
        factor = (1 + badness * _DRIFT[guard]) * (1 + harmed * world.harm[guard] if guard in world.harm else 1)
        return noise(random, sigma, people)[user] * factor

    completed = ~happens("completion", 1 - COMPLETION, COMPLETION_CORRELATION)
    handoff = happens("handoff", world.handoff, HANDOFF_CORRELATION)
    declared = np.ones_like(completed)
    if world.stops:
        signal, after = world.stops
        (handoff if signal == "handoff" else declared)[canary & (second >= after * world.seconds)] = False
        # With no outcome, the product infers completion from the lack of a handoff.
        completed = np.where(declared, completed, ~handoff)
    cost = MEAN_COST * scale("cost", COST_SIGMAS[0]) * noise(random, COST_SIGMAS[1], user.size)
    columns = {"completion": completed, "handoff": handoff, "cost": cost, "declared": declared}
    looks = np.arange(1, LOOKS + 1) * world.look_seconds
    sessions = Table(
        user,
        second,
        canary,
        draw >= 1 - share,
        {name: values.astype(float) for name, values in columns.items()},
        np.maximum(looks - MATURITY_SECONDS, 0),
    )

    again = np.flatnonzero(random.random(user.size) < 0.5)
    session = np.concatenate([np.arange(user.size), again])
    second = np.concatenate([second, second[again] + _SECOND_TURN_SECONDS])
    draw = np.concatenate([draw, random.random(again.size) if world.routing == "request" else draw[again]])
    share = share[session]
    on_canary = draw < share
    order = _order(second, on_canary)
    mixed_from = second[user.size :][on_canary[user.size :] != canary[again]]
    session = session[order]
    latency = 2000 * scale("latency_p95", LATENCY_SIGMAS[0])[session] * noise(random, LATENCY_SIGMAS[1], session.size)
    columns = {"latency_p95": latency.astype(np.float32).astype(float), "session": session}
    turns = Table(user[session], second[order], on_canary[order], (draw >= 1 - share)[order], columns, looks)
    return Traffic(world, sessions, turns, mixed_from)


def _visits(world: World, random: np.random.Generator) -> tuple[Indexes, Indexes, Indexes]:
    """Return each user's number of sessions, then each session's user and second. Some come after the last look."""
    if world.sessions_each:
        counts = 1 + random.poisson(world.sessions_each - 1, world.users)
    else:
        counts = pareto_counts(random, world.users)
    arrival = np.zeros(world.users) if world.visits == "always" else np.sort(random.random(world.users))
    if world.failing_sessions:
        counts, arrival = np.append(counts, world.failing_sessions), np.append(arrival, 0)
    user = np.repeat(np.arange(counts.size), counts)
    if world.visits == "soon":
        delay = random.exponential(_RETURN_LOOKS / LOOKS, user.size)
    else:
        delay = random.random(user.size) * (1 - arrival[user])
    if world.visits != "always":
        delay[np.cumsum(counts) - counts] = 0
    second = ((arrival[user] + delay) * world.seconds).astype(np.intp)
    return counts, user, second


def _order(second: Indexes, canary: Flags) -> Indexes:
    # Keys of 16 bits are sorted in linear time, and are enough for 113 days.
    return np.argsort((second // BUCKET_SECONDS * 2 + canary).astype(np.uint16), kind="stable")


def pareto_counts(random: np.random.Generator, users: int) -> Indexes:
    """Return each user's number of sessions, which has a heavy tail."""
    return np.minimum((1 - random.random(users)) ** (-1 / _PARETO), _MOST_SESSIONS).astype(np.intp)


def noise(random: np.random.Generator, sigma: float, size: int) -> Floats:
    """Return lognormal factors with a mean of one."""
    return np.exp(sigma * random.standard_normal(size, np.float32) - sigma**2 / 2).astype(float)
