"""Checks the records of large files in other processes, since one Python process can use only one core for it."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from typing import TypeVar

from canaryloop.ingest.events.batch import Batch, Checker, Record

Label = TypeVar("Label")

_MOST_WORKERS = 4
_CHUNKS_AHEAD = 16


def check_here(checker: Checker, chunks: Iterable[tuple[Label, Sequence[Record]]]) -> Generator[tuple[Label, Batch]]:
    """Check the chunks in this process, and yield each one's label and batch in order."""
    return ((label, checker.check(enumerate(records))) for label, records in chunks)


def check_in_workers(
    checker: Checker, chunks: Iterable[tuple[Label, Sequence[Record]]]
) -> Generator[tuple[Label, Batch]]:
    """Check the chunks in other processes, and yield each one's label and batch in order."""
    workers = min(_MOST_WORKERS, os.cpu_count() or 1)
    # Not forked, since the embedded ClickHouse has threads.
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _exit_with_parent)
    running: deque[tuple[Label, Future[Batch]]] = deque()
    try:
        for label, records in chunks:
            running.append((label, pool.submit(checker.check, enumerate(records))))
            if len(running) > _CHUNKS_AHEAD:
                label, batch = running.popleft()
                yield label, batch.result()
        for label, batch in running:
            yield label, batch.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _exit_with_parent() -> None:
    """Make this worker ignore Ctrl-C, and exit when its parent does, even if that is killed."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()
