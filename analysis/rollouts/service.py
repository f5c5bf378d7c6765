"""Starts, changes and reads rollouts. All state is in ClickHouse, so any number of processes may do so."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from itertools import zip_longest
from typing import NamedTuple

from canaryloop.analysis.comparison.options import Rules
from canaryloop.analysis.comparison.report import Report, Verdict
from canaryloop.analysis.comparison.warnings.unknown_names import without_other_agents
from canaryloop.analysis.rollouts.actions import (
    Action,
    ActionLog,
    CloseAction,
    DecisionAction,
    RollbackAction,
    ShareAction,
    StartAction,
    append,
    open_rollouts,
    read_log,
    read_logs,
)
from canaryloop.analysis.rollouts.control import find_control
from canaryloop.analysis.rollouts.effective_verdict import Freshness, effective_report, verdict_to_store
from canaryloop.analysis.rollouts.evaluations import Evaluation, last_evaluation, report_at, store_evaluations
from canaryloop.analysis.rollouts.history import DEFAULT_POINTS, History, read_history
from canaryloop.analysis.rollouts.models import DecisionRequest, ListedRollout, Rollout, RolloutReport, RolloutRequest
from canaryloop.analysis.sessions.inventory import listed
from canaryloop.analysis.sessions.traffic_filter import choose_traffic
from canaryloop.clock import Clock, utc_now
from canaryloop.errors import ConflictError, InputError, NotFoundError, UnavailableError
from canaryloop.settings import Settings
from canaryloop.store.database import Connection, Store


class Started(NamedTuple):
    rollout: Rollout
    created: bool
    notes: list[str]


class Closed(NamedTuple):
    rollout: Rollout
    verdict: Verdict
    replaced: bool
    """Whether the start of the next canary closed it."""


class Rollouts:
    """Starts, changes and reads rollouts by name. A change is on disk when its method returns.

    A name means its latest rollout, unless a `number` is given, and an unknown name raises NotFoundError. `settle` is
    called before a control is looked for, to bring the turns up to date.

    On embedded ClickHouse, an evaluation from before `running_since` (by default, now) is stale. On a server only its
    age counts, so that all processes give one answer, whenever each of them started.
    """

    def __init__(
        self,
        store: Store,
        settings: Settings,
        clock: Clock = utc_now,
        *,
        settle: Callable[[], object] = lambda: None,
        running_since: datetime | None = None,
    ) -> None:
        self.store, self.settings, self.clock = store, settings, clock
        self.settle = settle
        restarted = None if settings.clickhouse_url else running_since or clock()
        self._freshness = Freshness(settings.evaluate_seconds, restarted)
        # The log stays correct without this lock, which only keeps two callers of one process from racing.
        self._writing = threading.Lock()

    def start(self, request: RolloutRequest, by: str | None = None) -> Started:
        """Start a rollout, and close the open one of that name. Starting the open canary again changes nothing."""
        if request.control is None:
            with self.store.connection() as connection:
                existing = read_log(connection, request.name).open_rollout(request.agent, request.canary)
            if existing:
                return Started(existing, False, self._ignored_options(request, existing))
            with suppress(UnavailableError):
                self.settle()
        with self._writing, self.store.connection() as connection:
            log = read_log(connection, request.name)
            if existing := log.open_rollout(request.agent, request.canary):
                return Started(existing, False, self._ignored_options(request, existing))
            start_id = append(connection, log, self._start_action(connection, request, log.latest, by))
            rollout = read_log(connection, request.name).by_id[start_id]
        if rollout.id != start_id:
            return Started(rollout, False, self._ignored_options(request, rollout))
        notes = []
        if rollout.started_at > rollout.created_at:
            notes.append(f"Nothing counts until {rollout.started_at:%Y-%m-%d %H:%M:%S} UTC, which is still to come.")
        if isinstance(deadline := rollout.rules.deadline, datetime) and deadline <= rollout.created_at:
            notes.append(f"The deadline, {deadline:%Y-%m-%d %H:%M:%S} UTC, has already passed.")
        return Started(rollout, True, notes)

    def get(self, name: str, number: int | None = None) -> Rollout:
        with self.store.connection() as connection:
            return _find(connection, name, number)[1]

    def report(self, name: str, number: int | None = None) -> RolloutReport:
        """Return the report of the last stored evaluation. Nothing is measured here."""
        with self.store.connection() as connection:
            return self._report(connection, _find(connection, name, number)[1])

    def agents_of(self, name: str) -> set[str]:
        """Return the agents of all rollouts of this name, or an empty set if there is none."""
        with self.store.connection() as connection:
            return {rollout.agent for rollout in read_log(connection, name).rollouts}

    def latest(self, agent: str | None = None) -> list[ListedRollout]:
        """Return the latest rollout of each name, open or closed."""
        with self.store.connection() as connection:
            pairs = [(log.latest, self._report(connection, log.latest)) for log in read_logs(connection) if log.latest]
        return [
            ListedRollout(**dict(rollout), **report.model_dump(include={"verdict", "reason", "evaluated_at", "stale"}))
            for rollout, report in pairs
            if agent in (None, rollout.agent)
        ]

    def closed_lately(self, agent: str | None, limit: int) -> list[Closed]:
        """Return the rollouts that were closed last, the latest first, whether or not their name was used again."""
        with self.store.connection() as connection:
            closed = [
                (each.closed_at, each, later is not None and later.created_at == each.closed_at)
                for log in read_logs(connection)
                for each, later in zip_longest(log.rollouts, log.rollouts[1:])
                if each.closed_at and agent in (None, each.agent)
            ]
            closed.sort(key=lambda entry: entry[0], reverse=True)
            return [Closed(each, self._report(connection, each).verdict, was) for _, each, was in closed[:limit]]

    def report_at_rollback(self, connection: Connection, report: RolloutReport) -> Report | None:
        """Return the report that proved a rollout's rollback, if it has one."""
        if report.rollback_at is None:
            return None
        return report_at(connection, _find(connection, report.rollout, report.number)[1].id, report.rollback_at)

    def open_reports(self, connection: Connection) -> list[RolloutReport]:
        return [self._report(connection, rollout) for rollout in open_rollouts(connection)]

    def history(self, name: str, number: int | None = None, limit: int = DEFAULT_POINTS) -> History:
        with self.store.connection() as connection:
            return read_history(connection, *_find(connection, name, number), limit, self._without_other_agents)

    def set_share(self, name: str, share: float, *, canary: str | None = None, by: str | None = None) -> Rollout:
        """Declare the canary's share, unless `canary` names another. A closed rollout raises ConflictError."""
        with self._writing, self.store.connection() as connection:
            log, rollout = _find(connection, name)
            if canary not in (None, rollout.canary):
                return rollout
            _require_open(rollout)
            if share == rollout.share:
                return rollout
            return _apply(connection, log, rollout, ShareAction(at=self.clock(), share=share, by=by))

    def close(
        self,
        name: str,
        *,
        canary: str | None = None,
        promoted: bool | None = None,
        serving: str | None = None,
        reason: str = "",
        by: str | None = None,
    ) -> Rollout:
        """Close the rollout, unless it is closed already, or `canary` or `serving` names a version of another."""
        with self._writing, self.store.connection() as connection:
            log, rollout = _find(connection, name)
            if rollout.closed_at or canary not in (None, rollout.canary):
                return rollout
            if serving not in (None, rollout.control, rollout.canary):
                return rollout
            promoted = serving == rollout.canary if serving else promoted
            action = CloseAction(at=self.clock(), promoted=promoted, reason=reason, by=by)
            return _apply(connection, log, rollout, action)

    def decide(self, name: str, request: DecisionRequest) -> RolloutReport:
        """Record a manual decision. A closed rollout, or one of another canary, raises ConflictError."""
        with self._writing, self.store.connection() as connection:
            log, rollout = _find(connection, name)
            _require_open(rollout)
            if request.canary not in (None, rollout.canary):
                raise ConflictError(
                    f"The rollout {name!r} is of the canary {rollout.canary!r}, not {request.canary!r}. "
                    "Nothing was decided."
                )
            if not _repeats_decision(request, rollout):
                measured = self._report(connection, rollout.model_copy(update={"decision": None})).verdict
                said = request.model_dump(exclude={"canary"})
                action = DecisionAction(at=self.clock(), measured_verdict=measured, **said)
                rollout = _apply(connection, log, rollout, action)
            return self._report(connection, rollout)

    def record(self, rollout: Rollout, evaluation: Evaluation) -> Evaluation | None:
        """Store an evaluation and return it as stored, or return None if the rollout was closed meanwhile.

        A rollback takes effect with its action. The action is written last, so that no reader sees a rollback beside
        numbers that are older than its proof.
        """
        with self._writing, self.store.connection() as connection:
            log = read_log(connection, rollout.name)
            rollout, measured = log.by_id[rollout.id], evaluation.report
            if rollout.closed_at:
                return None
            previous = self._report(connection, rollout.model_copy(update={"decision": None})).verdict
            stored = replace(evaluation, report=verdict_to_store(measured, rollout, previous))
            store_evaluations(connection, {rollout.id: stored})
            if measured.verdict == "rollback" and not rollout.rollback:
                append(connection, log, RollbackAction(at=evaluation.time, reason=measured.reason), rollout)
            return stored

    def _report(self, connection: Connection, rollout: Rollout) -> RolloutReport:
        if evaluation := last_evaluation(connection, rollout):
            evaluation = self._without_other_agents(evaluation)
        return effective_report(rollout, evaluation, self._freshness.staleness(rollout, evaluation, self.clock()))

    def _without_other_agents(self, evaluation: Evaluation) -> Evaluation:
        """Return an evaluation that names no other agent, if some caller is limited to its own."""
        grants = [*self.settings.tokens.values(), *self.settings.proxy_users.values()]
        if not any(grant.agent == evaluation.report.agent for grant in grants):
            return evaluation
        return replace(evaluation, report=without_other_agents(evaluation.report))

    def _start_action(
        self, connection: Connection, request: RolloutRequest, previous: Rollout | None, by: str | None
    ) -> StartAction:
        if request.control == request.canary:
            raise InputError(f"Control and canary are both {request.canary!r}. Name two different versions.")
        now = self.clock()
        started_at = request.started_at or now
        if (control := request.control) is None:
            traffic = choose_traffic(connection, self.settings, request.agent, request.where)
            control = find_control(connection, request.agent, request.canary, traffic, previous, now)
        return StartAction(
            at=now,
            by=by,
            agent=request.agent,
            canary=request.canary,
            started_at=started_at,
            rules=request.rules().fixed(self.settings, started_at),
            control=control,
        )

    def _ignored_options(self, request: RolloutRequest, rollout: Rollout) -> list[str]:
        given = request.model_dump(exclude_none=True, exclude_unset=True)
        try:
            rules = request.rules().fixed(self.settings, rollout.started_at)
        except InputError:
            rules = request.rules()
        asked = dict(request) | dict(rules)
        current = dict(rollout.rules) | dict(rollout)
        return [
            f"`{option}` differs from the open rollout's, and was not applied. "
            + ("Change it with `rollout share`." if option == "share" else "To change it, close and start again.")
            for option in ("control", "started_at", *Rules.model_fields)
            if option in given and asked[option] != current[option]
        ]


