"""Finds harm that was proven only after a manual decision, and that the decision therefore hides."""

from datetime import datetime

from canaryloop.analysis.comparison.guard_ranking import is_harmed
from canaryloop.analysis.comparison.report import Report
from canaryloop.analysis.rollouts.actions import DecisionAction, read_log
from canaryloop.analysis.rollouts.evaluations import report_at
from canaryloop.analysis.rollouts.models import RolloutReport
from canaryloop.store.database import Connection


def hidden_harm(connection: Connection, report: RolloutReport) -> list[str] | None:
    """Return the guards that were proven harmed only after the decision, or None if it hides nothing new.

    Harm that was known when the decision was made counts as accepted, so deciding again acknowledges it. A harm that
    began after the decision is new, even on a guard whose earlier harm was accepted.
    """
    if not report.override or report.override.verdict == "rollback" or not report.rollback_at:
        return None
    log = read_log(connection, report.rollout)
    rollout = log.rollouts[report.number - 1].id
    decision = [each for each in log.actions[report.number] if isinstance(each, DecisionAction)][-1]
    at_rollback = _harmed_at(connection, rollout, report.rollback_at)
    if decision.measured_verdict != "rollback":
        return sorted(at_rollback | _harmed(report))
    accepted = at_rollback | _harmed_at(connection, rollout, decision.at)
    begun_since = {key for key, each in report.metrics.items() if each.onset and each.onset.since > decision.at}
    return sorted(_harmed(report) - (accepted - begun_since)) or None


def _harmed_at(connection: Connection, rollout: str, time: datetime) -> set[str]:
    report = report_at(connection, rollout, time)
    return _harmed(report) if report else set()


def _harmed(report: Report) -> set[str]:
    return {key for key, each in report.metrics.items() if is_harmed(each)}
