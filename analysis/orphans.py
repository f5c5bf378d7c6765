"""Recent events that have found no turn."""

from canaryloop.analysis.settling.workspace import among, link_key
from canaryloop.store.database import Connection

_ORPHANS = f"""
    WITH recent AS (
        SELECT agent, session_id, turn_id, content
        FROM events
        WHERE received > now64(6) - INTERVAL 1 DAY AND type != 'turn' AND (session_id != '' OR turn_id != '')
    )
    SELECT agent, uniqExact(content)
    FROM recent
    WHERE if(
        session_id = '',
        {link_key("turn_id")} NOT IN (
            SELECT key FROM links
            WHERE key IN (SELECT {link_key("turn_id")} FROM recent WHERE session_id = '')
            GROUP BY key
            HAVING min(session_id) = max(session_id)
        ),
        cityHash64(agent, session_id, turn_id) NOT IN (
            SELECT cityHash64(agent, session_id, arrayJoin([turn_id, '']))
            FROM events
            WHERE type = 'turn' AND {among("recent", "session_id")}
        )
    )
    GROUP BY agent
"""


def count_recent_orphans(connection: Connection) -> dict[str, int]:
    """By agent, among the events received in the last day. Manual queries that name only a user are left out."""
    return {row[0]: row[1] for row in connection.rows(_ORPHANS)}
