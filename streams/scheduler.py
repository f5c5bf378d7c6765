"""Runs the periodic jobs. Each job has a thread of its own, so a slow one does not hold up the others."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from canaryloop.failure_log import FailureLog
from canaryloop.jobs import Job

Scheduler = Callable[[Sequence[Job]], AbstractContextManager[object]]
"""Keeps the given jobs running for as long as its block lasts."""


@contextmanager
def running_jobs(jobs: Sequence[Job]) -> Iterator[None]:
    """Run the jobs during the block. Leaving the block waits for the calls that are under way."""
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
    failures = FailureLog()
    while not stop.is_set():
        if job.wanted():
            with failures.attempt(f"The {job.name} job"):
                job.run()
        stop.wait(job.every_seconds)
