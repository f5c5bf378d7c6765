"""Fills the queue from the sessions that have changed, or have become mature, since the last time."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from canaryloop.analysis.sessions.environments import EXCLUDED, Exclusions
from canaryloop.analysis.sessions.settling.workspace import TEXT_BYTES_AT_ONCE, Workspace, among
from canaryloop.review.queue.by_hand import queue_sent_turns
from canaryloop.review.queue.exclusions import days_in_passes, read_exclusions, record_exclusions
from canaryloop.review.queue.failures import (
    QUESTION_BYTES,
    find_failures,
    stage_failures,
    stage_sessions,
    write_failures,
)
from canaryloop.review.queue.items import FOUND_OR_FORMER, sum_up_items
from canaryloop.settings import Settings
from canaryloop.store.copying import copying
from canaryloop.store.database import Connection, Store
from canaryloop.store.follow import IN_BATCHES, Follower

_SESSION_BATCHES = Follower("sessions", "queued_batches")
_TURNS_AT_ONCE = 250_000
_TURN_COUNTS = "SELECT agent, session_id, turns_sent AS size FROM changed"
_SINCE, _CUT = "{since:DateTime64(6, 'UTC')}", "{cut:DateTime64(6, 'UTC')}"
_MATURED = f"day BETWEEN toDate({_SINCE}) AND toDate({_CUT}) AND started > {_SINCE} AND started <= {_CUT}"
_CURRENT = f"day IN (SELECT day FROM changed) AND {among('changed', 'session_id')} AND started <= {_CUT}"
_DEBUTS = "INSERT INTO debuts SELECT agent, version, min(time) FROM chosen_turns GROUP BY agent, version"
_FORMER = f"""
    SELECT DISTINCT agent, group_id, session_id, turn_id
    FROM failure_links
    WHERE {among("changed", "session_id")} AND (agent, session_id) IN (SELECT agent, session_id FROM changed)
        AND (agent, session_id, turn_id) NOT IN expired_turns
"""


def take_in(store: Store, settings: Settings, now: datetime, stopping: Callable[[], bool] = lambda: False) -> int:
    """Bring the queue up to date with the settled sessions, and return how many were looked at.

    Calls may overlap, and what one leaves undone the next does.
    """
    with store.connection() as connection:
        # In this order, so that the environments of all pending sessions are known.
        pending = _SESSION_BATCHES.pending(connection)
        recorded, excluded = read_exclusions(store, connection, settings)
        intake = _Intake(store, connection, settings, now - timedelta(minutes=settings.maturity_minutes), stopping)
        looked_at = intake.follow_exclusions(recorded, excluded) + intake.take_matured(excluded)
        looked_at += _SESSION_BATCHES.process(
            connection, pending, lambda some: intake.take(excluded, IN_BATCHES, some.parameters), stopping=stopping
        )
        if looked_at:
            # A call that overlapped this one may have withdrawn test sessions before this one queued them.
            _, latest = read_exclusions(store, connection, settings)
            looked_at += intake.follow_exclusions(excluded, latest)
    return looked_at


@dataclass(frozen=True)
class _Intake:
    """The steps of one call of `take_in`. A session is mature if it started at or before `cut`."""

    store: Store
    connection: Connection
    settings: Settings
    cut: datetime
    stopping: Callable[[], bool]

    def follow_exclusions(self, former: Exclusions, excluded: Exclusions) -> int:
        """Take in again all sessions of each environment that has come to be left out, or has ceased to be."""
        if former == excluded:
            return 0
        changed, looked_at = Exclusions(former.pairs ^ excluded.pairs), 0
        for days, sessions in days_in_passes(self.connection, changed):
            if self.stopping():
                return looked_at
            self.take(excluded, f"day IN {{days:Array(Date)}} AND {EXCLUDED}", changed.parameters | {"days": days})
            looked_at += sessions
        record_exclusions(self.connection, changed, excluded)
        return looked_at

    def take_matured(self, excluded: Exclusions) -> int:
        """Take in the sessions that time alone has made mature. No insert announces them."""
        since = self.connection.value("SELECT maxOrNull(started) FROM queued_until")
        # The first time, every session is still pending as a change.
        matured = 0
        if since is not None:
            matured = self.connection.value(f"SELECT count() FROM sessions WHERE {_MATURED}", since=since, cut=self.cut)
        if matured:
            self.take(excluded, _MATURED, {"since": since})
        if matured or since is None:
            self.connection.insert("queued_until", {"started": [self.cut]})
        return matured

    def take(self, excluded: Exclusions, condition: str, parameters: dict[str, Any]) -> None:
        """Replace the failures of the sessions that have a row meeting `condition`, and sum up their groups again."""
        with copying(self.store), closing(Workspace(self.connection, self.settings)) as workspace:
            # With the rows that a session left on other days, so its current row is on one of these days or pending.
            changed = f"SELECT agent, day, session_id, environment, turns_sent FROM sessions WHERE {condition}"
            workspace.stage("changed", changed, cut=self.cut, **parameters)
            queue_sent_turns(workspace, among("changed", "session_id"))
            for _ in workspace.in_parts("changed", _TURN_COUNTS, _TURNS_AT_ONCE):
                self._stage_changed(workspace, excluded)
                for is_split in workspace.in_parts("changed", QUESTION_BYTES, TEXT_BYTES_AT_ONCE):
                    if is_split:
                        self._stage_changed(workspace, excluded)
                    _replace_failures(workspace)

    def _stage_changed(self, workspace: Workspace, excluded: Exclusions) -> None:
        """Stage the mature sessions in `changed` and their turns, and record the debuts among them."""
        workspace.stamp()
        given = {"cut": self.cut, **excluded.parameters}
        if excluded.pairs and self.connection.value(f"SELECT count() FROM changed WHERE {EXCLUDED}", **given):
            # A debut is never taken back, so test sessions give theirs whether or not they are left out yet.
            stage_sessions(workspace, f"{_CURRENT} AND {EXCLUDED}", **given)
            workspace.execute(_DEBUTS)
        stage_sessions(workspace, f"{_CURRENT} AND NOT {EXCLUDED}", **given)
        workspace.execute(_DEBUTS)


def _replace_failures(workspace: Workspace) -> None:
    stage_failures(workspace, find_failures(workspace))
    workspace.stage("former", _FORMER)
    if workspace.rows(f"SELECT 1 FROM ({FOUND_OR_FORMER}) LIMIT 1"):
        # Links first, or a crash could leave a failure that nothing would ever withdraw.
        workspace.execute("INSERT INTO failure_links SELECT agent, session_id, turn_id, group_id FROM found")
        write_failures(workspace)
        sum_up_items(workspace, FOUND_OR_FORMER)
