"""Runs each channel's job, which puts what is new in the outbox and then sends one notification from it.

Something is new if it differs from what the outbox holds for the channel. So neither a restart nor a new owner of the
jobs repeats or misses a notification.
"""

import logging
from contextlib import ExitStack
from datetime import datetime, timedelta
from typing import Protocol

from canaryloop.analysis.rollouts.service import Rollouts
from canaryloop.failure_log import FailureLog
from canaryloop.jobs import Job
from canaryloop.notifications import outbox
from canaryloop.notifications.outbox import Note, Outcome, Pending
from canaryloop.notifications.payloads import payload_for
from canaryloop.notifications.periods import BudgetWatch, DigestWatch
from canaryloop.notifications.sending import SendError, send
from canaryloop.notifications.verdicts import FindCause, VerdictWatch
from canaryloop.review.service import ReviewService
from canaryloop.settings import Topic
from canaryloop.store.database import Connection

_log = logging.getLogger(__name__)

# DingTalk shuts a bot out for ten minutes if it sends over 20 messages in one.
_ROUND_SECONDS = 3.1
_FIRST_RETRY = timedelta(seconds=5)
_LONGEST_RETRY = timedelta(minutes=5)
_RETRIED_FOR = timedelta(days=1)
# An attempt that has no outcome after this long was cut short.
_LEASE = timedelta(seconds=60)


class Watch(Protocol):
    """Finds the notifications of one topic for one channel."""

    def baseline(self, connection: Connection, now: datetime) -> list[Note]:
        """Return what was already true when the channel subscribed to the topic. It is stored, and not sent."""

    def news(self, connection: Connection, now: datetime) -> list[Note]:
        """Return the notes that the outbox lacks. They are returned again until they have been stored."""


def notification_jobs(rollouts: Rollouts, review_service: ReviewService, find_cause: FindCause) -> list[Job]:
    """Return a job for each channel, so that a dead channel holds up no other."""
    if rollouts.settings.channels and not rollouts.settings.public_url:
        _log.warning("Notifications will have no links, since the setting public_url is not set.")
    notifiers = {name: Notifier(rollouts, review_service, name, find_cause) for name in rollouts.settings.channels}
    return [Job(f"notify-{name}", _ROUND_SECONDS, notifier.run) for name, notifier in notifiers.items()]


class Notifier:
    """Notifies one channel, from one thread. Notifiers of several processes may overlap."""

    def __init__(
        self, rollouts: Rollouts, review_service: ReviewService, name: str, find_cause: FindCause | None = None
    ) -> None:
        self._store, self._settings, self._clock = rollouts.store, rollouts.settings, rollouts.clock
        self._name, self._channel = name, self._settings.channels[name]
        self._verdicts = VerdictWatch(rollouts, name, self._channel, find_cause)
        self._watches: dict[Topic, Watch] = {
            "verdict": self._verdicts,
            "budget": BudgetWatch(self._settings, name, self._channel),
            "digest": DigestWatch(self._settings, review_service.digest, name, self._channel),
        }
        self._subscribed: set[Topic] = set()
        self._quiet_until: datetime | None = None
        self._failures, self._task = FailureLog(by_message=True), f"Sending to the channel {name}"
        self._unrecorded: tuple[Pending, Outcome, datetime, datetime, str] | None = None

    def run(self) -> None:
        self._record()
        # Each step is taken even if one before it raises. They run from the last to the first.
        with ExitStack() as steps:
            steps.callback(self._deliver)
            for topic in self._channel.topics:
                steps.callback(self._enqueue, topic)

    def _enqueue(self, topic: Topic) -> None:
        watch, now, mark = self._watches[topic], self._clock(), f"topic {topic}"
        with self._store.connection() as connection:
            if topic in self._subscribed or outbox.read_states(connection, self._name, [mark])[mark]:
                notes = watch.news(connection, now)
            else:
                notes = [*watch.baseline(connection, now), Note(mark)]
            outbox.add_notes(connection, self._name, notes)
        self._subscribed.add(topic)

    def _deliver(self) -> None:
        now = self._clock()
        if self._quiet_until and now < self._quiet_until:
            return
        with self._store.connection() as connection:
            due = [
                each
                for each in outbox.read_pending(connection, self._name)
                if (each.retry_at or now) <= now and each.subject not in self._verdicts.stale_subjects
            ]
            # Rollbacks go first. One that keeps being refused takes its turn only as its backoff allows.
            pending = min(due, key=lambda each: each.message.tone != "bad", default=None)
            if pending is None or not outbox.begin_attempt(connection, pending, now, now + _LEASE):
                return
        try:
            send(self._channel, payload_for(self._channel, pending.message, pending.id, self._settings.public_url, now))
        except SendError as error:
            self._fail(pending, error)
        else:
            self._failures.succeeded(self._task)
            self._unrecorded = (pending, "sent", now, now, "")
        self._record()

    def _fail(self, pending: Pending, error: SendError) -> None:
        now = self._clock()
        self._quiet_until = now + timedelta(seconds=error.retry_seconds) if error.retry_seconds else None
        backoff = min(_FIRST_RETRY * (1 << min(pending.attempts, 16)), _LONGEST_RETRY)
        outcome: Outcome = "abandoned" if now - (pending.first_attempt or now) >= _RETRIED_FOR else "failed"
        if outcome == "abandoned":
            _log.error("A %s notification to %s is given up after a day. %s", pending.message.topic, self._name, error)
        else:
            self._failures.failed(self._task, error)
        self._unrecorded = (pending, outcome, now, max(now + backoff, self._quiet_until or now), str(error))

    def _record(self) -> None:
        """Store the last attempt's outcome. It is kept until ClickHouse takes it, so an outage causes no resend."""
        if self._unrecorded:
            with self._store.connection() as connection:
                outbox.record_attempt(connection, *self._unrecorded)
            self._unrecorded = None
