"""Erasure on request, and the jobs that finish erasures and apply retention."""

import threading
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from canaryloop.analysis.rollouts.thinning import thin_evaluations
from canaryloop.analysis.sessions.settling.settle import settle
from canaryloop.clock import EPOCH, Clock, utc_now
from canaryloop.jobs import Job
from canaryloop.retention.erasures import Erased, Erasures, Subject, read_erasures, record_erasure, store_erasures
from canaryloop.retention.expiry import count_due_texts, count_old_rows, expire_numbers, expire_text
from canaryloop.retention.removal import remove_marked
from canaryloop.retention.sweep import sweep, sweep_is_due
from canaryloop.review.queue.intake import take_in
from canaryloop.settings import Settings
from canaryloop.store.database import Store
from canaryloop.streams.assembly.assembler import assemble

_ERASE_EVERY_SECONDS = 2
# A replay can call for one sweep after another. They then take at most this share of the time.
_LARGEST_TIME_SHARE = 0.2
_THIN_EVERY_SECONDS = 3600
# This is also how long a row is left alone, so that the rest of its session can come and be read with it.
_EXPIRE_EVERY_SECONDS = 30
# Expiring rewrites large parts, so the cutoff moves in steps: this many in a period, or one a day.
_STEPS = 24
_DAY = 86_400


class RetentionService:
    """Erases on request, and supplies the jobs of erasure and expiry. Any thread of any process may call it.

    `settle` assembles and settles what is pending. `clock` only paces the sweeps: ClickHouse's decides what is old.
    """

    def __init__(
        self, store: Store, settings: Settings, settle: Callable[[], object] | None = None, clock: Clock = utc_now
    ) -> None:
        self._store, self._settings, self._clock = store, settings, clock
        self._settle = settle or self._assemble_and_settle
        self._removing = threading.RLock()
        self._pause = (EPOCH, EPOCH)
        periods = [days for days in (settings.text_retention_days, settings.number_retention_days) if days]
        self._text_days = min(periods, default=None)
        self._expire_seconds = min([_EXPIRE_EVERY_SECONDS, *(max(1, _step(days)) for days in periods)])
        self._text_cutoff: datetime | None = None
        self._numbers_left: tuple[datetime, int] | None = None

    def jobs(self) -> list[Job]:
        return [
            Job("erase", _ERASE_EVERY_SECONDS, self.finish_erasures),
            Job("expire", self._expire_seconds, self.expire, lambda: self._text_days is not None),
            Job("thin", _THIN_EVERY_SECONDS, self._thin),
        ]

    def erase(self, subject: Subject, name: str, agent: str | None, by: str) -> Erased:
        """Erase a user or a session, and return once it is gone. After UnavailableError, asking again is safe."""
        self._settle()
        with self._store.connection() as connection:
            erased = record_erasure(connection, self._settings, subject, name, agent, by)
        self._sweep()
        return erased

    def erasures(self, agent: str | None = None) -> Erasures:
        with self._store.connection() as connection:
            return read_erasures(connection, agent)

    def repeat(self, listed: Erasures) -> Erasures:
        """Apply the listed erasures here too, as after a restore, and return all that are then on record."""
        with self._store.connection() as connection:
            store_erasures(connection, listed.erasures)
        self._sweep()
        return self.erasures()

    def finish_erasures(self) -> None:
        """Finish the pending erasures, and any removal that a crash interrupted."""
        if self._pause[0] <= self._clock() < self._pause[1]:
            return
        with self._removing:
            began = self._clock()
            remove_marked(self._store, self._settings)
            self._sweep()
            self._pause = began, began + (self._clock() - began) / _LARGEST_TIME_SHARE

    def expire(self) -> None:
        """Expire what is due. That costs two counts if nothing is, but the first call does all, in case of a crash."""
        store, settings = self._store, self._settings
        with store.connection() as connection:
            now = connection.now()
            settled = now - timedelta(seconds=self._expire_seconds)
            if days := settings.number_retention_days:
                cutoff = _cutoff(now, days)
                if self._numbers_left != (cutoff, count_old_rows(connection, cutoff, settled)):
                    self._run(expire_numbers, cutoff, settled, now)
                    self._numbers_left = cutoff, count_old_rows(connection, cutoff, settled)
            if self._text_days:
                cutoff = _cutoff(now, self._text_days)
                if self._text_cutoff != cutoff or count_due_texts(connection, cutoff, settled):
                    self._text_cutoff = None
                    self._run(expire_text, cutoff, settled, now)
                    self._text_cutoff = cutoff

    def _run(self, expiry: Callable[..., None], cutoff: datetime, settled: datetime, now: datetime) -> None:
        self._settle()
        take_in(self._store, self._settings, now)
        with self._removing:
            expiry(self._store, self._settings, cutoff, settled)

    def _sweep(self) -> None:
        """Sweep if a sweep is due. The requests that wait for one sweep share the next."""
        with self._removing:
            with self._store.connection() as connection:
                due = sweep_is_due(connection, self._settings)
            if due:
                self._settle()
                sweep(self._store, self._settings)

    def _assemble_and_settle(self) -> None:
        assemble(self._store, self._settings)
        settle(self._store, self._settings)

    def _thin(self) -> None:
        with self._store.connection() as connection:
            thin_evaluations(connection)


def _step(days: float) -> float:
    return min(days / _STEPS, 1) * _DAY


def _cutoff(now: datetime, days: float) -> datetime:
    step = max(_step(days), 0.001)
    return datetime.fromtimestamp((now.timestamp() - days * _DAY) // step * step, UTC)
