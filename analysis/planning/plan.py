"""How many users and days a verdict needs. The answer follows from the verdict's own tests."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from canaryloop.analysis.metrics import Metric, format_value, metric_named
from canaryloop.analysis.planning.classic import fixed_sample_size
from canaryloop.analysis.planning.forecast import Setup, forecast, shortfall
from canaryloop.analysis.planning.paths import Baseline
from canaryloop.analysis.planning.request import DEFAULT_SHARE, PlanRequest
from canaryloop.analysis.planning.result import FixedSample, Plan, PlannedGuard, PlannedTraffic
from canaryloop.analysis.planning.sentences import summarise
from canaryloop.analysis.planning.traffic import Traffic, spread_of_activity
from canaryloop.analysis.statistics.design import USER_CORRELATION
from canaryloop.errors import InputError
from canaryloop.settings import Settings

DEFAULT_TRAFFIC = {"sessions_per_user": 2.0, "turns_per_session": 3.0, "returning": 0.3, "activity_spread": 1.3}
DEFAULT_BASELINES = {"completion": 0.7, "handoff": 0.05, "error": 0.01}
DEFAULT_SPREADS = {"usd": 1.5, "ms": 2.7, "share": 0.0}
DEFAULT_CORRELATIONS = {"handoff": 0.1, "latency_p95": 0.1, "error": 0.1}


class PlanError(InputError):
    """An option is missing, or does not fit the others. A command names it by its flag."""

    def __init__(self, option: str, complaint: str) -> None:
        super().__init__(f"The parameter {option!r} {complaint}")
        self.option, self.complaint = option, complaint


@dataclass(frozen=True)
class Measured:
    """What an agent's events show."""

    agent: str
    days: float
    traffic: Traffic
    baselines: Mapping[str, Baseline]
    """Of the metrics that it has values for."""
    notes: list[str] = field(default_factory=list)


def plan(request: PlanRequest, settings: Settings, measured: Measured | None = None) -> Plan:
    """What the request does not give is taken from `measured` or, without that, from the defaults."""
    for option in ("control", "where", "since", "until"):
        if getattr(request, option) and not measured:
            raise PlanError(option, "says what to measure, so it needs an agent.")
    margins = request.guard_margins()
    for key in request.harms:
        if key not in margins:
            raise PlanError(
                "harms", f"names {key}, which is not a guard, so no harm to it rolls back. Give it a margin."
            )
    asked = {*request.harms, *request.lifts, *request.baselines}
    unmeasured = [key for key in margins if measured and key not in measured.baselines and key not in asked]
    margins = {key: margin for key, margin in margins.items() if key not in unmeasured}
    baselines = {key: _baseline(request, key, measured) for key in (*margins, *request.lifts)}
    traffic = _traffic(request, measured)
    harms = _harms(request, margins, baselines)
    share = request.share or DEFAULT_SHARE

    forecasts, too_small = [], None
    if traffic:
        if not any(baselines[key].metric.holds_promotion for key in margins):
            raise PlanError("guards", "leaves no measured guard that could promote. Choose others.")
        minutes = settings.maturity_minutes if request.maturity_minutes is None else request.maturity_minutes
        maturity_days = minutes / 1440
        if maturity_days >= request.deadline_days:
            raise PlanError("deadline", "passes before any session is mature. Give a longer one.")
        guards = [baselines[key] for key in margins]
        setup = Setup(
            traffic, guards, margins, request.alpha, share, request.routing, request.deadline_days, maturity_days
        )
        forecasts = forecast(setup, harms)
        too_small = None if forecasts[0].p90 else shortfall(setup, harms)

    result = Plan(
        summary=[],
        agent=measured.agent if measured else None,
        share=share,
        routing=request.routing,
        alpha=request.alpha,
        power=request.power,
        deadline_days=request.deadline_days,
        guards={
            key: _describe_guard(baselines[key], margin, key in request.baselines or measured is not None)
            for key, margin in margins.items()
        },
        traffic=_describe_traffic(traffic, measured) if traffic else None,
        forecasts=forecasts,
        too_small=too_small,
        fixed_samples=_fixed_samples(request, harms, baselines),
        notes=[
            *(measured.notes if measured else []),
            *([f"Left out as unmeasured: {', '.join(unmeasured)}."] if unmeasured else []),
        ],
    )
    return result.model_copy(update={"summary": summarise(result)})


def _baseline(request: PlanRequest, key: str, measured: Measured | None) -> Baseline:
    metric = metric_named(key, request.directions.get(key))
    if measured and key in measured.baselines:
        known = measured.baselines[key]
    elif measured and key not in request.baselines:
        raise PlanError("baselines", f"is needed for {key}, of which the agent {measured.agent!r} has sent nothing.")
    else:
        known = _assumed_baseline(request, metric)
    return replace(
        known,
        level=request.baselines.get(key, known.level),
        spread=request.spreads.get(key, known.spread),
        correlation=request.correlations.get(key, known.correlation),
    )


