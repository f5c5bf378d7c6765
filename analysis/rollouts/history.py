"""Reads a rollout's past evaluations and actions, for charts and for audit."""

from collections.abc import Callable
from datetime import datetime

from pydantic import BaseModel, Field

from canaryloop.analysis.comparison.report import Onset, Report, Status, Unit, Verdict
from canaryloop.analysis.rollouts.actions import Action, ActionLog
from canaryloop.analysis.rollouts.evaluations import Evaluation, count_evaluations, thinned_evaluations
from canaryloop.analysis.rollouts.models import Rollout
from canaryloop.store.database import Connection

DEFAULT_POINTS = 200
MOST_POINTS = 2000


class GuardPoint(BaseModel):
    unit: Unit
    difference: float | None
    interval: tuple[float | None, float | None] | None
    margin: float | None = Field(description="As it was at this evaluation. Most margins follow control's value.")
    status: Status
    watched: bool = Field(False, description="Whether a promotion needed no proof of it.")
    onset: Onset | None = Field(None, description="Set where the difference and interval are of a late harm's time.")


class Users(BaseModel):
    control: int
    canary: int


class HistoryPoint(BaseModel):
    time: datetime
    verdict: Verdict = Field(description="As measured or kept. Decisions by hand are among the actions.")
    reason: str
    users: Users
    guards: dict[str, GuardPoint]
    warnings: list[str] = Field(description="Their codes.")


class History(BaseModel):
    rollout: Rollout
    latest_number: int = Field(description="Each number from 1 to this has a history.")
    actions: list[Action]
    total_evaluations: int = Field(description="How many there are before they are thinned to `limit`.")
    evaluations: list[HistoryPoint] = Field(
        description="Oldest first, evenly thinned. Every change of verdict is among them."
    )


def read_history(
    connection: Connection, log: ActionLog, rollout: Rollout, limit: int, prepare: Callable[[Evaluation], Evaluation]
) -> History:
    points = [
        point_of(each.report, each.time) for each in map(prepare, thinned_evaluations(connection, rollout, limit))
    ]
    return History(
        rollout=rollout,
        latest_number=len(log.rollouts),
        actions=log.actions[rollout.number],
        total_evaluations=count_evaluations(connection, rollout),
        evaluations=points,
    )


def point_of(report: Report, time: datetime) -> HistoryPoint:
    return HistoryPoint(
        time=time,
        verdict=report.verdict,
        reason=report.reason,
        users=Users(control=report.arms.control.users, canary=report.arms.canary.users),
        guards={
            key: GuardPoint.model_validate(metric, from_attributes=True)
            for key, metric in report.metrics.items()
            if metric.guard
        },
        warnings=[warning.code for warning in report.warnings],
    )
