"""Lists an agent's sessions, one page at a time."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from canaryloop.analysis.sessions.cursors import AFTER_CURSOR, Cursor
from canaryloop.analysis.sessions.environments import ENVIRONMENT, is_test_environment
from canaryloop.analysis.sessions.models import SessionPage, SessionRow
from canaryloop.analysis.sessions.selection import ORDER, SMALL_SETS_PRUNE, Days, Selection, first_questions
from canaryloop.analysis.sessions.session_filter import SessionFilter
from canaryloop.analysis.sessions.traffic_filter import ALL_TRAFFIC, TrafficFilter, choose_traffic
from canaryloop.settings import Settings
from canaryloop.store.database import Connection
from canaryloop.store.tombstones import erased_among, key_of

MOST_LISTED = 1000

_GROWTH = 6
_QUESTIONS = first_questions("session_id IN {sessions:Array(String)}")

_Row = dict[str, Any]


def list_sessions(
    connection: Connection,
    settings: Settings,
    agent: str,
    chosen: SessionFilter,
    limit: int = 100,
    cursor: str | None = None,
) -> SessionPage:
    """Return up to `limit` of the settled sessions that meet a filter, each with its first question.

    `cursor` is the `next_cursor` of the page before. Test environments are left out as in a report.
    """
    after = Cursor.read(cursor, chosen.sort) if cursor else None
    traffic = TrafficFilter(chosen.where)
    rows = _read(connection, Selection(agent, chosen, traffic), limit + 1, after)
    # Finding what is left out reads all of the agent's history, and changes only a page that has a test session.
    if ENVIRONMENT not in chosen.where and any(is_test_environment(row[ENVIRONMENT], settings) for row in rows):
        traffic = choose_traffic(connection, settings, agent, chosen.where)
        if traffic.excluded:
            rows = _read(connection, Selection(agent, chosen, traffic), limit + 1, after)
    page = SessionPage(
        agent=agent, sessions=_with_questions(connection, agent, rows[:limit]), left_out=list(traffic.excluded)
    )
    if len(rows) > limit > 0:
        last = rows[limit - 1]
        page.next_cursor = Cursor(chosen.sort, last["rank"], last["started_at"], last["session_id"]).text
    return page


def read_row(connection: Connection, agent: str, session_id: str) -> SessionRow | None:
    """Return one session as a list shows it, whatever its environment, or None if it is not settled."""
    own = "agent = {agent:String} AND session_id = {session:String}"
    turn_days = f"SELECT min(toDate(time)), max(toDate(time)) FROM events WHERE {own} AND type = 'turn'"
    days = Days(*connection.rows(turn_days, agent=agent, session=session_id)[0])
    selection = Selection(agent, SessionFilter(), ALL_TRAFFIC)
    rows = connection.records(
        f"{selection.rows} AND {own} LIMIT 1", session=session_id, **selection.parameters, **days.parameters
    )
    return next(iter(_with_questions(connection, agent, rows)), None)


def _read(connection: Connection, selection: Selection, count: int, after: Cursor | None) -> list[_Row]:
    """Return the first rows after a cursor. The latest are read a few days at a time, until there are enough."""
    by_time = selection.chosen.sort == "time"
    if not (days := selection.days(connection, after.started_at if after and by_time else None)):
        return []
    sql = f"""
        {selection.rows} AND {AFTER_CURSOR if after else "true"}
        {ORDER} LIMIT {{count:UInt32}} SETTINGS {SMALL_SETS_PRUNE}
    """
    given = selection.parameters | (after.parameters if after else {})
    rows: list[_Row] = []
    for some in _latest_first(days) if by_time and not selection.chosen.user_id else [days]:
        rows += connection.records(sql, count=count - len(rows), **given, **some.parameters)
        if len(rows) == count:
            break
    return rows


def _latest_first(days: Days) -> Iterator[Days]:
    """Split the days into ever longer runs, starting with the last day alone."""
    last, length = days.last, 1
    while last >= days.first:
        first = last - timedelta(min(length - 1, (last - days.first).days))
        yield Days(first, last)
        last, length = first - timedelta(1), length * _GROWTH


def _with_questions(connection: Connection, agent: str, rows: list[_Row]) -> list[SessionRow]:
    """Complete the rows, and drop those of sessions that are being removed, or were read on two days as they moved."""
    if not (by_id := {row["session_id"]: row for row in rows}):
        return []
    questions = {row["session_id"]: row for row in connection.records(_QUESTIONS, agent=agent, sessions=list(by_id))}
    keys = {session_id: key_of("session", agent, session_id) for session_id in by_id}
    erased = erased_among(connection, keys.values())
    return [
        SessionRow.model_validate(row | questions[session_id] | {"outcome": row["result"]})
        for session_id, row in by_id.items()
        if session_id in questions and keys[session_id] not in erased
    ]