def _assumed_baseline(request: PlanRequest, metric: Metric) -> Baseline:
    key = metric.key
    # Money and time are judged against their own level, so any level gives the same plan.
    level = 1.0 if metric.relative_margin else request.baselines.get(key, DEFAULT_BASELINES.get(key))
    if level is None:
        raise PlanError("baselines", f"is needed for {key}, which has no default. Give control's value as {key}=VALUE.")
    spread = request.spreads.get(key, DEFAULT_SPREADS.get(metric.unit))
    if spread is None:
        raise PlanError("spreads", f"is needed for {key}. Give its standard deviation as {key}=VALUE.")
    return Baseline(metric, level, spread, DEFAULT_CORRELATIONS.get(key, USER_CORRELATION))


def _traffic(request: PlanRequest, measured: Measured | None) -> Traffic | None:
    names = ("users_per_day", *DEFAULT_TRAFFIC)
    given = {name: value for name in names if (value := getattr(request, name)) is not None}
    known = _describe_traffic(measured.traffic, measured).model_dump(include=set(names)) if measured else {}
    if request.one_session is not None:
        sessions_per_user = (DEFAULT_TRAFFIC | known | given)["sessions_per_user"]
        if "activity_spread" in given:
            raise PlanError("one_session", "sets the spread of activity, which was given too. Give only one of them.")
        if sessions_per_user < 2 - request.one_session - 1e-9:
            raise PlanError("one_session", f"is too few for a mean of {sessions_per_user:g} sessions a user.")
        given["activity_spread"] = spread_of_activity(sessions_per_user, request.one_session)
    if measured and not given.keys() & {"users_per_day", "sessions_per_user", "returning"}:
        return replace(measured.traffic, population=request.population, **given)
    values = DEFAULT_TRAFFIC | known | given
    if "users_per_day" not in values:
        if request.lifts and not (given or request.harms or request.population):
            return None
        raise PlanError("users_per_day", "is needed, unless an agent's own traffic is measured.")
    if request.population and request.population < values["users_per_day"]:
        raise PlanError("population", "should be at least the users in a day.")
    return Traffic.assumed(population=request.population, **values)


def _harms(request: PlanRequest, margins: dict[str, float], baselines: dict[str, Baseline]) -> dict[str, float]:
    def possible(key: str, harm: float) -> bool:
        return baselines[key].metric.unit != "share" or -1e-9 <= baselines[key].harmed(harm) <= 1 + 1e-9

    for key, harm in request.harms.items():
        if not possible(key, harm):
            level = format_value(baselines[key].level, "share")
            raise PlanError("harms", f"would take {key} from {level} to outside 0 to 100%.")
    return request.harms or {key: 2 * margin for key, margin in margins.items() if possible(key, 2 * margin)}


def _fixed_samples(request: PlanRequest, harms: dict[str, float], baselines: dict[str, Baseline]) -> list[FixedSample]:
    """For each lift or, with none, for each harm that was given."""
    levels = {key: baselines[key].level * (1 + lift) for key, lift in request.lifts.items()}
    for key, level in levels.items():
        if level == 0 or (baselines[key].metric.unit == "share" and level > 1 + 1e-9):
            raise PlanError("lifts", f"should take {key} to a value above 0 and, for a share, at most 100%.")
    levels = levels or {key: baselines[key].harmed(harm) for key, harm in harms.items() if request.harms}
    return [
        FixedSample(
            metric=key,
            control=baselines[key].level,
            canary=level,
            per_group=fixed_sample_size(baselines[key], level - baselines[key].level, request.alpha, request.power),
        )
        for key, level in levels.items()
        if level != baselines[key].level
    ]


def _describe_guard(baseline: Baseline, margin: float, level_known: bool) -> PlannedGuard:
    metric = baseline.metric
    return PlannedGuard(
        unit=metric.unit,
        margin=margin,
        baseline=baseline.level if level_known or not metric.relative_margin else None,
        spread=None if metric.unit == "share" else baseline.spread,
        correlation=baseline.correlation,
    )


def _describe_traffic(traffic: Traffic, measured: Measured | None) -> PlannedTraffic:
    one_day, two_days = traffic.users(np.array([1.0, 2.0]))
    return PlannedTraffic(
        users_per_day=round(one_day, 4),
        sessions_per_user=round(traffic.sessions_per_day / one_day, 4),
        turns_per_session=traffic.turns_per_session,
        returning=round(max(2 - two_days / one_day, 0.0), 4),
        activity_spread=traffic.activity_spread,
        population=traffic.population,
        measured_days=measured.days if measured else None,
    )
