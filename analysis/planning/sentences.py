"""Puts a plan's conclusions into words."""

from canaryloop.analysis.metrics.definitions import JUDGE_KEY, metric_named
from canaryloop.analysis.planning.result import FixedSample, Forecast, Plan, PlannedEvidence, Shortfall
from canaryloop.analysis.statistics.bounds import FEWEST_USERS

_NOTABLY_SOONER = 0.9


def summarise(plan: Plan) -> list[str]:
    sentences = []
    if plan.evidence and plan.evidence.lacking:
        sentences.append(f"No canary can be promoted in {duration(plan.deadline_days)}. {plan.evidence.lacking}")
    elif plan.too_small:
        sentences += _describe_shortfall(plan, plan.too_small)
    elif plan.forecasts and (median := plan.forecasts[0].median) and (most := plan.forecasts[0].p90):
        sentences.append(
            f"At a share of {percent(plan.share)}, an equal canary is promoted after about "
            f"{rounded(median.canary_users)} canary users, or {duration(median.days)}. "
            f"Allow {duration(most.days)}, by when 90% have a verdict."
        )
    if plan.evidence and (outcomes := _describe_outcomes(plan, plan.evidence)):
        sentences.append(outcomes)
    for each in plan.forecasts:
        if each.metric and each.harm <= plan.guards[each.metric].margin:
            sentences.append(
                f"A harm of {canary_name(each)} is not past its margin of "
                f"{amount(each.metric, plan.guards[each.metric].margin)}, so it may be promoted. "
                "To catch it, narrow the margin."
            )
    if plan.fixed_samples:
        sizes = "; ".join(map(_describe_fixed_sample, plan.fixed_samples))
        sentences.append(
            f"A fixed-sample test, read once at alpha {percent(plan.alpha)} (two-sided) and power "
            f"{percent(plan.power)}, needs {sizes}. It assumes one from each user."
        )
    return sentences


def percent(share: float) -> str:
    return f"{float(f'{share * 100:.3g}'):g}%"


def chance(share: float) -> str:
    """Format a share of runs, rounded down so that 100% means every run."""
    return f"{int(share * 100 + 1e-9)}%"


def rounded(count: float) -> str:
    """Format a count with the two or three digits that a forecast supports."""
    return f"{float(f'{count:.{2 if count < 1000 else 3}g}'):,.0f}"


def duration(days: float) -> str:
    size, unit = (days, "day") if days >= 1 else (days * 24, "hour") if days >= 1 / 24 else (days * 1440, "minute")
    number = round(size, 1) if size < 10 and unit != "minute" else max(1, round(size))
    return f"{number:,g} {unit}{'' if number == 1 else 's'}"


def amount(key: str, size: float) -> str:
    """Format a margin or a harm as its flag takes it."""
    metric = metric_named(key)
    if metric.margin_kind == "absolute":
        return f"{size:g}"
    return percent(size) if metric.relative_margin else percent(size).replace("%", "pt")


def canary_name(forecast: Forecast) -> str:
    if forecast.metric is None:
        return "equal"
    metric = metric_named(forecast.metric)
    size = amount(metric.key, forecast.harm)
    return f"{metric.key} " + {"higher": f"-{size}", "lower": f"+{size}", None: f"{size} worse"}[metric.better]


def _describe_outcomes(plan: Plan, evidence: PlannedEvidence) -> str:
    """Return what few outcomes do to completion's margin, and how soon a verdict would come with all of them."""
    if not evidence.with_all_outcomes:
        return ""
    sentences, completion = [], plan.guards.get("completion")
    if completion and not evidence.lacking and completion.margin < evidence.given_margin:
        given, narrowed = (amount("completion", margin) for margin in (evidence.given_margin, completion.margin))
        sentences.append(
            f"With an outcome in {percent(evidence.declared_outcomes)} of sessions and a visible failure in "
            f"{percent(evidence.visible_failures)}, completion's margin of {given} narrows to {narrowed}."
        )
    equal = plan.forecasts[0]
    now, then = equal.median if equal.promoted else None, evidence.with_all_outcomes.median
    if then and (not now or then.days < now.days * _NOTABLY_SOONER):
        gain = f", which is {duration(now.days - then.days)} sooner" if now else ""
        sentences.append(
            f"If every session declared an outcome, and {percent(evidence.declared_completion)} completed, an equal "
            f"canary would be promoted after about {rounded(then.canary_users)} canary users, "
            f"or {duration(then.days)}{gain}."
        )
    elif sentences:
        sentences.append(f"More outcomes would not {'decide much sooner' if then else 'be enough'}.")
    return " ".join(sentences)


def _describe_shortfall(plan: Plan, shortfall: Shortfall) -> list[str]:
    reach, deadline = shortfall.at_deadline, duration(plan.deadline_days)
    few = f" A verdict needs {FEWEST_USERS} users a version." if reach.canary_users < FEWEST_USERS else ""
    sentences = [
        f"The population is too small for these margins: in {deadline}, {rounded(reach.users)} users come, "
        f"{rounded(reach.canary_users)} of them to the canary, and {chance(plan.forecasts[0].promoted)} of equal "
        f"canaries are promoted.{few}"
    ]
    if provable := {key: margin for key, margin in shortfall.provable_margins.items() if margin}:
        margins = ", ".join(f"{key}={amount(key, margin)}" for key, margin in provable.items())
        sentences.append(f"At a share of {percent(shortfall.share)}, the margins that can be proven are {margins}.")
        if JUDGE_KEY in provable:
            sentences[-1] += f" A margin on the judge's score also needs the direction {JUDGE_KEY}=higher."
        if hopeless := [key for key in shortfall.provable_margins if key not in provable]:
            sentences[-1] += f" None can for {' or '.join(hopeless)}, which must be left out of the guards."
    else:
        sentences.append(f"No margins can be proven in {deadline}, even at a share of 50%.")
    if shortfall.by_session:
        equal = shortfall.by_session[0]
        if equal.median:
            effect = f"promote an equal canary in about {duration(equal.median.days)}"
            effect += "" if equal.p90 else f" ({chance(equal.promoted)} of them by the deadline)"
        else:
            effect = f"not be enough either: it promotes {chance(equal.promoted)} of equal canaries by the deadline"
        if len(shortfall.by_session) == 2 and (harmed := shortfall.by_session[1]).median and harmed.rolled_back >= 0.5:
            effect += f". It would catch {canary_name(harmed)} in about {duration(harmed.median.days)}"
        sentences.append(
            f"Routing by session, at a share of {percent(shortfall.session_share)}, would {effect}. "
            "Users then meet both versions."
        )
    if plan.share < 0.4 and shortfall.share == plan.share:
        gain = 0.25 / (plan.share * (1 - plan.share))
        sentences.append(f"A share of 50% would give {gain:,.1f} times the evidence from the same traffic.")
    return sentences


def _describe_fixed_sample(sample: FixedSample) -> str:
    metric = metric_named(sample.metric)
    if metric.relative_margin:
        change = f"+{percent(sample.canary / sample.control - 1)}"
    elif metric.unit == "share":
        change = f"{percent(sample.control)} to {percent(sample.canary)}"
    else:
        change = f"{sample.control:.3g} to {sample.canary:.3g}"
    return f"{sample.per_group:,} {metric.table} a group for {metric.key} {change}"
