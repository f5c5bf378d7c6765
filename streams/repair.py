"""Repairs derived tables after damage on disk, and keeps a rebuild from hiding the loss of source data."""

import logging
import threading
from collections.abc import Callable
from datetime import datetime, timedelta

from canaryloop.analysis.sessions.settling.settle import rebuild
from canaryloop.clock import Clock, utc_now
from canaryloop.errors import ConflictError
from canaryloop.jobs import Job
from canaryloop.settings import Settings
from canaryloop.store.damage.records import RECOVERY, Damage, read_damage, record_damage, resolve_damage
from canaryloop.store.damage.scrubbing import scrub
from canaryloop.store.database import Store
from canaryloop.store.disk import read_room, require_room
from canaryloop.store.follow import Progress
from canaryloop.store.tables import derived_by
from canaryloop.streams.assembly.assembler import assemble

_log = logging.getLogger(__name__)

_LOOK_EVERY_SECONDS = 5
_SCRUB_EVERY = timedelta(days=1)


class Repairer:
    """Rebuilds on request, and supplies the jobs that watch the disk. Any thread may call it.

    `assemble_again` takes the place of the plain way to assemble all spans again.
    """

    def __init__(
        self,
        store: Store,
        settings: Settings,
        progress: Progress | None = None,
        assemble_again: Callable[[], object] | None = None,
        stopping: Callable[[], bool] = lambda: False,
        clock: Clock = utc_now,
    ) -> None:
        self._store, self._settings, self._progress = store, settings, progress
        self._assemble_again = assemble_again or (lambda: assemble(store, settings, progress, again=True))
        self._stopping, self._clock = stopping, clock
        self._rebuilding, self._scrubbing = threading.Lock(), threading.Lock()
        self._scrubbed_at: datetime | None = None
        self._logged: set[tuple[str, str]] = set()
        self._room_state = (False, True)

    def shared_jobs(self) -> list[Job]:
        """Return the jobs that one process runs for all."""
        return [
            Job("scrub", _LOOK_EVERY_SECONDS, self._scrub, self._scrub_is_due),
            Job("repair", _LOOK_EVERY_SECONDS, self._repair),
            Job("disk", _LOOK_EVERY_SECONDS, self._watch_room),
        ]

    @property
    def own_job(self) -> Job:
        """The job of each process, which looks for the damage that one of its queries has met."""
        return Job("scrub-suspect", _LOOK_EVERY_SECONDS, self._scrub, self._store.met_damage.is_set)

    def rebuild(self, *, accept_loss: bool = False) -> int:
        """Assemble and settle all history again, and return the number of events. A second call at once is refused.

        So is a call while source data is lost, unless the loss is accepted. Its sessions are then deleted too.
        """
        if not self._rebuilding.acquire(blocking=False):
            raise ConflictError("A rebuild is already under way. Wait for it to end.")
        try:
            self._scrub()
            damage = self._read_damage()
            if not accept_loss and (losses := [each.describe() for each in damage if each.is_loss]):
                raise ConflictError(
                    f"Stored data was lost, and a rebuild would hide that. {' '.join(losses)} {RECOVERY}"
                )
            return self._rebuild(damage, prune=True)
        finally:
            self._rebuilding.release()

    def _rebuild(self, resolved: list[Damage], *, prune: bool) -> int:
        with self._store.connection() as connection:
            for table in derived_by("settling"):
                require_room(connection, table)
        self._assemble_again()
        events = rebuild(self._store, self._settings, self._progress, prune=prune)
        self._resolve(resolved)
        return events

    def _repair(self) -> None:
        # A scrub records a part before it detaches it.
        is_scrubbing, damage = self._scrubbing.locked(), self._read_damage()
        if is_scrubbing or self._scrubbing.locked():
            return
        mendable = [each for each in damage if not each.is_loss]
        if not any(each.is_derived for each in mendable):
            self._resolve(mendable)
            return
        with self._rebuilding:
            # What was derived from lost events is all that is left of them.
            self._rebuild(mendable, prune=len(mendable) == len(damage))
        _log.info("The damaged tables have been derived again.")

    def _resolve(self, damage: list[Damage]) -> None:
        if damage:
            with self._store.connection() as connection:
                resolve_damage(connection, damage)
            self._logged -= {(each.table, each.part) for each in damage}

    def _read_damage(self) -> list[Damage]:
        """Return the unresolved damage, after recording and logging what is new."""
        with self._store.connection() as connection:
            damage = read_damage(connection)
            if unrecorded := [each for each in damage if not each.is_recorded]:
                record_damage(connection, unrecorded)
        for each in damage:
            if (each.table, each.part) not in self._logged:
                self._logged.add((each.table, each.part))
                if each.is_loss:
                    _log.error("Stored data is lost. %s %s", each.describe(), RECOVERY)
                else:
                    remedy = "It is being derived again." if each.is_derived else "Nothing that matters is lost."
                    _log.warning("A table is damaged. %s %s", each.describe(), remedy)
        return damage

    def _scrub_is_due(self) -> bool:
        return self._scrubbed_at is None or abs(self._clock() - self._scrubbed_at) >= _SCRUB_EVERY

    def _scrub(self) -> None:
        with self._scrubbing:
            scrub(self._store, self._stopping)
            self._store.met_damage.clear()
            self._scrubbed_at = self._clock()

    def _watch_room(self) -> None:
        with self._store.connection() as connection:
            room = read_room(connection)
        if room and (state := (room.is_low, room.is_enough)) != self._room_state:
            self._room_state = state
            if room.is_low:
                _log.warning("%s Make room on it.", room.describe())
            else:
                _log.info("The disk has room again.")
