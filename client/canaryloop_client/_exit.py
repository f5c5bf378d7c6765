"""Sends the waiting events when a process ends."""

from __future__ import annotations

import atexit
import multiprocessing.util
import os
import time
import weakref

from canaryloop_client._outbox import Outbox

# By process id, since a forked child must leave its parent's events, and locks, alone.
_outboxes: dict[int, list[weakref.ref[Outbox]]] = {}
_ending_since: dict[int, float] = {}


def finish_at_exit(outbox: Outbox) -> None:
    if os.getpid() not in _outboxes:
        _hook_multiprocessing()
    references = _outboxes.setdefault(os.getpid(), [])
    references.append(weakref.ref(outbox, references.remove))


def finish_if_ending(outbox: Outbox) -> None:
    """Send at once an event that comes from a later exit handler. All such events share one deadline."""
    if _ending_since and (since := _ending_since.get(os.getpid())) is not None:
        outbox.finish(since + outbox.exit_seconds)


def _finish_all() -> None:
    _ending_since.setdefault(os.getpid(), time.monotonic())
    outboxes = [outbox for reference in list(_outboxes.get(os.getpid(), ())) if (outbox := reference())]
    for outbox in outboxes:
        outbox.hurry()
    for outbox in outboxes:
        finish_if_ending(outbox)


def _hook_multiprocessing(_: object = None) -> None:
    """Register a finalizer in a child of multiprocessing, which ends by `os._exit` and so skips atexit."""
    if multiprocessing.parent_process():
        multiprocessing.util.Finalize(None, _finish_all, exitpriority=-100)


atexit.register(_finish_all)
# A child forgets its finalizers as it starts, which may be after an import has sent an event.
multiprocessing.util.register_after_fork(_finish_all, _hook_multiprocessing)
