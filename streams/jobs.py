"""Periodic work. Each job has a thread of its own, so a slow one does not hold up the others."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from canaryloop.errors import CanaryloopError

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """`run` is called at once, then `every_seconds` after each call ends, whether it returned or raised.

    A call is left out unless `wanted` says so.
    """

    name: str
    every_seconds: float
    run: Callable[[], object]
    wanted: Callable[[], bool] = lambda: True


@contextmanager
def running_jobs(jobs: Sequence[Job]) -> Iterator[None]:
    """Run the jobs during the block. Leaving it waits for the calls under way."""
    stop = threading.Event()
    threads = [threading.Thread(target=_repeat, args=(job, stop), name=job.name, daemon=True) for job in jobs]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def _repeat(job: Job, stop: threading.Event) -> None:
    # Failures are told apart by type, since ClickHouse words the same one differently each time.
    failure: type[Exception] | None = None
    while not stop.is_set():
        if not job.wanted():
            stop.wait(job.every_seconds)
            continue
        try:
            job.run()
        except Exception as error:
            if type(error) is not failure:
                unexpected = not isinstance(error, CanaryloopError)
                _log.error("The %s job failed and will be retried: %s", job.name, error, exc_info=unexpected)
            failure = type(error)
        else:
            if failure:
                _log.info("The %s job works again.", job.name)
            failure = None
        stop.wait(job.every_seconds)
