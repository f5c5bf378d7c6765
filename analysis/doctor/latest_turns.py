"""Reads what the turns of a few sessions have and lack, as they stand after settling."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from canaryloop.analysis.sessions.settling.costs import LACKS_USAGE, PRICE_NAME
from canaryloop.store.database import Connection

MOST_SESSIONS = 200
_MOST_TURNS_A_SESSION = 20

LATEST_SESSIONS = f"groupArraySorted({MOST_SESSIONS})((-toUnixTimestamp64Micro(started), session_id)).2"
"""SQL that gives the ids of the latest sessions in a group of rows of `sessions`."""

# No price gives an embedding with output its cost, unless the turn's spans tell its calls apart.
_OF_SEVERAL_MODELS = """
    model ILIKE '%embed%' AND output_tokens > 0 AND turn_id NOT IN (
        SELECT trace_id FROM traces WHERE agent = {agent:String} AND session_id IN {sessions:Array(String)}
    )
"""
_TURNS = f"""
    SELECT
        version, session_id, time, unit != cityHash64('session', session_id),
        failed, handoff, latency_ms IS NOT NULL, cost_usd IS NOT NULL,
        has_text, asked, has_answer, tool_names, tools_without_args, counted_model
    FROM (
        SELECT version, session_id, time, content, unit, failed, handoff, latency_ms, cost_usd
        FROM turns FINAL
        WHERE agent = {{agent:String}} AND session_id IN {{sessions:Array(String)}}
        ORDER BY time DESC, content
        LIMIT {_MOST_TURNS_A_SESSION} BY session_id, version
    ) AS settled
    ANY INNER JOIN (
        SELECT
            content, NOT expired AS has_text, asked, ifNull(answered, false) AS has_answer, tools.name AS tool_names,
            arrayFilter((name, args) -> args = '', tools.name, tools.args) AS tools_without_args,
            if({LACKS_USAGE} OR {_OF_SEVERAL_MODELS}, '', {PRICE_NAME}) AS counted_model
        FROM events
        WHERE agent = {{agent:String}} AND session_id IN {{sessions:Array(String)}} AND type = 'turn'
    ) AS sent USING content
    ORDER BY time, content
"""


@dataclass(frozen=True)
class LatestTurn:
    """What one turn has. `has_user` is about its session, and `has_text` is false once the text has expired.

    `model` is its `price_name`, and is empty without usage.
    """

    version: str
    session_id: str
    time: datetime
    has_user: bool
    failed: bool
    handoff: bool
    has_latency: bool
    has_cost: bool
    has_text: bool
    has_question: bool
    has_answer: bool
    tools: list[str]
    tools_without_args: list[str]
    model: str


def read_turns(connection: Connection, agent: str, sessions: Collection[str]) -> list[LatestTurn]:
    """Return the latest turns of each of these sessions, the earliest first."""
    rows = connection.rows(_TURNS, agent=agent, sessions=sorted(sessions)) if sessions else []
    return [LatestTurn(*row) for row in rows]
