"""Rollouts in a terminal: the list, the status and the history."""

from collections.abc import Sequence

from canaryloop.analysis.rollouts.actions import (
    Action,
    CloseAction,
    DecisionAction,
    RollbackAction,
    ShareAction,
    StartAction,
)
from canaryloop.analysis.rollouts.history import History
from canaryloop.analysis.rollouts.models import ListedRollout, RolloutReport
from canaryloop.phrases import counted
from canaryloop.service.cli.terminal.report import print_report
from canaryloop.service.cli.terminal.tables import format_time, print_lines, print_table


def print_status(report: RolloutReport) -> None:
    evaluated = f"evaluated {format_time(report.evaluated_at)} UTC" if report.evaluated_at else "not evaluated yet"
    lines = [
        f"Rollout {report.rollout}, number {report.number}, share {_share(report.share)}",
        f"Counting from {format_time(report.started_at)} UTC, {evaluated}",
    ]
    if report.stale:
        lines.append("STALE: the numbers below are too old to act on.")
    if report.rollback_at:
        lines.append(f"A rollback was measured at {format_time(report.rollback_at)} UTC, and is kept.")
    if override := report.override:
        lines += [
            f"OVERRIDE: {override.verdict}, decided{_by(override.by)} at {format_time(override.at)} UTC: "
            f"{override.reason}",
            f"The measured verdict is {override.measured_verdict}. {override.measured_reason}",
        ]
    if report.closed_at:
        lines.append(f"Closed at {format_time(report.closed_at)} UTC. This is its last report.")
    print_lines(*lines, "")
    print_report(report)


def print_list(rollouts: Sequence[ListedRollout]) -> None:
    if not rollouts:
        print_lines("There are no rollouts. Begin one with `canaryloop rollout start`.")
        return
    rows = [
        (
            each.name,
            str(each.number),
            each.agent,
            each.control,
            each.canary,
            _share(each.share),
            *_verdict_and_state(each),
        )
        for each in rollouts
    ]
    print_table(("Name", "No.", "Agent", "Control", "Canary", "Share", "Verdict", "State"), rows)


def print_history(history: History) -> None:
    rollout, points = history.rollout, history.evaluations
    print_lines(f"Rollout {rollout.name}, number {rollout.number} of {history.latest_number}. Times are in UTC.", "")
    print_lines(*(f"{format_time(action.at)}  {_describe(action)}" for action in history.actions), "")
    print_lines(f"Showing {len(points):,} of {counted(history.total_evaluations, 'evaluation')}.")
    rows = [
        (
            format_time(point.time),
            point.verdict,
            f"{point.users.control:,}",
            f"{point.users.canary:,}",
            ", ".join(point.warnings),
        )
        for point in points
    ]
    if rows:
        print_table(("Time", "Verdict", "Control users", "Canary users", "Warnings"), rows)


def _verdict_and_state(rollout: ListedRollout) -> tuple[str, str]:
    marks = {"stale": rollout.stale, "override": rollout.decision is not None}
    state = ["closed" if rollout.closed_at else "open", *(mark for mark, holds in marks.items() if holds)]
    return rollout.verdict, ", ".join(state)


def _describe(action: Action) -> str:
    match action:
        case StartAction():
            versions = f"agent {action.agent}, canary {action.canary} against control {action.control}"
            return f"start{_by(action.by)}: {versions}, share {_share(action.rules.share)}"
        case ShareAction():
            return f"share{_by(action.by)}: {_share(action.share)}"
        case DecisionAction():
            return f"decision: {action.verdict}{_by(action.by)} (measured: {action.measured_verdict}). {action.reason}"
        case RollbackAction():
            return f"rollback: {action.reason}"
        case CloseAction():
            outcome = {True: "promoted", False: "not promoted", None: "outcome not given"}[action.promoted]
            return f"close{_by(action.by)}: {outcome}. {action.reason}".rstrip()


def _share(share: float | None) -> str:
    return "none" if share is None else f"{share * 100:g}%"


def _by(who: str | None) -> str:
    return f" by {who}" if who else ""
