"""Chooses the verdict in effect: a manual decision, else an earlier rollback, else a fresh measured verdict."""

from dataclasses import dataclass
from datetime import datetime

from canaryloop.analysis.comparison.obstacles import has_wrong_name
from canaryloop.analysis.comparison.report import Arm, Arms, MetricResult, Report, ReportWarning, Verdict
from canaryloop.analysis.metrics.definitions import METRICS
from canaryloop.analysis.rollouts.evaluations import Evaluation
from canaryloop.analysis.rollouts.models import Override, Rollout, RolloutReport

_ROUNDS_UNTIL_STALE = 3
_GRACE_SECONDS = 5
# A server's restart, and the move of the jobs to another process, should not take a verdict away.
_SERVER_GRACE_SECONDS = 35
# Without this bound, an evaluation that hung for an hour would make its own old numbers look fresh.
_LONGEST_ROUND_SECONDS = 100


@dataclass(frozen=True)
class Freshness:
    """Decides whether a rollout's last evaluation is too old to act on."""

    evaluate_seconds: float
    running_since: datetime | None
    """None on a server, where this process's start says nothing of the evaluations."""

    def staleness(self, rollout: Rollout, evaluation: Evaluation | None, now: datetime) -> str | None:
        """Return why the numbers are too old, or None. A closed rollout stays as old as it was at its close."""
        last, took = (evaluation.time, evaluation.round_seconds) if evaluation else (rollout.created_at, 0)
        grace = _GRACE_SECONDS if self.running_since else _SERVER_GRACE_SECONDS
        limit = _ROUNDS_UNTIL_STALE * (self.evaluate_seconds + min(took, _LONGEST_ROUND_SECONDS)) + grace
        since = f"since {last:%Y-%m-%d %H:%M:%S} UTC"
        if abs(((rollout.closed_at or now) - last).total_seconds()) > limit:
            if rollout.closed_at:
                return f"When it was closed, the rollout had not been evaluated {since}. Do not act on its numbers."
            return (
                f"The rollout has not been evaluated {since}, so its numbers are too old to act on. "
                "Check ClickHouse, and the log of the service or of its workers."
            )
        if evaluation and self.running_since and not rollout.closed_at and last < self.running_since:
            return "The service has restarted, and has not evaluated the rollout since. Ask again in a few seconds."
        return None


def verdict_to_store(measured: Report, rollout: Rollout, previous: Verdict) -> Report:
    """Return the report to store. A rollback is never undone, and during a backlog the `previous` verdict stays."""
    if rollout.rollback:
        return measured.model_copy(update={"verdict": "rollback", "reason": rollout.rollback.reason})
    backlog = next((warning for warning in measured.warnings if warning.code == "backlog"), None)
    if backlog is None or previous == measured.verdict:
        return measured
    reason = f"The verdict stays {previous}, as it was before the backlog. {backlog.message}"
    return measured.model_copy(update={"verdict": previous, "reason": reason})


def effective_report(rollout: Rollout, evaluation: Evaluation | None, staleness: str | None) -> RolloutReport:
    """Return the last evaluation with staleness, an earlier rollback and a manual decision applied, in that order."""
    report = evaluation.report if evaluation else _blank_report(rollout)
    verdict, reason, warnings = report.verdict, report.reason, report.warnings
    if verdict == "wait" and (evaluation.time if evaluation else rollout.created_at) < rollout.started_at:
        reason = _not_begun(rollout, report)
    if staleness:
        verdict, reason = "wait", staleness
        warnings = [ReportWarning.block("stale", staleness), *warnings]
    if rollout.rollback:
        verdict, reason = "rollback", rollout.rollback.reason
    override = None
    if decision := rollout.decision:
        override = Override(**dict(decision), measured_verdict=verdict, measured_reason=reason)
        who = f" ({decision.by})" if decision.by else ""
        verdict, reason = decision.verdict, f"Decided by hand{who}: {decision.reason}"
    return RolloutReport(
        **dict(report) | {"verdict": verdict, "reason": reason, "warnings": warnings},
        rollout=rollout.name,
        number=rollout.number,
        started_at=rollout.started_at,
        share=rollout.share,
        evaluated_at=evaluation.time if evaluation else None,
        stale=staleness is not None,
        rollback_at=rollout.rollback.at if rollout.rollback else None,
        closed_at=rollout.closed_at,
        override=override,
    )


def _not_begun(rollout: Rollout, report: Report) -> str:
    """Return the reason of a rollout whose start is still to come. A wrong name is worth mending before then."""
    start = f"{rollout.started_at:%Y-%m-%d %H:%M:%S} UTC"
    if rollout.closed_at:
        return f"The rollout was closed before any traffic counted. It was to begin at {start}."
    sentence = f"The rollout has yet to begin. Traffic counts from {start}."
    wrong_names = [each.message for each in report.warnings if each.blocks] if has_wrong_name(report) else []
    return " ".join([sentence, *wrong_names])


def _blank_report(rollout: Rollout) -> Report:
    nobody = Arm(users=0, sessions=0, turns=0, immature_sessions=0, unknown_cost_share=None)
    return Report(
        agent=rollout.agent,
        control=rollout.control,
        canary=rollout.canary,
        verdict="wait",
        reason="The rollout was closed before its first evaluation."
        if rollout.closed_at
        else "The rollout has just begun, and its first evaluation is still to come.",
        alpha=rollout.rules.alpha,
        arms=Arms(control=nobody, canary=nobody),
        metrics={metric.key: MetricResult(unit=metric.unit, better=metric.better) for metric in METRICS},
        warnings=[],
        segments=[],
        where=rollout.rules.where,
    )
