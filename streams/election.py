"""Elects the process that runs the periodic jobs, among all that share one ClickHouse server.

Each process writes a heartbeat, and all pick the same owner from those with a recent one. This is not a lock. For a few
seconds there may be two owners or none, and the jobs must tolerate that.
"""

import logging
import os
import socket
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from uuid import uuid4

from canaryloop.clock import utc_now
from canaryloop.errors import UnavailableError
from canaryloop.jobs import Job
from canaryloop.store.database import GREETING_SECONDS, Connection, Store

_log = logging.getLogger(__name__)

_BEAT_SECONDS = 2
_SILENT_SECONDS = 8


class Election:
    """One process's part in the election. Workers are preferred to front ends, and older processes to newer."""

    def __init__(self, store: Store, *, is_worker: bool, silent_seconds: float = _SILENT_SECONDS) -> None:
        self.process = f"{socket.gethostname()}/{os.getpid()}/{uuid4().hex[:8]}"
        self._store, self._is_worker, self._silent_seconds = store, is_worker, silent_seconds
        self._started = utc_now()
        self._owner: str | None = None
        self._known_at = 0.0
        self.exports_shared_metrics = False
        """Whether this is the oldest front end, which gives Prometheus the metrics that all processes share."""

    @property
    def owns(self) -> bool:
        """Whether this process runs the jobs. Cut off from the server, it stops before another takes them over."""
        return self._owner == self.process and time.monotonic() - self._known_at < self._silent_seconds

    def jobs(self, owned: list[Job]) -> list[Job]:
        """Return the heartbeat job, and the given jobs changed to run only while this process is the owner."""
        heartbeat = Job("heartbeat", _BEAT_SECONDS, self.beat)
        return [heartbeat, *(replace(job, wanted=partial(self._may_run, job)) for job in owned)]

    def _may_run(self, job: Job) -> bool:
        return self.owns and job.wanted()

    def beat(self) -> None:
        """Write this process's heartbeat, and read who the owner is."""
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
        self.exports_shared_metrics = (
            next((process for process, is_worker in alive if not is_worker), None) == self.process
        )
        owner = alive[0][0] if alive else None
        if owner and owner != self._owner:
            _log.info("The periodic jobs run in %s.", "this process" if owner == self.process else owner)
        self._owner, self._known_at = owner, began

    def resign(self) -> None:
        """Withdraw from the election, so that the others need not wait for this heartbeat to run out."""
        self._owner = None
        with suppress(UnavailableError), self._store.connection(GREETING_SECONDS) as connection:
            self._write(connection, gone=True)

    def _write(self, connection: Connection, *, gone: bool) -> None:
        row = {"process": self.process, "is_worker": self._is_worker, "started": self._started, "gone": gone}
        connection.insert("heartbeats", {name: [value] for name, value in row.items()})
