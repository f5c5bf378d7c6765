"""Fills the queue from the sessions that have changed, or have become mature, since the last time."""

from collections.abc import Callable
from contextlib import closing
from datetime import datetime, timedelta
from typing import Any

from canaryloop.analysis.sessions.environments import EXCLUDED, Exclusions
from canaryloop.analysis.sessions.settling.batches import IN_BATCHES, Ledger
from canaryloop.analysis.sessions.settling.workspace import Workspace, among
from canaryloop.review.queue.exclusions import days_in_passes, read_exclusions, record_exclusions
from canaryloop.review.queue.failures import find_failures, stage_failures, stage_sessions, write_failures
from canaryloop.review.queue.items import sum_up_items
from canaryloop.settings import Settings
from canaryloop.store.copying import copying
from canaryloop.store.database import Connection, Store

_QUEUED = Ledger("sessions", "queued_batches")
_CUT = "{cut:DateTime64(6, 'UTC')}"
_DEBUTS = "INSERT INTO debuts SELECT agent, version, min(time) FROM chosen_turns GROUP BY agent, version"


def take_in(store: Store, settings: Settings, now: datetime, stopping: Callable[[], bool] = lambda: False) -> int:
    """Returns how many sessions were looked at. Calls may overlap, and what one leaves undone the next does."""
    cut = now - timedelta(minutes=settings.maturity_minutes)
    with store.connection() as connection:
        # In this order, so that the environments of all pending sessions are known.
        pending = _QUEUED.pending(connection)
        recorded, excluded = read_exclusions(store, connection, settings)
        looked_at = _follow_exclusions(store, connection, settings, cut, recorded, excluded, stopping)
        looked_at += _take_in_matured(store, connection, settings, cut, excluded)
        for batches in pending.passes():
            if stopping():
                break
            with copying(store):
                _take_in(connection, settings, cut, excluded, IN_BATCHES, batches.parameters)
            _QUEUED.mark(connection, batches)
            looked_at += batches.events
        if looked_at:
            # A call that overlapped this one may have withdrawn test sessions before this one queued them.
            _, latest = read_exclusions(store, connection, settings)
            looked_at += _follow_exclusions(store, connection, settings, cut, excluded, latest, stopping)
    return looked_at


def _follow_exclusions(
    store: Store,
    connection: Connection,
    settings: Settings,
    cut: datetime,
    former: Exclusions,
    excluded: Exclusions,
    stopping: Callable[[], bool],
) -> int:
    """Take in again all sessions of each environment that has come to be left out, or has ceased to be."""
    if former == excluded:
        return 0
    changed, looked_at = Exclusions(former.pairs ^ excluded.pairs), 0
    for days, sessions in days_in_passes(connection, changed):
        if stopping():
            return looked_at
        with copying(store):
            condition = f"day IN {{days:Array(Date)}} AND {EXCLUDED}"
            _take_in(connection, settings, cut, excluded, condition, changed.parameters | {"days": days})
        looked_at += sessions
    record_exclusions(connection, changed, excluded)
    return looked_at


def _take_in_matured(
    store: Store, connection: Connection, settings: Settings, cut: datetime, excluded: Exclusions
) -> int:
    previous = connection.value("SELECT maxOrNull(started) FROM queued_until")
    since = "{since:DateTime64(6, 'UTC')}"
    condition = f"day BETWEEN toDate({since}) AND toDate({_CUT}) AND started > {since} AND started <= {_CUT}"
    # The first time, every session is still pending as a change.
    matured = 0
    if previous is not None:
        matured = connection.value(f"SELECT count() FROM sessions WHERE {condition}", since=previous, cut=cut)
    if matured:
        with copying(store):
            _take_in(connection, settings, cut, excluded, condition, {"since": previous})
    if matured or previous is None:
        connection.insert("queued_until", {"started": [cut]})
    return matured


def _take_in(
    connection: Connection,
    settings: Settings,
    cut: datetime,
    excluded: Exclusions,
    changed: str,
    parameters: dict[str, Any],
) -> None:
    with closing(Workspace(connection, settings)) as workspace:
        # With the rows that a session left on other days, so its current row is on one of these days or still pending.
        workspace.stage(
            "changed",
            f"SELECT agent, day, session_id, environment FROM sessions WHERE {changed}",
            cut=cut,
            **parameters,
        )
        workspace.stamp()
        current = f"day IN (SELECT day FROM changed) AND {among('changed', 'session_id')} AND started <= {_CUT}"
        given = {"cut": cut, **excluded.parameters}
        if excluded.pairs and connection.value(f"SELECT count() FROM changed WHERE {EXCLUDED}", **given):
            # A debut is never taken back, so test sessions give theirs whether or not they are left out yet.
            stage_sessions(workspace, f"{current} AND {EXCLUDED}", **given)
            workspace.execute(_DEBUTS)
        stage_sessions(workspace, f"{current} AND NOT {EXCLUDED}", **given)
        workspace.execute(_DEBUTS)
        stage_failures(workspace, find_failures(workspace))
        workspace.stage(
            "former",
            f"""
            SELECT DISTINCT agent, group_id, session_id, turn_id
            FROM failure_links
            WHERE {among("changed", "session_id")} AND (agent, session_id) IN (SELECT agent, session_id FROM changed)
                AND (agent, session_id, turn_id) NOT IN expired_turns
            """,
        )
        # Links first, or a crash could leave a failure that nothing would ever withdraw.
        workspace.execute("INSERT INTO failure_links SELECT agent, session_id, turn_id, group_id FROM found")
        write_failures(workspace)
        sum_up_items(workspace, "SELECT group_id FROM found UNION ALL SELECT group_id FROM former")
