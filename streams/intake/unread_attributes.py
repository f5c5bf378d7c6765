"""Keeps the names of the unread attributes that a process has seen, and stores them for the doctor."""

import threading
from collections import Counter
from collections.abc import Iterable
from datetime import datetime, timedelta

from msgspec import json

from canaryloop.clock import Clock, utc_now
from canaryloop.ingest.traces.unread import Unread
from canaryloop.store.database import GREETING_SECONDS, Store

MOST_NAMES, MOST_NAMES_A_SENDER = 2000, 100
_LONGEST_SENDER = 200
_RENEW_EVERY = timedelta(minutes=1)
_FORGET_AFTER = timedelta(days=1)


class UnreadAttributes:
    """A bounded set of names. Adding is thread-safe and does no I/O. A name keeps its place for a day."""

    def __init__(self, store: Store, clock: Clock = utc_now) -> None:
        self._store, self._clock = store, clock
        self._lock = threading.Lock()
        self._seen: dict[Unread, datetime] = {}
        self._stored: dict[Unread, datetime] = {}
        self._by_sender: Counter[str] = Counter()
        self._renewed = clock()

    def add(self, found: Iterable[Unread]) -> None:
        now = self._clock()
        with self._lock:
            for each in found:
                if each in self._seen:
                    self._seen[each] = now
                elif self._has_room(each.sender):
                    self._seen[each] = now
                    self._by_sender[each.sender] += 1

    def flush(self, *, renew: bool) -> None:
        """Store the new names, and once a minute or with `renew` the others' times. Calls must not overlap."""
        now = self._clock()
        renew = renew or now - self._renewed >= _RENEW_EVERY
        with self._lock:
            due = {
                each: time
                for each, time in self._seen.items()
                if each not in self._stored or (renew and time > self._stored[each])
            }
        if due:
            rows = b"\n".join(json.encode(each._asdict() | {"time": time}) for each, time in due.items())
            with self._store.connection(GREETING_SECONDS) as connection:
                connection.insert_json("unread_attributes", rows)
            self._stored |= due
        if renew:
            self._renewed = now
            self._forget(now - _FORGET_AFTER)

    def _has_room(self, sender: str) -> bool:
        fits = len(self._seen) < MOST_NAMES and self._by_sender[sender] < MOST_NAMES_A_SENDER
        return fits and len(sender) <= _LONGEST_SENDER

    def _forget(self, before: datetime) -> None:
        with self._lock:
            self._seen = {each: time for each, time in self._seen.items() if time >= before}
            self._stored = {each: time for each, time in self._stored.items() if each in self._seen}
            self._by_sender = Counter(each.sender for each in self._seen)
