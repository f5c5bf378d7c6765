"""Manual queries that name only a user. Each belongs to that user's last turn in the ten minutes before it."""

import pyarrow as pa

from canaryloop.analysis.settling.turns import CURRENT_REVISION
from canaryloop.analysis.settling.workspace import IN_SCOPE, Workspace, among, known_user, link_key
from canaryloop.text.sql import share_no_table

_WINDOW = "INTERVAL 10 MINUTE"
_UNTARGETED = "session_id = '' AND turn_id = ''"


def _queries_after(turns: str) -> str:
    """SQL for the queries that follow one of `turns` (agent, user_id, time) within the window."""
    return f"""
        WITH
            (SELECT (min(time), max(time) + {_WINDOW}) FROM {turns}) AS span,
            in_span AS (
                SELECT agent, user_id, time, content, text
                FROM events
                WHERE {_UNTARGETED} AND agent IN (SELECT agent FROM fresh) AND time BETWEEN span.1 AND span.2
            )
        SELECT DISTINCT
            query.agent AS agent, query.user_id AS user_id, query.time AS time,
            query.content AS content, query.text AS text
        FROM in_span AS query
        ASOF JOIN (SELECT agent, user_id, time FROM {turns} WHERE user_id IN (SELECT user_id FROM in_span)) AS turn
            ON query.agent = turn.agent AND query.user_id = turn.user_id AND query.time >= turn.time
        WHERE query.time <= turn.time + {_WINDOW}
    """


# Every session in which any revision of a turn could have claimed one of `queries`.
_CANDIDATES = f"""
    SELECT DISTINCT link.agent AS agent, link.session_id AS session_id
    FROM (
        SELECT key, agent, session_id, time FROM links WHERE key IN (SELECT {link_key("user_id")} FROM queries)
    ) AS link
    ASOF JOIN (SELECT {link_key("user_id")} AS key, time FROM queries) AS query
        ON link.key = query.key AND link.time <= query.time
    WHERE query.time <= link.time + {_WINDOW}
"""

# All revisions, since a turn that moves to another time or user lets go of the queries that it had.
_CHANGED_TURNS = f"""
    SELECT agent, user_id, time
    FROM events
    WHERE type = 'turn' AND {IN_SCOPE}
"""

_LAST_TURNS = f"""
    SELECT turn.content AS turn, query.content AS query, turn.sql AS turn_sql, query.text AS query_sql
    FROM queries AS query
    ASOF JOIN (
        SELECT agent, user_id, time, content, sql
        FROM (
            SELECT agent, session_id, turn_id, user_id, time, content, sql
            FROM events
            WHERE type = 'turn' AND {among("rivals", "session_id")}
            {CURRENT_REVISION}
        )
        WHERE {known_user("user_id")} != ''
        ORDER BY session_id DESC, lengthUTF8(turn_id) DESC, turn_id DESC
        LIMIT 1 BY agent, user_id, time
    ) AS turn ON query.agent = turn.agent AND query.user_id = turn.user_id AND query.time >= turn.time
    WHERE query.time <= turn.time + {_WINDOW}
"""


def widen_scope(workspace: Workspace) -> None:
    """Add to `scope` the sessions that may gain or lose a query because of `fresh`."""
    if not _any_sent(workspace):
        return
    workspace.stage("changed_turns", _CHANGED_TURNS)
    workspace.stage(
        "queries",
        f"""
        SELECT agent, user_id, time FROM ({_queries_after("changed_turns")})
        UNION ALL
        SELECT agent, user_id, time FROM fresh WHERE {_UNTARGETED}
        """,
    )
    workspace.execute(f"INSERT INTO scope {_CANDIDATES}")


def stage_claims(workspace: Workspace) -> None:
    """Stage `claims`: the queries that belong to `current_turns`, both sides by content."""
    claimed = []
    if _any_sent(workspace):
        workspace.stage("queries", _queries_after("current_turns"))
        workspace.stage("rivals", _CANDIDATES)
        claimed = [row for row in workspace.rows(_LAST_TURNS) if not share_no_table(row[2], row[3])]
    columns = {name: pa.array([row[at] for row in claimed], pa.uint64()) for at, name in enumerate(("turn", "query"))}
    workspace.upload("claims", "turn UInt64, query UInt64", columns)


def _any_sent(workspace: Workspace) -> bool:
    return bool(
        workspace.rows(f"SELECT 1 FROM events WHERE {_UNTARGETED} AND agent IN (SELECT agent FROM fresh) LIMIT 1")
    )
