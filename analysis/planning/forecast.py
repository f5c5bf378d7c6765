"""Turns simulated runs into users and days, and finds the margins that a small population can prove."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from canaryloop.analysis.comparison.guards import Guard, guard_on, share_alpha
from canaryloop.analysis.planning.evidence import Evidence, Ruling
from canaryloop.analysis.planning.paths import LOOKS, RUNS, Baseline, GuardPaths, Proofs, first_verdicts
from canaryloop.analysis.planning.request import Routing
from canaryloop.analysis.planning.result import Forecast, ForecastPoint, Shortfall
from canaryloop.analysis.planning.traffic import Exposure, Traffic
from canaryloop.analysis.statistics.bounds import FEWEST_USERS

MOST = 0.9
_NEARLY_ALL = 0.99


@dataclass(frozen=True)
class Setup:
    """Everything that the simulation of one planned rollout depends on."""

    traffic: Traffic
    guards: Mapping[str, Guard]
    """As the rules name them, measured or not, and before the evidence of quality has adjusted them."""
    baselines: Mapping[str, Baseline]
    """Of the metrics that are measured."""
    evidence: Evidence
    alpha: float
    share: float
    routing: Routing
    deadline_days: float
    maturity_days: float

    @property
    def counted_days(self) -> float:
        """The days of traffic that is mature by the deadline."""
        return self.deadline_days - self.maturity_days

    def ruling(self, *, enough: bool | None = None) -> Ruling:
        """Return how the rollout is judged with or without `enough` evidence. The default is as at the deadline."""
        enough = bool(self.evidence.is_enough(self.at_deadline())[0]) if enough is None else enough
        return self.evidence.ruling(self.guards, self.baselines, enough=enough)

    def lacking_evidence(self) -> str | None:
        """Return why no promotion can come by the deadline, if it lacks evidence and not users."""
        exposure = self.at_deadline()
        few_users = min(exposure.control_users[0], exposure.canary_users[0]) < FEWEST_USERS
        return None if few_users and self.evidence.informative else self.ruling().shortfall

    def paths(self, exposure: Exposure) -> dict[str, GuardPaths]:
        risks = share_alpha(self.ruling().guards, self.alpha)
        return {key: GuardPaths(self.baselines[key], exposure, risk) for key, risk in risks.items()}

    def at_deadline(self) -> Exposure:
        return Exposure(self.traffic, np.array([self.counted_days]), self.share, self.routing)


def forecast(setup: Setup, harms: Mapping[str, float]) -> list[Forecast]:
    """Return the forecast for an equal canary, and then one for each harm alone."""
    # No verdict can come before the smaller version has a session for each user that it needs.
    first = (FEWEST_USERS - 1) / min(setup.share, 1 - setup.share) / setup.traffic.sessions_per_day
    days = np.geomspace(min(first, setup.counted_days / 2), setup.counted_days, LOOKS)
    exposure = Exposure(setup.traffic, days, setup.share, setup.routing)
    paths = setup.paths(exposure)
    enough, early, late = setup.evidence.is_enough(exposure), setup.ruling(enough=False), setup.ruling(enough=True)
    may_promote = np.where(enough, late.shortfall is None, early.shortfall is None)
    holding = {
        key: np.where(enough, late.guards[key].holds_promotion, early.guards[key].holds_promotion) for key in paths
    }
    equal = {key: each.proofs(late.guards[key].margin) for key, each in paths.items()}

    def summarise(key: str | None, harm: float, proofs: dict[str, Proofs]) -> Forecast:
        looks, rolled_back = first_verdicts(proofs, holding, may_promote)
        # Turns count at once, and sessions once they are mature.
        at_once = key is not None and paths[key].baseline.metric.table == "turns" and rolled_back.mean() > 0.5
        median, most = (
            _point(exposure, int(look), 0 if at_once else setup.maturity_days) if np.isfinite(look) else None
            for look in np.quantile(looks, [0.5, MOST], method="inverted_cdf")
        )
        promoted = float(np.mean(np.isfinite(looks) & ~rolled_back))
        return Forecast(
            metric=key, harm=harm, promoted=promoted, rolled_back=float(rolled_back.mean()), median=median, p90=most
        )

    return [
        summarise(None, 0, equal),
        *(
            summarise(key, harm, equal | {key: paths[key].proofs(late.guards[key].margin, harm)})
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


def _point(exposure: Exposure, look: int, wait_days: float) -> ForecastPoint:
    """Return the users and days at a look, with those who come while the deciding sessions mature."""
    exposure = exposure.later(wait_days)
    return ForecastPoint(
        canary_users=round(exposure.canary_users[look]),
        users=round(exposure.users[look]),
        sessions=round(exposure.traffic.sessions_per_day * exposure.days[look]),
        days=float(f"{exposure.days[look]:.4g}"),
    )


def _provable_margins(setup: Setup) -> dict[str, float | None]:
    """Widen each guard's margin until all pass by the deadline in most runs. A hopeless guard gets None."""
    paths, (guards, lacking) = setup.paths(setup.at_deadline()), setup.ruling()
    holding = [key for key, guard in guards.items() if guard.holds_promotion]
    unsuspected = np.ones((RUNS, 1), bool)
    for key in guards.keys() - holding:
        unsuspected &= ~paths[key].proofs(guards[key].margin).suspect(unsuspected)
    chance = min(MOST / unsuspected.mean(), _NEARLY_ALL) ** (1 / max(1, len(holding)))
    return {key: None if lacking and key == "completion" else _widen(setup, paths[key], chance) for key in holding}


def _widen(setup: Setup, paths: GuardPaths, chance: float) -> float | None:
    """Return the margin that the rules must give, which thin evidence may then narrow."""
    baseline, metric = paths.baseline, paths.baseline.metric

    def passes(given: float) -> bool:
        ruling = replace(setup, guards={**setup.guards, metric.key: guard_on(metric, given)}).ruling(enough=True)
        return bool(paths.proofs(ruling.guards[metric.key].margin).safety.mean() >= chance)

    margin = baseline.tolerated(setup.guards[metric.key].margin)
    # Past this a margin rules nothing out, or is more than a rollout takes.
    widest = max(10 * baseline.spread, 10 * margin) if metric.margin_kind == "absolute" else 1.0
    if metric.unit == "share":
        widest = 1 - baseline.harm_level
    while not passes(margin):
        margin = _next_round_number(margin)
        if margin >= widest:
            return None
    return margin


def _next_round_number(number: float) -> float:
    """Of two digits, and about a twentieth greater."""
    step = 10 ** (math.floor(math.log10(number * 1.05)) - 1)
    return float(f"{math.ceil(number * 1.05 / step) * step:.2g}")
