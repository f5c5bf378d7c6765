"""What tombstones cost an insert, and what an erasure and each expiry cost, on simulated turns."""

import argparse
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from canaryloop.analysis.sessions.settling.settle import settle
from canaryloop.clock import utc_now
from canaryloop.ingest.events.batch import check_events
from canaryloop.retention.expiry import expire_numbers, expire_text
from canaryloop.retention.service import RetentionService
from canaryloop.review.queue.intake import take_in
from canaryloop.settings import Settings
from canaryloop.store.database import Store
from canaryloop.store.opening import scratch_store
from canaryloop.store.tombstones import sieve_of

_START = datetime(2026, 1, 1, tzinfo=UTC)
_ROUNDS = 200

# Over 30 days. A session has two turns and a user ten, and one turn in 20 fails.
_FILL = """
    INSERT INTO events (type, agent, version, session_id, turn_id, user_id, time, question, answer, error)
    SELECT
        'turn', 'bi', 'v1', hex(MD5(toString(intDiv(number, 2)))), hex(MD5(toString(number))),
        'user-' || toString(intDiv(number, 10)), {start:DateTime64(6, 'UTC')} + 30 * 86400 * number / {turns:UInt64},
        if(number % 2, '', 'Show the orders of store ' || toString(number)), hex(randomString(150)),
        if(number % 20, '', 'timeout')
    FROM numbers({first:UInt64}, {count:UInt64})
"""


@contextmanager
def _timed(work: str) -> Iterator[None]:
    wall, processor = time.perf_counter(), time.process_time()
    yield
    print(f"{work}: {time.perf_counter() - wall:.1f} s, {time.process_time() - processor:.1f} s of processor time")


def _time_sieve(store: Store, state: str) -> None:
    turn = {"type": "turn", "agent": "bi", "version": "v1", "time": _START, "question": "Why?", "answer": "So. " * 75}
    ids = [{"session_id": f"s{number}", "turn_id": "1", "user_id": f"u{number}"} for number in range(1000)]
    rows, sieve = check_events([turn | each for each in ids], utc_now()).rows, sieve_of(store)
    with store.connection() as connection:
        sieve.sift(connection, rows)
        began = time.thread_time()
        for _ in range(_ROUNDS):
            sieve.sift(connection, rows)
    print(f"Sifting 1,000 turns, {state}: {1000 * (time.thread_time() - began) / _ROUNDS:.3f} ms of processor time")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=1_000_000)
    turns, settings = parser.parse_args().turns, Settings()
    with scratch_store() as store:
        with store.connection() as connection:
            for first in range(0, turns, 100_000):
                connection.execute(_FILL, start=_START, turns=turns, first=first, count=min(100_000, turns - first))
        settle(store, settings)
        take_in(store, settings, utc_now())
        _time_sieve(store, "with no tombstones")
        with _timed(f"Erasing a user from {turns:,} turns"):
            RetentionService(store, settings).erase("user", "user-7", None, "")
        _time_sieve(store, "with tombstones")
        for name, expire in (("text", expire_text), ("numbers", expire_numbers)):
            with _timed(f"Expiring the {name} of half of them"):
                expire(store, settings, _START + timedelta(days=15), utc_now())


if __name__ == "__main__":
    main()
