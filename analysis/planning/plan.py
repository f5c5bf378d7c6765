"""Makes a plan from a request, by simulating the verdict's own tests."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from canaryloop.analysis.comparison.guards import Guard, choose_guards
from canaryloop.analysis.metrics.definitions import JUDGE_KEY, Metric, format_value
from canaryloop.analysis.planning.classic import fixed_sample_size
from canaryloop.analysis.planning.evidence import Evidence
from canaryloop.analysis.planning.forecast import Setup, forecast, shortfall
from canaryloop.analysis.planning.paths import Baseline
from canaryloop.analysis.planning.request import DEFAULT_SHARE, PlanRequest
from canaryloop.analysis.planning.result import FixedSample, Plan, PlannedEvidence, PlannedGuard, PlannedTraffic
from canaryloop.analysis.planning.sentences import percent, summarise
from canaryloop.analysis.planning.traffic import Traffic, spread_of_activity
from canaryloop.analysis.statistics.design import USER_CORRELATION
from canaryloop.errors import InputError
from canaryloop.settings import Settings

DEFAULT_TRAFFIC = {"sessions_per_user": 2.0, "turns_per_session": 3.0, "returning": 0.3, "activity_spread": 1.3}
DEFAULT_BASELINES = {"handoff": 0.05, "error": 0.01, "thumbs_down": 0.01, "correction": 0.01, "approval": 0.8}
DEFAULT_SIGN_BASELINE = 0.05
DEFAULT_VOTING = 0.05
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
    evidence: Evidence = field(default_factory=Evidence)
    calibrated_judge: bool = False


def plan(request: PlanRequest, settings: Settings, measured: Measured | None = None) -> Plan:
    """Make the plan. What the request leaves out comes from `measured`, or else from the defaults."""
    for option in ("control", "where", "since", "until"):
        if getattr(request, option) and not measured:
            raise PlanError(option, "says what to measure, so it needs an agent.")
    named = choose_guards(request, calibrated_judge=bool(measured and measured.calibrated_judge))
    evidence = _evidence(request, measured)
    baselines = _baselines(request, named, evidence, measured)
    traffic = _traffic(request, measured)
    share = request.share or DEFAULT_SHARE

    setup = None
    if traffic:
        minutes = settings.maturity_minutes if request.maturity_minutes is None else request.maturity_minutes
        if minutes / 1440 >= request.deadline_days:
            raise PlanError("deadline", "passes before any session is mature. Give a longer one.")
        rules = request.alpha, share, request.routing, request.deadline_days, minutes / 1440
        setup = Setup(traffic, named, baselines, evidence, *rules)
    guards = (setup.ruling() if setup else evidence.ruling(named, baselines, enough=True)).guards
    lacking = setup.lacking_evidence() if setup else None
    harms = _harms(request, guards, baselines)
    if lacking and not request.harms:
        harms.pop("completion", None)

    forecasts, too_small = [], None
    if setup:
        if not lacking and not any(guard.holds_promotion for guard in guards.values()):
            raise PlanError("guards", "leaves no measured guard that could promote. Choose others.")
        forecasts = forecast(setup, harms)
        too_small = None if lacking or forecasts[0].p90 else shortfall(setup, harms)

    result = Plan(
        summary=[],
        agent=measured.agent if measured else None,
        share=share,
        routing=request.routing,
        alpha=request.alpha,
        power=request.power,
        deadline_days=request.deadline_days,
        guards={
            key: _describe_guard(baselines[key], guard, key in request.baselines or measured is not None)
            for key, guard in guards.items()
        },
        traffic=_describe_traffic(traffic, measured) if traffic else None,
        forecasts=forecasts,
        too_small=too_small,
        evidence=_describe_evidence(request, setup) if setup and "completion" in named else None,
        fixed_samples=_fixed_samples(request, harms, baselines),
        notes=_notes(request, measured, evidence, baselines) if measured else [],
    )
    return result.model_copy(update={"summary": summarise(result)})


def _evidence(request: PlanRequest, measured: Measured | None) -> Evidence:
    given, declared = request.baselines, request.declared_outcomes
    # Of the signs of failure, only handoffs are assumed.
    known = measured.evidence if measured else Evidence(failing=given.get("handoff", DEFAULT_BASELINES["handoff"]))
    if declared is None:
        # A baseline for what an agent does not send stands for sending it.
        declared = 1.0 if "completion" in given and not known.informative else known.declared
    # Outcomes show failures that signs miss, so the rate among them is seldom the higher one.
    among_declared = given.get("declared_completion", min(known.declared_completion, given.get("completion", 1)))
    evidence = replace(known, declared=declared, declared_completion=among_declared)
    if "completion" in given:
        evidence = evidence.with_completion(given["completion"])
        if "declared_completion" in given and abs(evidence.declared_completion - among_declared) > 1e-6:
            raise PlanError(
                "baselines",
                f"gives a completion and a declared_completion that cannot both hold where {declared:.1%} of sessions "
                "declare an outcome.",
            )
    return evidence if measured else replace(evidence, reacting=evidence.failing)


def _baselines(
    request: PlanRequest, guards: Mapping[str, Guard], evidence: Evidence, measured: Measured | None
) -> dict[str, Baseline]:
    """Return a baseline for each lift, and for each guard that is measured, asked about or assumed."""
    known = dict(measured.baselines) if measured else {}
    if not measured or evidence != measured.evidence:
        known = _with_evidence(request, known, evidence)
    asked = {*request.harms, *request.lifts, *request.baselines}
    assumed = () if measured else (*request.guard_margins(), *(request.guards or ()))
    keys = [key for key in guards if key in known or key in asked or key in assumed]
    return {key: _baseline(request, key, known.get(key), measured) for key in (*keys, *request.lifts)}


def _with_evidence(request: PlanRequest, baselines: Mapping[str, Baseline], evidence: Evidence) -> dict[str, Baseline]:
    """Return the baselines with completion's, and that among declared outcomes, set from the evidence."""
    changed = dict(baselines)
    for key, level, coverage in (
        ("completion", evidence.completion, 1.0),
        ("declared_completion", evidence.declared_completion, evidence.declared),
    ):
        known = changed.pop(key, Baseline(request.metric(key), level, 0.0, USER_CORRELATION))
        if coverage:
            changed[key] = replace(known, level=level, coverage=coverage)
    return changed


