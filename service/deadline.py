"""Ends a process that was asked to stop and cannot, as when ClickHouse never finishes a statement."""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_log = logging.getLogger(__name__)

# After the requests' own time to drain, and within the 30 seconds that Kubernetes allows.
_LONGEST_STOP_SECONDS = 27


@contextmanager
def stopping_in_time(stopping: threading.Event) -> Iterator[None]:
    """End the process with exit code 2 if the block still runs long after `stopping` is set. That loses nothing."""
    ended = threading.Event()

    def watch() -> None:
        stopping.wait()
        if not ended.wait(_LONGEST_STOP_SECONDS):
            _log.critical("Some work did not end in time, and is left for the next start. Check ClickHouse's disk.")
            os._exit(2)

    threading.Thread(target=watch, name="deadline", daemon=True).start()
    try:
        yield
    finally:
        ended.set()
