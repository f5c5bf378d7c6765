"""Stores what was done to rollouts as a log of actions, and derives each rollout's state from that log.

Writers only append, so two processes cannot lose each other's change. Where two acted at once, every reader applies
their actions in the same order.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Literal
from uuid import uuid4

from pydantic import BaseModel, Field, TypeAdapter

from canaryloop.analysis.comparison.options import Rules
from canaryloop.analysis.comparison.report import Verdict
from canaryloop.analysis.rollouts.models import ChosenVerdict, Decision, DeclaredShare, KeptRollback, Rollout
from canaryloop.store.database import Connection


class StartAction(BaseModel):
    action: Literal["start"] = "start"
    at: datetime
    agent: str
    control: str
    canary: str
    started_at: datetime
    rules: Rules
    by: str | None = None


class ShareAction(BaseModel):
    action: Literal["share"] = "share"
    at: datetime
    share: float
    by: str | None = None


class DecisionAction(BaseModel):
    action: Literal["decision"] = "decision"
    at: datetime
    verdict: ChosenVerdict | Literal["withdraw"]
    reason: str
    by: str | None
    measured_verdict: Verdict = Field(description="What was measured at that time.")


class RollbackAction(BaseModel):
    """Written by an evaluation, so that no later one can undo it."""

    action: Literal["rollback"] = "rollback"
    at: datetime
    reason: str


class CloseAction(BaseModel):
    action: Literal["close"] = "close"
    at: datetime
    promoted: bool | None = None
    reason: str = ""
    by: str | None = None


Action = Annotated[
    StartAction | ShareAction | DecisionAction | RollbackAction | CloseAction, Field(discriminator="action")
]
_ACTION: TypeAdapter[Action] = TypeAdapter(Action)


@dataclass
class ActionLog:
    """The rollouts of one name, oldest first, as their actions have left them."""

    name: str
    step: int = 0
    rollouts: list[Rollout] = field(default_factory=list)
    # The actions that took effect, by the rollout's number.
    actions: dict[int, list[Action]] = field(default_factory=lambda: defaultdict(list))
    # By the id of a start. Two starts of one canary at the same time both lead to one rollout.
    by_id: dict[str, Rollout] = field(default_factory=dict)

    @property
    def latest(self) -> Rollout | None:
        return self.rollouts[-1] if self.rollouts else None

    def open_rollout(self, agent: str, canary: str) -> Rollout | None:
        latest = self.latest
        return latest if latest and not latest.closed_at and (latest.agent, latest.canary) == (agent, canary) else None

    def apply(self, step: int, rollout_id: str, action: Action) -> None:
        self.step = step
        if isinstance(action, StartAction):
            self.by_id[rollout_id] = self.open_rollout(action.agent, action.canary) or self._begin(rollout_id, action)
        elif rollout := self.by_id.get(rollout_id):
            self._change(rollout, action)

    def _begin(self, rollout_id: str, start: StartAction) -> Rollout:
        if self.latest:
            reason = f"The canary {start.canary} took its place."
            self._change(self.latest, CloseAction(at=start.at, reason=reason, by=start.by))
        share = start.rules.share
        rollout = Rollout(
            id=rollout_id,
            name=self.name,
            number=len(self.rollouts) + 1,
            agent=start.agent,
            control=start.control,
            canary=start.canary,
            created_at=start.at,
            started_at=start.started_at,
            rules=start.rules,
            share=share,
            shares=[] if share is None else [DeclaredShare(since=start.started_at, share=share)],
        )
        self.rollouts.append(rollout)
        self.actions[rollout.number].append(start)
        return rollout

    def _change(self, rollout: Rollout, action: Action) -> None:
        if rollout.closed_at:
            return
        match action:
            case ShareAction() if action.share != rollout.share:
                # In order of time, even if the writers' clocks disagree.
                since = max(action.at, rollout.shares[-1].since if rollout.shares else rollout.started_at)
                rollout.share = action.share
                rollout.shares.append(DeclaredShare(since=since, share=action.share))
            case DecisionAction(verdict="withdraw"):
                rollout.decision = None
            case DecisionAction():
                rollout.decision = Decision.model_validate(action, from_attributes=True)
            case RollbackAction() if rollout.rollback is None:
                rollout.rollback = KeptRollback(reason=action.reason, at=action.at)
            case CloseAction():
                rollout.closed_at, rollout.promoted, rollout.close_reason = action.at, action.promoted, action.reason
            case _:
                return
        self.actions[rollout.number].append(action)


def read_log(connection: Connection, name: str) -> ActionLog:
    return _read(connection, "name = {name:String}", name=name).get(name, ActionLog(name))


def read_logs(connection: Connection) -> list[ActionLog]:
    return list(_read(connection, "true").values())


def read_starts(connection: Connection, agent: str, canary: str) -> list[tuple[datetime, StartAction]]:
    """Return each start of a rollout of this canary, paired with the time when ClickHouse received it."""
    rows = connection.rows("SELECT received, action FROM rollout_actions WHERE id = rollout")
    starts = [(received, StartAction.model_validate_json(action)) for received, action in rows]
    return [(received, start) for received, start in starts if (start.agent, start.canary) == (agent, canary)]


def open_rollouts(connection: Connection) -> list[Rollout]:
    return [log.latest for log in read_logs(connection) if log.latest and not log.latest.closed_at]


def append(connection: Connection, log: ActionLog, action: Action, rollout: Rollout | None = None) -> str:
    """Store an action after all that `log` holds, and return the action's id. A start has no `rollout` yet."""
    action_id = uuid4().hex
    row = {
        "name": log.name,
        "step": log.step + 1,
        "id": action_id,
        "rollout": rollout.id if rollout else action_id,
        "action": action.model_dump_json(),
    }
    connection.insert("rollout_actions", {column: [value] for column, value in row.items()})
    return action_id


def _read(connection: Connection, condition: str, **parameters: str) -> dict[str, ActionLog]:
    logs: dict[str, ActionLog] = {}
    for name, step, rollout_id, action in connection.rows(
        f"SELECT name, step, rollout, action FROM rollout_actions WHERE {condition} ORDER BY name, step, received, id",
        **parameters,
    ):
        logs.setdefault(name, ActionLog(name)).apply(step, rollout_id, _ACTION.validate_json(action))
    return logs