def _baseline(request: PlanRequest, key: str, known: Baseline | None, measured: Measured | None) -> Baseline:
    if known is None and key == "declared_completion":
        raise PlanError("declared_outcomes", f"should be above zero, or nothing shows {key}.")
    if known is None and measured and key not in request.baselines:
        raise PlanError("baselines", f"is needed for {key}, of which the agent {measured.agent!r} has sent nothing.")
    known = known or _assumed_baseline(request, request.metric(key))
    return replace(
        known,
        level=request.baselines.get(key, known.level),
        spread=request.spreads.get(key, known.spread),
        correlation=request.correlations.get(key, known.correlation),
    )


def _assumed_baseline(request: PlanRequest, metric: Metric) -> Baseline:
    key = metric.key
    default = DEFAULT_BASELINES.get(key, DEFAULT_SIGN_BASELINE if metric.least_margin else None)
    # Money and time are judged against their own level, so any level gives the same plan.
    level = 1.0 if metric.relative_margin else request.baselines.get(key, default)
    if level is None:
        raise PlanError("baselines", f"is needed for {key}, which has no default. Give control's value as {key}=VALUE.")
    spread = request.spreads.get(key, DEFAULT_SPREADS.get(metric.unit))
    if spread is None:
        raise PlanError("spreads", f"is needed for {key}. Give its standard deviation as {key}=VALUE.")
    coverage = request.baselines.get("feedback_coverage", DEFAULT_VOTING) if key == "approval" else 1.0
    if not coverage:
        raise PlanError("baselines", f"gives no feedback_coverage, so nothing shows {key}.")
    return Baseline(metric, level, spread, DEFAULT_CORRELATIONS.get(key, USER_CORRELATION), coverage)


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


def _harms(request: PlanRequest, guards: dict[str, Guard], baselines: dict[str, Baseline]) -> dict[str, float]:
    def possible(key: str, harm: float) -> bool:
        return baselines[key].metric.unit != "share" or -1e-9 <= baselines[key].harmed(harm) <= 1 + 1e-9

    for key, harm in request.harms.items():
        if key not in guards:
            raise PlanError(
                "harms", f"names {key}, which is not a guard, so no harm to it rolls back. Give it a margin."
            )
        if not possible(key, harm):
            level = format_value(baselines[key].level, "share")
            raise PlanError("harms", f"would take {key} from {level} to outside 0 to 100%.")
    # The signs of failure are many, and are forecast only when asked about.
    main = {*request.guard_margins(), JUDGE_KEY}
    twice = {key: 2 * baselines[key].tolerated(guard.margin) for key, guard in guards.items() if key in main}
    return request.harms or {key: harm for key, harm in twice.items() if possible(key, harm)}


def _fixed_samples(request: PlanRequest, harms: dict[str, float], baselines: dict[str, Baseline]) -> list[FixedSample]:
    """Return a fixed-sample size for each lift or, if there are none, for each harm that was given."""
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


def _notes(request: PlanRequest, measured: Measured, evidence: Evidence, baselines: dict[str, Baseline]) -> list[str]:
    notes = list(measured.notes)
    if unmeasured := [key for key in request.guard_margins() if key not in baselines]:
        notes.append(f"Left out as unmeasured: {', '.join(unmeasured)}.")
    if evidence.declared != measured.evidence.declared:
        notes.append(
            f"This plan takes {percent(evidence.declared)} of sessions to declare an outcome. "
            f"So far {percent(measured.evidence.declared)} do."
        )
    return notes


def _describe_evidence(request: PlanRequest, setup: Setup) -> PlannedEvidence:
    evidence, with_all_outcomes = setup.evidence, None
    if evidence.declared < 1:
        whole = replace(evidence, declared=1.0)
        baselines = _with_evidence(request, setup.baselines, whole)
        if among_declared := setup.baselines.get("declared_completion"):
            baselines["completion"] = replace(baselines["completion"], correlation=among_declared.correlation)
        (with_all_outcomes,) = forecast(replace(setup, evidence=whole, baselines=baselines), {})
    return PlannedEvidence(
        declared_outcomes=evidence.declared,
        declared_completion=evidence.declared_completion,
        visible_failures=round(1 - evidence.completion, 9),
        given_margin=request.guard_margins()["completion"],
        lacking=setup.lacking_evidence(),
        with_all_outcomes=with_all_outcomes,
    )


def _describe_guard(baseline: Baseline, guard: Guard, level_known: bool) -> PlannedGuard:
    metric = baseline.metric
    return PlannedGuard(
        unit=metric.unit,
        margin=baseline.tolerated(guard.margin),
        watched=not guard.holds_promotion,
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
