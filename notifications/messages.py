"""Words each notification, whatever its channel. Names and questions are not yet escaped here."""

from datetime import datetime
from typing import Any, Literal
from urllib.parse import quote, urlencode

from pydantic import BaseModel

from canaryloop.analysis.comparison.guard_ranking import (
    describe_span,
    harmful_sign,
    is_harmed,
    is_quiet,
    shown_status,
    shown_values,
    worst_first,
)
from canaryloop.analysis.comparison.obstacles import find_obstacle, has_wrong_name
from canaryloop.analysis.comparison.report import MetricResult, Verdict
from canaryloop.analysis.explanation.cause import Cause
from canaryloop.analysis.explanation.wording import renamed
from canaryloop.analysis.metrics.definitions import format_value
from canaryloop.analysis.metrics.spend import Spend
from canaryloop.analysis.rollouts.models import RolloutReport
from canaryloop.analysis.sessions.where import describe_where
from canaryloop.phrases import shorten
from canaryloop.review.digest.models import Digest
from canaryloop.review.digest.outline import Quote, headlines_of, period_of
from canaryloop.settings import Topic

Tone = Literal["bad", "warning", "good", "plain"]

_MOST_GUARDS = 6
_MOST_IN_TITLE = 3
_MOST_WARNINGS = 3
_MOST_GROUPS = 3
_LONGEST_NAME = 60

_VERDICTS: dict[Verdict, tuple[str, Tone, str]] = {
    "rollback": ("Roll back", "bad", "Send all traffic to {control}, then read the canary's bad sessions."),
    "promote": ("Promote", "good", "Move traffic to {canary}. Watching goes on until the rollout is closed."),
    "wait": ("Wait", "warning", "Keep the share of {canary} as it is, until there is a new verdict."),
    "inconclusive": ("Inconclusive", "warning", "Decide by hand, or keep {canary} running for more users."),
}


class Message(BaseModel):
    topic: Topic | Literal["test"]
    time: datetime
    tone: Tone
    title: str
    lines: list[str]
    page: str
    """A path under `public_url`, percent-encoded."""
    data: dict[str, Any]
    """The same facts for the programs behind a webhook."""


def verdict_message(report: RolloutReport, previous: str, now: datetime, top_cause: Cause | None = None) -> Message:
    heading, tone, advice = _VERDICTS[report.verdict]
    control, canary, arms = _short(report.control), _short(report.canary), report.arms
    guards = {key: result for key, result in worst_first(report.metrics).items() if result.status != "no_data"}
    harmed = {key: result for key, result in guards.items() if is_harmed(result)}
    quiet = [key for key, result in guards.items() if is_quiet(result)]
    shown = harmed if harmed and report.verdict == "rollback" else {k: v for k, v in guards.items() if k not in quiet}
    cause = _worse_on(list(harmed)) if shown is harmed and not report.override else ""
    by_weight = sorted(report.warnings, key=lambda warning: not warning.blocks)
    warnings = [warning.message for warning in by_weight if warning.message not in report.reason]
    lines = [
        f"{_versions(report)} The verdict was {previous}.",
        report.reason,
        f"What to do: {_after_close(report) or _obstacle(report) or advice.format(control=control, canary=canary)}",
    ]
    if lead := top_cause and _storable(top_cause):
        lines.append(f"Likely cause: {lead['sentence']}")
    if report.override:
        lines.append(f"Without that decision, the verdict would be {report.override.measured_verdict}.")
    elif report.verdict in ("rollback", "promote"):
        error = "rolls back a canary that is no worse" if tone == "bad" else "promotes a canary that is past a margin"
        lines.append(f"How sure: the test {error} at most {report.alpha * 100:g}% of the time.")
    lines.append(f"Users: {arms.canary.users:,} on the canary, {arms.control.users:,} on control.")
    lines += [_describe_guard(key, result) for key, result in list(shown.items())[:_MOST_GUARDS]]
    if shown is not harmed and (compared := [_short(key) for key in quiet if guards[key].difference is not None]):
        lines.append(f"Watched, with no harm proven: {', '.join(compared)}.")
    lines += [f"Warning: {warning}" for warning in warnings[:_MOST_WARNINGS]]
    return Message(
        topic="verdict",
        time=now,
        tone=tone,
        title=f"{heading}: {_short(report.rollout)}{cause}",
        lines=lines,
        page=_page_of(report),
        data=_data_of(report, previous) | ({"top_cause": lead} if lead else {}),
    )


def hidden_rollback_message(report: RolloutReport, harmed: list[str], now: datetime) -> Message:
    control = _short(report.control)
    ranked = [key for key in worst_first(report.metrics) if key in harmed]
    advice = f"Withdraw the decision, and send all traffic to {control}. If the harm is intended, decide again."
    lines = [
        f"{_versions(report)} The verdict stays {report.verdict}.",
        report.reason,
        "Harm has been proven since that decision, and the gates still follow the decision.",
        f"What to do: {_after_close(report) or advice}",
        *(_describe_guard(key, report.metrics[key]) for key in ranked[:_MOST_GUARDS]),
    ]
    return Message(
        topic="verdict",
        time=now,
        tone="bad",
        title=f"Hidden rollback: {_short(report.rollout)}{_worse_on(list(dict.fromkeys(ranked + harmed)))}",
        lines=lines,
        page=_page_of(report),
        data=_data_of(report, report.verdict) | {"hidden_harm": harmed},
    )


