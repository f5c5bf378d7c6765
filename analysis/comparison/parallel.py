"""Work that a second thread starts on, and that the caller joins once its own is done."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Key = TypeVar("Key")
Result = TypeVar("Result")


@contextmanager
def shared(jobs: Mapping[Key, Callable[[], Result]]) -> Iterator[Callable[[], dict[Key, Result]]]:
    """Gives a function that does the jobs not yet begun, and returns all results. No job outlasts the block."""
    pool = ThreadPoolExecutor(1, "shared")
    try:
        futures = {key: pool.submit(job) for key, job in jobs.items()}

        def finish() -> dict[Key, Result]:
            own = {key: jobs[key]() for key, future in futures.items() if future.cancel()}
            return {key: own[key] if key in own else future.result() for key, future in futures.items()}

        yield finish
    finally:
        pool.shutdown(cancel_futures=True)