def _find(connection: Connection, name: str, number: int | None = None) -> tuple[ActionLog, Rollout]:
    log = read_log(connection, name)
    if log.latest is None:
        names = [name for (name,) in connection.rows("SELECT DISTINCT name FROM rollout_actions ORDER BY name")]
        known = f"There are {listed(names)}." if names else "None has been started."
        raise NotFoundError(f"There is no rollout {name!r}. {known}")
    if number is None:
        return log, log.latest
    if not 1 <= number <= len(log.rollouts):
        raise NotFoundError(f"The rollout {name!r} has no number {number}. Its latest is {len(log.rollouts)}.")
    return log, log.rollouts[number - 1]


def _apply(connection: Connection, log: ActionLog, rollout: Rollout, action: Action) -> Rollout:
    """Append an action and return the updated rollout. Another process may have closed the rollout first."""
    append(connection, log, action, rollout)
    log = read_log(connection, log.name)
    rollout = log.by_id[rollout.id]
    if isinstance(action, ShareAction | DecisionAction) and action not in log.actions[rollout.number]:
        _require_open(rollout)
    return rollout


def _require_open(rollout: Rollout) -> None:
    if rollout.closed_at:
        raise ConflictError(
            f"The rollout {rollout.name!r} was closed at {rollout.closed_at:%Y-%m-%d %H:%M:%S} UTC, "
            "and cannot be changed. Start a new one."
        )


def _repeats_decision(request: DecisionRequest, rollout: Rollout) -> bool:
    if (decision := rollout.decision) is None:
        return request.verdict == "withdraw"
    return (request.verdict, request.reason, request.by) == (decision.verdict, decision.reason, decision.by)
