"""Attaches each manual query that names only a user to that user's last turn in the ten minutes before it."""

from datetime import timedelta

import pyarrow as pa

from canaryloop.analysis.sessions.settling.history import TARGET_KEY, extend_history
from canaryloop.analysis.sessions.settling.turns import CURRENT_REVISION
from canaryloop.analysis.sessions.settling.workspace import SETTLED, Workspace, among, known_user, link_key
from canaryloop.language.sql import share_no_table

QUERY_WINDOW = timedelta(minutes=10)

_WINDOW = f"INTERVAL {QUERY_WINDOW.seconds} SECOND"
_UNTARGETED = "session_id = '' AND turn_id = ''"
_ANY_SENT = f"SELECT 1 FROM events WHERE {_UNTARGETED} AND agent IN (SELECT DISTINCT agent FROM fresh) LIMIT 1"

# Any revision counts, since a turn that moves to another time or user lets go of the queries that it had.
_MOMENTS = f"""
    SELECT agent, user_id, time FROM history WHERE type = 'turn'
    UNION ALL
    SELECT agent, user_id, time FROM fresh WHERE {_UNTARGETED}
"""

# The queries that are new or follow a turn within the window, and a few that are merely near, which do no harm.
_QUERIES = f"""
    WITH
        (SELECT (min(time), max(time) + {_WINDOW}) FROM ({_MOMENTS})) AS span,
        moment -> cityHash64(agent, user_id, toStartOfInterval(moment, {_WINDOW})) AS slot
    SELECT agent, user_id, time, content, text
    FROM events
    WHERE {_UNTARGETED} AND agent IN (SELECT DISTINCT agent FROM fresh) AND time BETWEEN span.1 AND span.2
        AND slot(time) IN (SELECT arrayJoin([slot(time), slot(time + {_WINDOW})]) FROM ({_MOMENTS}))
    LIMIT 1 BY content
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

_LAST_TURNS = f"""
    SELECT
        turn.content AS turn, query.content AS query, turn.sql AS turn_sql, query.text AS query_sql,
        (turn_sql = '' OR query_sql = '') AND (turn.content, query.content) IN (
            SELECT known.turn, known.query FROM unrelated_queries AS known WHERE {among("rivals", "session_id")}
        ) AS was_unrelated
    FROM queries AS query
    ASOF JOIN (
        SELECT agent, user_id, time, content, sql
        FROM (
            SELECT agent, session_id, turn_id, user_id, time, content, sql, {TARGET_KEY} AS target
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

# The stored pairs take the place of the two SQL texts once those have expired.
_KEEP_UNRELATED = f"""
    INSERT INTO unrelated_queries (agent, session_id, turn, query, settled)
    SELECT agent, session_id, turn, query, {SETTLED} FROM history JOIN unrelated ON content = turn
"""


def stage_manual_queries(workspace: Workspace) -> None:
    """Add to `history` the sessions that may gain or lose a query, and stage `related`: turns and their queries.

    Turns and queries are named by their content hash. Every query of a turn in `history` is there.
    """
    related: list[tuple[int, int]] = []
    unrelated: list[tuple[int, int]] = []
    if workspace.rows(_ANY_SENT) and _stage_rivals(workspace):
        if extend_history(workspace, "rivals"):
            # Those sessions are derived whole, so their other queries are needed too.
            _stage_rivals(workspace)
        for turn, query, turn_sql, query_sql, was_unrelated in workspace.rows(_LAST_TURNS):
            (unrelated if was_unrelated or share_no_table(turn_sql, query_sql) else related).append((turn, query))
    _upload_pairs(workspace, "related", related)
    if unrelated:
        _upload_pairs(workspace, "unrelated", unrelated)
        workspace.execute(_KEEP_UNRELATED)


def _upload_pairs(workspace: Workspace, table: str, pairs: list[tuple[int, int]]) -> None:
    columns = {name: pa.array([pair[at] for pair in pairs], pa.uint64()) for at, name in enumerate(("turn", "query"))}
    workspace.upload(table, "turn UInt64, query UInt64", columns)


def _stage_rivals(workspace: Workspace) -> bool:
    """Stage `queries`. If there are any, stage the sessions that could claim them as `rivals`, and return True."""
    workspace.stage("queries", _QUERIES)
    if not workspace.rows("SELECT 1 FROM queries LIMIT 1"):
        return False
    workspace.stage("rivals", _CANDIDATES)
    return True
