"""The bounded queue of one client in one process, and the thread that empties it."""

from __future__ import annotations

import os
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue

from canaryloop_client._counts import Counts, EventCounter
from canaryloop_client._endpoint import Endpoint, Failure, Receipt
from canaryloop_client._log import warn, warn_once

# The thread looks for events on its own, since waking it would cost every turn a system call.
_LOOK_SECONDS = 0.2
_REQUEST_SECONDS = 30
_FIRST_BACKOFF_SECONDS, _LONGEST_BACKOFF_SECONDS = 0.25, 30
_BATCH_BYTES, _LEAST_BATCH_BYTES = 512 * 2**10, 4 * 2**10
_MOST_STRIKES = 10


@dataclass
class _Batch:
    events: list[bytes] = field(default_factory=list)
    size: int = 0
    strikes: int = 0
    """How often it failed although other events had been stored since its last failure."""
    sent_at_failure: int | None = None

    def halves(self) -> list[_Batch]:
        middle = len(self.events) // 2
        return [_Batch(half, sum(map(len, half))) for half in (self.events[:middle], self.events[middle:])]


class Outbox:
    def __init__(self, endpoint: Endpoint, queue_bytes: float, exit_seconds: float) -> None:
        self.exit_seconds = exit_seconds
        self._endpoint, self._queue_bytes = endpoint, queue_bytes
        # Never held across a request or a log call. It is reentrant, because a signal handler, or the collection of
        # a generator that holds a turn, can add an event in the middle of any method.
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._logging = threading.RLock()
        self._wakes: SimpleQueue[None] = SimpleQueue()
        self._counter = EventCounter()
        self._new: deque[bytes] = deque()
        self._retries: deque[_Batch] = deque()
        self._in_flight: _Batch | None = None
        self._new_go_first = False
        self._waiting = self._waiting_bytes = 0
        self._batch_bytes = _BATCH_BYTES
        self._running = self._retired = False
        self._backoff = self._backoff_until = self._asked_to_wait_until = 0.0
        self._trouble = ""

    def put(self, event: bytes) -> None:
        size = len(event)
        with self._lock:
            if self._endpoint.fault:
                self._counter.drop(1, self._endpoint.fault)
            elif self._waiting_bytes + size > self._queue_bytes:
                self._counter.drop(1, "The queue is full.")
            else:
                self._waiting += 1
                self._waiting_bytes += size
                self._new.append(event)
        if not self._running:
            self._start()

    def drop(self, reason: str) -> None:
        with self._lock:
            self._counter.drop(1, reason)
        self._start()

    def counts(self) -> Counts:
        with self._lock:
            return Counts(self._counter.sent, self._waiting, self._counter.dropped, self._counter.refused)

    def flush(self, deadline: float) -> bool:
        self.hurry()
        while self._waiting and (left := deadline - time.monotonic()) > 0:
            if self._running:
                with self._lock:
                    self._changed.wait_for(lambda: not self._waiting, min(left, _LOOK_SECONDS))
            elif not self._send_next(min(left, _REQUEST_SECONDS)):
                # No thread could be started, as from Python 3.12 on once the interpreter is ending.
                time.sleep(min(left, _LOOK_SECONDS))
        self._log_losses(at_once=True)
        return not self._waiting

    def hurry(self) -> None:
        """Cut our own backoff short. A wait that the service asked for stands."""
        self._backoff = self._backoff_until = 0
        self._wakes.put(None)

    def finish(self, deadline: float) -> None:
        """Flush, and drop what is left."""
        try:
            self.flush(deadline)
        finally:
            with self._lock:
                if self._waiting:
                    self._counter.drop(self._waiting, f"Time ran out as the client ended. {self._trouble}".strip())
                self._new.clear()
                self._retries.clear()
                self._in_flight = None
                self._waiting = self._waiting_bytes = 0
            self._log_losses(at_once=True)
            self.retire()

    def retire(self) -> None:
        """Let the thread end whenever nothing waits."""
        self._retired = True
        self._wakes.put(None)

    def _start(self) -> None:
        with self._lock:
            if self._running:
                return
            self._running = True
        try:
            threading.Thread(target=self._run, name="canaryloop", daemon=True).start()
        except RuntimeError:
            self._running = False

    def _run(self) -> None:
        while True:
            with suppress(Empty):
                self._wakes.get(timeout=_LOOK_SECONDS)
            # Under steady traffic a part-filled batch waits for the next look, so that requests stay few.
            while self._send_next(_REQUEST_SECONDS) and (self._retries or self._waiting_bytes >= self._batch_bytes):
                self._log_losses(at_once=False)
            with self._lock:
                if ending := self._retired and not self._waiting:
                    self._running = False
            self._log_losses(at_once=ending)
            if ending:
                return

    def _send_next(self, seconds: float) -> bool:
        """Send one batch. Return False if there was nothing to send just now."""
        with self._lock:
            if self._in_flight or time.monotonic() < max(self._backoff_until, self._asked_to_wait_until):
                return False
            if not (batch := self._take()).events:
                return False
            self._in_flight = batch
        reply = self._endpoint.post(batch.events, seconds)
        with self._lock:
            if self._in_flight is not batch:
                return False  # `finish` has counted it.
            self._in_flight, was_troubled = None, bool(self._trouble)
            if isinstance(reply, Receipt):
                self._settle(batch, reply.refusals)
                self._backoff, self._trouble = 0, ""
            elif reply.kind == "too_large":
                self._split(batch, reply)
            else:
                self._retry(batch, reply)
            if self._trouble and not was_troubled:
                news = f"Events are kept, to be sent again. {self._trouble}"
            else:
                news = "Events are being stored again." if was_troubled and not self._trouble else ""
        if news:
            warn(news)
        for note in reply.notes if isinstance(reply, Receipt) else ():
            warn_once(note)
        with self._lock:
            self._changed.notify_all()
        return True

    def _take(self) -> _Batch:
        new_go_first, self._new_go_first = self._new_go_first, False
        if self._retries and not (new_go_first and self._new):
            return self._retries.popleft()
        batch = _Batch()
        while self._new and (not batch.events or batch.size + len(self._new[0]) <= self._batch_bytes):
            batch.events.append(self._new.popleft())
            batch.size += len(batch.events[-1])
        return batch

    def _settle(self, batch: _Batch, refusals: list[tuple[str, str]]) -> None:
        count = len(batch.events)
        self._counter.sent += count - len(refusals)
        for cause, reason in refusals:
            self._counter.refuse(cause, reason)
        self._waiting -= count
        self._waiting_bytes -= batch.size

    def _split(self, batch: _Batch, failure: Failure) -> None:
        if len(batch.events) == 1:
            self._settle(batch, [(failure.kind, failure.reason)])
        else:
            self._batch_bytes = max(min(self._batch_bytes, batch.size // 2), _LEAST_BATCH_BYTES)
            self._retries.extendleft(reversed(batch.halves()))

    def _retry(self, batch: _Batch, failure: Failure) -> None:
        self._trouble = failure.reason
        self._backoff = min(max(2 * self._backoff, _FIRST_BACKOFF_SECONDS), _LONGEST_BACKOFF_SECONDS)
        # Not from `random`, whose sequence is the application's.
        self._backoff_until = time.monotonic() + self._backoff * (0.5 + os.urandom(1)[0] / 510)
        self._asked_to_wait_until = time.monotonic() + failure.retry_after
        if failure.kind == "unavailable":
            self._retries.appendleft(batch)
            return
        # The cause may pass, like a proxy's 404 during a deployment, or lie in one event, like SQL that a firewall
        # dislikes. So the others go ahead, and an event is given up only if it fails alone while they are stored.
        self._new_go_first = True
        if len(batch.events) > 1:
            self._retries.extend(batch.halves())
            return
        batch.strikes += batch.sent_at_failure not in (None, self._counter.sent)
        batch.sent_at_failure = self._counter.sent
        if batch.strikes < _MOST_STRIKES:
            self._retries.append(batch)
        else:
            self._settle(batch, [(failure.kind, failure.reason)])

    def _log_losses(self, *, at_once: bool) -> None:
        # A flush waits for the lines that the thread has in hand, or an exit could cut them off.
        its_turn = self._logging.acquire(timeout=_LOOK_SECONDS)
        try:
            with self._lock:
                sentences = self._counter.take_warnings(at_once=at_once)
            for sentence in sentences:
                warn(sentence)
        finally:
            if its_turn:
                self._logging.release()
