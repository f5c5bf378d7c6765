"""Reads the unread attributes that intake has noted, and tells which agents they may belong to."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from canaryloop.store.database import Connection

_MOST_ROWS = 5000

_UNREAD = f"""
    SELECT sender, field, attribute, kind, dropped, max(time)
    FROM unread_attributes
    WHERE time >= {{since:DateTime64(6, 'UTC')}}
    GROUP BY sender, field, attribute, kind, dropped
    ORDER BY min(rank), length(attribute), attribute, sender, field, kind, dropped
    LIMIT {_MOST_ROWS}
"""
# A span knows its own agent or service, and only its trace knows whose turn it is.
_SENDERS = """
    SELECT arrayJoin([toString(service), toString(if(agent = '', service, agent))]) AS sender, max(received)
    FROM spans
    WHERE kind NOT IN ('', 'evaluation', 'details') AND NOT kept AND trace_id IN (
        SELECT trace_id FROM traces
        WHERE agent = {agent:String} AND arrived >= {since:DateTime64(6, 'UTC')}
        ORDER BY arrived DESC
        LIMIT 100
    )
    GROUP BY sender
"""


@dataclass(frozen=True)
class UnreadRow:
    """A row of `unread_attributes`, whose migration explains the columns."""

    sender: str
    field: str
    attribute: str
    kind: str
    dropped: bool
    last: datetime


@dataclass(frozen=True)
class UnreadAttributes:
    """The unread attributes, surest first. `senders` has the time of each sender's last span of a known kind."""

    rows: list[UnreadRow]
    senders: dict[str, dict[str, datetime]]


def read_unread(connection: Connection, agents: Iterable[str], since: datetime) -> UnreadAttributes:
    rows = [UnreadRow(*row) for row in connection.rows(_UNREAD, since=since)]
    senders = {}
    for agent in agents if rows else ():
        own = {row[0]: row[1] for row in connection.rows(_SENDERS, agent=agent, since=since)}
        senders[agent] = own | {agent: max(own.values(), default=since)}
    return UnreadAttributes(rows, senders)
