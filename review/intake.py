"""Fills the queue from the sessions that have changed, or have become mature, since the last time."""

from collections.abc import Callable
from contextlib import closing
from datetime import datetime, timedelta
from typing import Any

from canaryloop.analysis.settling.batches import IN_BATCHES, Ledger
from canaryloop.analysis.settling.workspace import Workspace, among
from canaryloop.review.failures import find_failures, stage_failures, stage_sessions, write_failures
from canaryloop.review.items import sum_up_items
from canaryloop.settings import Settings
from canaryloop.store.copying import copying
from canaryloop.store.database import Connection, Store

_QUEUED = Ledger("sessions", "queued_batches")
_CUT = "{cut:DateTime64(6, 'UTC')}"


def take_in(store: Store, settings: Settings, now: datetime, stopping: Callable[[], bool] = lambda: False) -> int:
    """Returns how many sessions were looked at. Calls may overlap, and what one leaves undone the next does."""
    cut = now - timedelta(minutes=settings.maturity_minutes)
    with store.connection() as connection:
        looked_at = _take_in_matured(store, connection, settings, cut)
        for batches in _QUEUED.pending(connection).passes():
            if stopping():
                break
            with copying(store):
                _take_in(connection, settings, cut, IN_BATCHES, batches.parameters)
            _QUEUED.mark(connection, batches)
            looked_at += batches.events
    return looked_at


def _take_in_matured(store: Store, connection: Connection, settings: Settings, cut: datetime) -> int:
    previous = connection.value("SELECT maxOrNull(started) FROM queued_until")
    since = "{since:DateTime64(6, 'UTC')}"
    condition = f"day BETWEEN toDate({since}) AND toDate({_CUT}) AND started > {since} AND started <= {_CUT}"
    # The first time, every session is still pending as a change.
    matured = 0
    if previous is not None:
        matured = connection.value(f"SELECT count() FROM sessions WHERE {condition}", since=previous, cut=cut)
    if matured:
        with copying(store):
            _take_in(connection, settings, cut, condition, {"since": previous})
    if matured or previous is None:
        connection.insert("queued_until", {"started": [cut]})
    return matured


def _take_in(
    connection: Connection, settings: Settings, cut: datetime, changed: str, parameters: dict[str, Any]
) -> None:
    with closing(Workspace(connection, settings)) as workspace:
        # With the rows that a session left on other days, so its current row is on one of these days or still pending.
        workspace.stage(
            "changed", f"SELECT agent, day, session_id FROM sessions WHERE {changed}", cut=cut, **parameters
        )
        workspace.stamp()
        current = f"day IN (SELECT day FROM changed) AND {among('changed', 'session_id')} AND started <= {_CUT}"
        stage_sessions(workspace, current, cut=cut)
        workspace.execute(
            "INSERT INTO debuts SELECT agent, version, min(time) FROM chosen_turns GROUP BY agent, version"
        )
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
