"""Which of the processes on one ClickHouse server runs the periodic jobs.

Each writes a heartbeat, and all pick the same owner from the hearts that beat. That is no lock: for a few seconds
there may be two owners or none, which the jobs must bear.
"""

import logging
import os
import socket
import time
from contextlib import suppress
from dataclasses import replace
from uuid import uuid4

from canaryloop.clock import utc_now
from canaryloop.errors import UnavailableError
from canaryloop.jobs import Job
from canaryloop.store.database import GREETING_SECONDS, Connection, Store

_log = logging.getLogger(__name__)

_BEAT_SECONDS = 2
_SILENT_SECONDS = 8


class Election:
    def __init__(self, store: Store, *, is_worker: bool, silent_seconds: float = _SILENT_SECONDS) -> None:
        self.process = f"{socket.gethostname()}/{os.getpid()}/{uuid4().hex[:8]}"
        self._store, self._is_worker, self._silent_seconds = store, is_worker, silent_seconds
        self._started = utc_now()
        self._owner: str | None = None
        self._known_at = 0.0
        self.speaks = False
        """Whether this is the oldest front end, as last seen. That one gives Prometheus what all of them share."""

    @property
    def owns(self) -> bool:
        """A process that cannot reach the server gives the jobs up by the time that another takes them."""
        return self._owner == self.process and time.monotonic() - self._known_at < self._silent_seconds

    def jobs(self, owned: list[Job]) -> list[Job]:
        """The heartbeat, and the given jobs changed to run only while this process is the owner."""
        heartbeat = Job("heartbeat", _BEAT_SECONDS, self.beat)
        return [heartbeat, *(replace(job, wanted=lambda: self.owns) for job in owned)]

    def beat(self) -> None:
        began = time.monotonic()
        with self._store.connection(GREETING_SECONDS) as connection:
            self._write(connection, gone=False)
            alive = connection.rows(
                """
                SELECT process, is_worker
                FROM heartbeats FINAL
                WHERE NOT gone AND beat > now64(6) - toIntervalMillisecond({silent:UInt32})
                ORDER BY is_worker DESC, started, process
                """,
                silent=round(self._silent_seconds * 1000),
            )
        self.speaks = next((process for process, is_worker in alive if not is_worker), None) == self.process
        owner = alive[0][0] if alive else None
        if owner and owner != self._owner:
            _log.info("The periodic jobs run in %s.", "this process" if owner == self.process else owner)
        self._owner, self._known_at = owner, began

    def resign(self) -> None:
        """Spares the others the wait for this heartbeat to run out."""
        self._owner = None
        with suppress(UnavailableError), self._store.connection(GREETING_SECONDS) as connection:
            self._write(connection, gone=True)

    def _write(self, connection: Connection, *, gone: bool) -> None:
        row = {"process": self.process, "is_worker": self._is_worker, "started": self._started, "gone": gone}
        connection.insert("heartbeats", {name: [value] for name, value in row.items()})
