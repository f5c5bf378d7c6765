"""Deletes the events of scores that were updated or deleted. Each step is safe to repeat after a crash."""

from collections.abc import Sequence
from typing import Any

from canaryloop.analysis.sessions.settling.withdrawal import delete_events, settle_again
from canaryloop.clock import microseconds_of
from canaryloop.store.database import Connection
from canaryloop.store.mutations import mask_rows
from canaryloop.streams.assembly.stored_spans import in_parts

_FIELDS = ("agent", "session_id", "turn_id", "type", "kind", "name", "score_id", "user_id")
_CONTENTS_AT_ONCE = 2500
_NEAR = "agent = {agent:String} AND session_id IN {sessions:Array(String)}"
_REACTIONS = f"""
    SELECT {", ".join(_FIELDS)}, toUnixTimestamp64Micro(time), content FROM events WHERE {_NEAR} AND type != 'turn'
"""
_WITH_CONTENTS = f"{_NEAR} AND content IN {{contents:Array(UInt64)}}"
_IS_STILL_SENT = """
    SELECT 1 FROM events
    WHERE agent = {agent:String} AND type != 'turn'
        AND (toString(type) = {kind:String} OR kind = {kind:String} OR 'score:' || name = {kind:String})
    LIMIT 1
"""
_SEEN = """
    agent = {agent:String} AND version = '' AND kind = {kind:String}
    AND toUnixTimestamp64Micro(settled) < {before:Int64}
"""


def event_key(event: dict[str, Any]) -> tuple[Any, ...]:
    """Return the fields by which a retired event is found among the stored ones."""
    return (*(event.get(name, "") for name in _FIELDS), microseconds_of(event["time"]))


def withdraw_reactions(connection: Connection, events: Sequence[dict[str, Any]]) -> None:
    """Delete these events where they are stored, and leave their sessions to be settled again.

    An event is found without its text, which may have expired. So one that differs only in its text goes too, and the
    caller stores the current events afterwards.
    """
    keys = set(map(event_key, events))
    for agent in sorted({event["agent"] for event in events}):
        own = [event for event in events if event["agent"] == agent]
        for sessions in in_parts(sorted({event["session_id"] for event in own})):
            near = {"agent": agent, "sessions": sessions}
            found = sorted({row[-1] for row in connection.rows(_REACTIONS, **near) if tuple(row[:-1]) in keys})
            for start in range(0, len(found), _CONTENTS_AT_ONCE):
                delete_events(connection, _WITH_CONTENTS, near | {"contents": found[start : start + _CONTENTS_AT_ONCE]})
            settle_again(connection, _NEAR, near)


def forget_unsent_kinds(connection: Connection, withdrawn: Sequence[dict[str, Any]]) -> None:
    """Take out of `seen` the kinds that only withdrawn events had. A report would show them as 0, not as unknown."""
    before = connection.now_us()
    kinds = {
        (event["agent"], kind)
        for event in withdrawn
        for kind in (event["type"], f"score:{event['name']}" if "name" in event else event.get("kind"))
        if kind
    }
    for agent, kind in sorted(kinds):
        named = {"agent": agent, "kind": kind, "before": before}
        if connection.rows(f"SELECT 1 FROM seen WHERE {_SEEN}", **named) and not connection.rows(
            _IS_STILL_SENT, **named
        ):
            mask_rows(connection, "seen", _SEEN, **named)
