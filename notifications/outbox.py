"""Stores notifications and the attempts to deliver them. Any number of processes may use the outbox at once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from typing import Literal

from canaryloop.notifications.messages import Message
from canaryloop.store.database import Connection

Outcome = Literal["begun", "failed", "sent", "abandoned"]

_UNSENT = """
    SELECT channel, id, subject, message, received
    FROM notifications
    WHERE channel IN {channels:Array(String)} AND id IN (
        SELECT argMax(id, step) FROM notifications WHERE channel IN {channels:Array(String)} GROUP BY channel, subject
    ) AND id NOT IN (
        SELECT notification FROM deliveries
        WHERE channel IN {channels:Array(String)} AND outcome IN ('sent', 'abandoned')
    )
    ORDER BY received
    LIMIT 1 BY id
"""


@dataclass(frozen=True)
class Note:
    """An entry of a channel's outbox. An entry without a message is only remembered, and never sent."""

    subject: str
    step: int = 0
    state: str = ""
    message: Message | None = None


@dataclass(frozen=True)
class Pending:
    channel: str
    id: str
    subject: str
    message: Message
    attempts: int
    first_attempt: datetime | None
    retry_at: datetime | None


@dataclass(frozen=True)
class DeliveryCounts:
    sent: int
    failed: int
    abandoned: int
    pending: int


def add_notes(connection: Connection, channel: str, notes: Sequence[Note]) -> None:
    columns = {
        "channel": [channel] * len(notes),
        "subject": [note.subject for note in notes],
        "step": [note.step for note in notes],
        "id": [sha256(f"{channel} {note.step} {note.subject}".encode()).hexdigest()[:32] for note in notes],
        "state": [note.state for note in notes],
        "message": [note.message.model_dump_json() if note.message else "" for note in notes],
    }
    connection.insert("notifications", columns)


def read_states(connection: Connection, channel: str, subjects: Iterable[str]) -> dict[str, list[str]]:
    """Return each subject's states, the oldest first. A subject without entries has an empty list."""
    states: dict[str, list[str]] = {subject: [] for subject in subjects}
    for subject, state in connection.rows(
        """
        SELECT subject, state
        FROM notifications
        WHERE channel = {channel:String} AND subject IN {subjects:Array(String)}
        ORDER BY subject, step, received
        LIMIT 1 BY id
        """,
        channel=channel,
        subjects=list(states),
    ):
        states[subject].append(state)
    return states


def read_pending(connection: Connection, channel: str) -> list[Pending]:
    """Return a channel's undelivered notifications, the oldest first."""
    rows = connection.rows(
        f"""
        SELECT id, subject, message, attempts, first_attempt, next_attempt
        FROM ({_UNSENT}) AS unsent
        LEFT JOIN (
            SELECT
                notification,
                max(attempt) AS attempts,
                min(time) AS first_attempt,
                argMax(retry_at, (attempt, outcome)) AS next_attempt
            FROM deliveries
            WHERE channel IN {{channels:Array(String)}}
            GROUP BY notification
        ) AS tried ON id = notification
        WHERE message != ''
        ORDER BY received
        """,
        channels=[channel],
    )
    return [
        Pending(channel, id, subject, Message.model_validate_json(message), attempts or 0, *times)
        for id, subject, message, attempts, *known in rows
        for times in [known if attempts else (None, None)]
    ]


def begin_attempt(connection: Connection, pending: Pending, now: datetime, retry_at: datetime) -> bool:
    """Record the start of an attempt, and return whether the caller is the one to make it.

    Of two processes that begin at once, at least one sees the other. If both withdraw, or the caller dies, the next
    attempt is due at `retry_at`.
    """
    record_attempt(connection, pending, "begun", now, retry_at)
    rows = connection.value(
        """
        SELECT countIf(attempt >= {attempt:UInt32} OR outcome = 'sent')
        FROM deliveries
        WHERE channel = {channel:String} AND notification = {id:String}
        """,
        channel=pending.channel,
        id=pending.id,
        attempt=pending.attempts + 1,
    )
    return bool(rows == 1)


def record_attempt(
    connection: Connection, pending: Pending, outcome: Outcome, now: datetime, retry_at: datetime, error: str = ""
) -> None:
    row = {
        "channel": pending.channel,
        "notification": pending.id,
        "attempt": pending.attempts + 1,
        "outcome": outcome,
        "time": now,
        "retry_at": retry_at,
        "error": error,
    }
    connection.insert("deliveries", {column: [value] for column, value in row.items()})


def count_deliveries(connection: Connection, channels: Sequence[str]) -> dict[str, DeliveryCounts]:
    if not channels:
        return {}
    rows = connection.rows(
        f"""
        SELECT channel, toString(outcome), count() FROM deliveries GROUP BY channel, outcome
        UNION ALL
        SELECT channel, 'pending', count() FROM ({_UNSENT}) WHERE message != '' GROUP BY channel
        """,
        channels=list(channels),
    )
    counts = {(channel, name): count for channel, name, count in rows}
    by_channel = {}
    for channel in channels:
        sent, failed, abandoned, pending = (
            counts.get((channel, name), 0) for name in ("sent", "failed", "abandoned", "pending")
        )
        by_channel[channel] = DeliveryCounts(sent, failed + abandoned, abandoned, pending)
    return by_channel