def budget_message(agent: str, spend: Spend, now: datetime) -> Message:
    budget, span = ("Daily", "today") if spend.period == "day" else ("Monthly", "this month")
    spent, allowed, forecast = (format_value(usd, "usd") for usd in (spend.usd, spend.budget_usd, spend.forecast_usd))
    lines = [
        f"Agent {_short(agent)} has spent {spent} {span}, against a budget of {allowed}.",
        f"At the pace of the last 24 hours, that will be {forecast} by the end of the {spend.period}.",
        "What to do: Look for the version whose cost or traffic rose, or raise the budget. Nothing has been stopped.",
    ]
    if spend.unpriced_turns:
        lines.append(f"Turns of unknown cost, which are left out: {spend.unpriced_turns:,}.")
    return Message(
        topic="budget",
        time=now,
        tone="warning",
        title=f"{budget} budget passed: {_short(agent)}",
        lines=lines,
        page="/",
        data={"agent": agent} | spend.model_dump(mode="json"),
    )


def digest_message(digest: Digest) -> Message:
    lines = [period_of(digest), " ".join(f"{label}: {figure}." for figure, label in headlines_of(digest))]
    for heading, groups in (("Came back", digest.came_back), ("Failed most", digest.largest_groups)):
        lines += [
            f"{heading} ({_short(group.agent)}, sessions: {group.sessions:,}): “{Quote(group.question).excerpt}”"
            for group in groups[:_MOST_GROUPS]
        ]
    if digest.backlog.items:
        lines.append("What to do: Review this week's batch.")
    return Message(
        topic="digest",
        time=digest.made_at,
        tone="plain",
        title=f"Digest of {digest.week}" + (f": {_short(digest.agent)}" if digest.agent else ""),
        lines=lines,
        page="/digest?" + urlencode({"week": digest.week} | ({"agent": digest.agent} if digest.agent else {})),
        data=digest.model_dump(mode="json"),
    )


def trial_message(channel: str, now: datetime) -> Message:
    lines = [f"The channel {channel} works. Someone ran the command that tests it, and nothing needs doing."]
    return Message(topic="test", time=now, tone="plain", title="A test", lines=lines, page="/", data={})


def _storable(cause: Cause) -> dict[str, Any]:
    """Return a cause without an attribute's value, which may be personal, since erasure does not reach a message."""
    facts = cause.model_dump(mode="json", exclude={"related"})
    if cause.attribute is None:
        return facts
    return facts | {
        "value": None,
        "link": None,
        "sentence": renamed(cause, f"one value of the attribute {cause.attribute}"),
    }


def _versions(report: RolloutReport) -> str:
    agent, control, canary = map(_short, (report.agent, report.control, report.canary))
    where = f", where {_short(describe_where(report.where))}" if report.where else ""
    return f"Agent {agent}, canary {canary} against control {control}{where}."


def _worse_on(keys: list[str]) -> str:
    more = f" and {len(keys) - _MOST_IN_TITLE} more" if len(keys) > _MOST_IN_TITLE else ""
    return f" is worse on {', '.join(keys[:_MOST_IN_TITLE])}{more}" if keys else ""


def _obstacle(report: RolloutReport) -> str | None:
    """Return the step that fits what holds the promotion, where there is more to do than the verdict says."""
    if report.override or not (
        report.verdict == "wait" or (report.verdict == "inconclusive" and has_wrong_name(report))
    ):
        return None
    names = {name: _short(getattr(report, name)) for name in ("agent", "control", "canary")}
    obstacle = find_obstacle(report.model_copy(update=names))
    return obstacle.step if obstacle else None


def _after_close(report: RolloutReport) -> str | None:
    if report.closed_at is None:
        return None
    return f"The rollout was closed at {report.closed_at:%H:%M} UTC. Check that the right version is serving."


def _page_of(report: RolloutReport) -> str:
    return f"/rollouts/{quote(report.rollout)}?number={report.number}"


def _data_of(report: RolloutReport, previous: str) -> dict[str, Any]:
    return report.model_dump(mode="json", exclude={"segments"}) | {"previous_verdict": previous}


def _describe_guard(key: str, result: MetricResult) -> str:
    def signed(value: float | None) -> str:
        return "unbounded" if value is None else format_value(value, result.unit, signed=True)

    values = shown_values(result)
    parts = [f"{format_value(values.canary, result.unit)} against {format_value(values.control, result.unit)}"]
    if result.difference is not None:
        interval = f" (interval {' to '.join(map(signed, result.interval))})" if result.interval else ""
        parts.append(f"difference {signed(result.difference)}{interval}")
    if result.margin is not None:
        parts.append(f"margin {signed(result.margin * harmful_sign(result))}")
    name = ", ".join(filter(None, [_short(key), describe_span(result)]))
    return f"{name}: {', '.join(parts)}, {shown_status(result).replace('_', ' ')}."


def _short(name: str) -> str:
    """Cut a long name, so that it does not push the advice out of its line."""
    return shorten(name, _LONGEST_NAME)
