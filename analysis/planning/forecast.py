"""From simulated runs to users and days, and to the margins that a small population can prove."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from canaryloop.analysis.planning.paths import LOOKS, Baseline, GuardPaths, Proofs, first_verdicts
from canaryloop.analysis.planning.request import Routing
from canaryloop.analysis.planning.result import Forecast, ForecastPoint, Shortfall
from canaryloop.analysis.planning.traffic import Crowd, Traffic
from canaryloop.analysis.statistics.bounds import FEWEST_USERS, Risk

MOST = 0.9


@dataclass(frozen=True)
class Setup:
    traffic: Traffic
    baselines: Sequence[Baseline]
    """One for each guard."""
    margins: Mapping[str, float]
    alpha: float
    share: float
    routing: Routing
    deadline_days: float
    maturity_days: float

    @property
    def counted_days(self) -> float:
        """Of traffic that is mature by the deadline."""
        return self.deadline_days - self.maturity_days

    def paths(self, crowd: Crowd) -> dict[str, GuardPaths]:
        risk = Risk.shared(self.alpha, len(self.baselines))
        return {each.metric.key: GuardPaths(each, crowd, risk) for each in self.baselines}

    def at_deadline(self) -> Crowd:
        return Crowd(self.traffic, np.array([self.counted_days]), self.share, self.routing)


def forecast(setup: Setup, harms: Mapping[str, float]) -> list[Forecast]:
    """An equal canary, then each harm alone."""
    # No verdict can come before the smaller version has a session for each user that it needs.
    first = (FEWEST_USERS - 1) / min(setup.share, 1 - setup.share) / setup.traffic.sessions_per_day
    days = np.geomspace(min(first, setup.counted_days / 2), setup.counted_days, LOOKS)
    crowd = Crowd(setup.traffic, days, setup.share, setup.routing)
    paths = setup.paths(crowd)
    equal = {key: each.proofs(setup.margins[key]) for key, each in paths.items()}

    def summarise(key: str | None, harm: float, proofs: dict[str, Proofs]) -> Forecast:
        looks, rolled_back = first_verdicts([(paths[name].baseline.metric, each) for name, each in proofs.items()])
        # Turns count at once, and sessions once they are mature.
        at_once = key is not None and paths[key].baseline.metric.table == "turns" and rolled_back.mean() > 0.5
        median, most = (
            _point(crowd, int(look), 0 if at_once else setup.maturity_days) if np.isfinite(look) else None
            for look in np.quantile(looks, [0.5, MOST], method="inverted_cdf")
        )
        promoted = float(np.mean(np.isfinite(looks) & ~rolled_back))
        return Forecast(
            metric=key, harm=harm, promoted=promoted, rolled_back=float(rolled_back.mean()), median=median, p90=most
        )

    return [
        summarise(None, 0, equal),
        *(
            summarise(key, harm, equal | {key: paths[key].proofs(setup.margins[key], harm)})
            for key, harm in harms.items()
        ),
    ]


def shortfall(setup: Setup, harms: Mapping[str, float]) -> Shortfall:
    share, margins = setup.share, _provable_margins(setup)
    if None in margins.values():
        share, margins = 0.5, _provable_margins(replace(setup, share=0.5))
    session_share, by_session = setup.share, None
    if setup.routing == "user":
        by_session = forecast(replace(setup, routing="session"), harms)
        if by_session[0].p90 is None and setup.share != 0.5:
            session_share, by_session = 0.5, forecast(replace(setup, routing="session", share=0.5), harms)
    return Shortfall(
        at_deadline=_point(setup.at_deadline(), 0, setup.maturity_days),
        share=share,
        provable_margins=margins,
        session_share=session_share,
        by_session=by_session,
    )


def _point(crowd: Crowd, look: int, wait_days: float) -> ForecastPoint:
    """Users go on coming while the deciding sessions mature."""
    crowd = crowd.later(wait_days)
    return ForecastPoint(
        canary_users=round(crowd.canary_users[look]),
        users=round(crowd.users[look]),
        sessions=round(crowd.traffic.sessions_per_day * crowd.days[look]),
        days=float(f"{crowd.days[look]:.4g}"),
    )


def _provable_margins(setup: Setup) -> dict[str, float | None]:
    """Each guard's margin, widened until all pass together at the deadline in most runs. None where none would do."""
    paths = setup.paths(setup.at_deadline())
    holding = {key: each for key, each in paths.items() if each.baseline.metric.holds_promotion}
    return {key: _widen(each, setup.margins[key], MOST ** (1 / len(holding))) for key, each in holding.items()}


def _widen(paths: GuardPaths, margin: float, chance: float) -> float | None:
    # Past this a margin rules nothing out, or is more than a rollout takes.
    baseline = paths.baseline
    widest = max(10 * baseline.spread, 10 * margin) if baseline.metric.unit == "number" else 1.0
    if baseline.metric.unit == "share":
        widest = baseline.level if baseline.metric.better == "higher" else 1 - baseline.level
    while paths.proofs(margin).safety.mean() < chance:
        margin = _next_round_number(margin)
        if margin >= widest:
            return None
    return margin


def _next_round_number(number: float) -> float:
    """Of two digits, and about a twentieth greater."""
    step = 10 ** (math.floor(math.log10(number * 1.05)) - 1)
    return float(f"{math.ceil(number * 1.05 / step) * step:.2g}")
