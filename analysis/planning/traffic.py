"""Models how users and sessions add up over a rollout, and how precise an estimate they give."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, ndtri, xlogy

from canaryloop.analysis.planning.request import Routing
from canaryloop.analysis.statistics.arrays import Floats

# Users come in kinds, by activity. The steps are finer among the busiest, who hold many of the sessions.
_EDGES = np.concatenate([np.linspace(0, 0.9, 19), 1 - np.geomspace(0.1, 0.001, 9)[1:], [1]])
_KIND_SHARES = np.diff(_EDGES)
_KIND_SCORES = ndtri((_EDGES[:-1] + _EDGES[1:]) / 2)
# Further sessions are counted one by one up to here. A kind that expects over a third of it is taken at its mean.
_COUNTS = np.arange(25.0)
ACTIVITY_SPREADS = np.arange(31) / 10


@dataclass(frozen=True)
class Traffic:
    """The traffic of both versions together."""

    sessions_per_day: float
    turns_per_session: float
    activity_spread: float
    reach: tuple[tuple[float, float], ...]
    """Days, and the different users in so many days: two points or more. The last trend goes on beyond them."""
    population: int | None = None

    @classmethod
    def assumed(
        cls,
        *,
        users_per_day: float,
        sessions_per_user: float,
        turns_per_session: float,
        returning: float,
        activity_spread: float,
        population: int | None,
    ) -> "Traffic":
        """Model traffic in which each doubling of the days multiplies the users by `2 - returning`, up to a limit.

        Within a day, a user's sessions fall at any time, so a few hours hold fewer of them than the day does.
        """
        days = 2.0 ** np.arange(20)
        users = users_per_day * days ** np.log2(2 - returning)
        if population:
            daily_share = min(users_per_day / population, 0.999)
            users = -population * np.expm1(np.log1p(-daily_share) * users / users_per_day)
        parts = 2.0 ** np.arange(-20, 0, 0.5)
        (sessions,), (shares,) = session_counts(np.array([sessions_per_user]), activity_spread)
        seen = -np.expm1(np.outer(np.log1p(-parts), sessions)) @ shares / shares.sum()
        days, users = np.concatenate([parts, days]), np.concatenate([users[0] * seen, users])
        reach = tuple(zip(days.tolist(), users.tolist(), strict=True))
        return cls(users_per_day * sessions_per_user, turns_per_session, activity_spread, reach, population)

    def users(self, days: Floats) -> Floats:
        known_days, known_users = np.log(self.reach).T
        trend = (known_users[-1] - known_users[-2]) / (known_days[-1] - known_days[-2])
        beyond = np.maximum(np.log(days) - known_days[-1], 0)
        users = np.exp(np.interp(np.log(days), known_days, known_users) + trend * beyond)
        capped: Floats = np.minimum(np.minimum(users, self.sessions_per_day * days), self.population or np.inf)
        return capped


def session_counts(mean: Floats, activity_spread: float) -> tuple[Floats, Floats]:
    """Return, for each mean, the possible numbers of sessions and the share of users with each.

    A user has one session, and a Poisson number more at a rate that is lognormal among users.
    """
    activity = np.exp(activity_spread * _KIND_SCORES)
    rates = np.outer(np.maximum(mean - 1, 0), activity / (activity @ _KIND_SHARES))
    busy = rates > _COUNTS.size / 3
    poisson = np.exp(xlogy(_COUNTS, rates[..., None]) - rates[..., None] - gammaln(_COUNTS + 1))
    counted = np.einsum("lk,lkc->lc", _KIND_SHARES * ~busy, poisson)
    return 1 + np.hstack([np.broadcast_to(_COUNTS, counted.shape), rates]), np.hstack([counted, _KIND_SHARES * busy])


def spread_of_activity(sessions_per_user: float, one_session: float) -> float:
    """Return the spread at which the share of users with only one session is nearest to `one_session`."""
    shares = np.array([session_counts(np.array([sessions_per_user]), each)[1][0, 0] for each in ACTIVITY_SPREADS])
    return float(ACTIVITY_SPREADS[np.argmin(np.abs(shares - one_session))])


class Exposure:
    """The users who have come to each version by each look."""

    def __init__(self, traffic: Traffic, days: Floats, share: float, routing: Routing) -> None:
        self.traffic, self.days, self.share, self._routing = traffic, days, share, routing
        self.users = traffic.users(days)
        self._sessions, self._shares = session_counts(
            traffic.sessions_per_day * days / self.users, traffic.activity_spread
        )
        self.control_users, self.canary_users = self.users_with(1)
        self.canary_sessions = traffic.sessions_per_day * days * share

    def users_with(self, coverage: float) -> tuple[Floats, Floats]:
        """Return control's users and the canary's who have something that this share of sessions has."""
        control, canary = (
            self._total(1 - (1 - part * coverage) ** self._sessions)
            if self._routing == "session"
            else part * self._total(1 - (1 - coverage) ** self._sessions)
            for part in (1 - self.share, self.share)
        )
        return control, canary

    def later(self, days: float) -> "Exposure":
        return Exposure(self.traffic, self.days + days, self.share, self._routing)

    def variance_factor(
        self, rows_per_session: float, weight_of: Callable[[Floats], Floats], correlation: float
    ) -> Floats:
        """Return what a row's variance is multiplied by to give that of the difference, by look.

        `weight_of` gives a user's weight from that user's number of rows, in a table with a line for each look.
        """
        rows = self._sessions * max(rows_per_session, 1)
        coverage = min(rows_per_session, 1)
        others = (rows - 1) * coverage
        # Only rows that must go to the same version can pull the estimate the same way.
        together = others if self._routing == "user" else max(rows_per_session - 1, 0)
        weight = weight_of(1 + others)
        noise = self._total(weight**2 * rows * coverage * (1 + correlation * together))
        return noise / (self.share * (1 - self.share) * self._total(weight * rows * coverage) ** 2)

    def _total(self, by_count: Floats) -> Floats:
        total: Floats = self.users * np.sum(self._shares * by_count, axis=1)
        return total
