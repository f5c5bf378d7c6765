"""Following a table: no batch is lost, whatever fails and in whatever order inserts become visible."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from canaryloop.store import follow
from canaryloop.store.follow import Follower, TableCache, table_sizes


@pytest.fixture
def connection(store, monkeypatch):
    """A connection to a store with batches of 1, 2 and 3 events, each of which is a pass of its own."""
    monkeypatch.setattr(follow, "_BATCHES_PER_PASS", 1)
    with store.connection() as connection:
        for size in (1, 2, 3):
            insert(connection, size)
        yield connection


@pytest.fixture
def follower():
    return Follower("events", "settled_batches", edition=1)


def insert(connection, size):
    connection.execute(f"INSERT INTO events (turn_id) SELECT toString(generateUUIDv4(number)) FROM numbers({size})")


def process(follower, connection, work=lambda batches: None, **options):
    return follower.process(connection, follower.pending(connection), work, **options)


def pending(follower, connection):
    return follower.pending(connection).sizes.tolist()


def test_each_batch_is_processed_once_and_oldest_first(follower, connection):
    worked, progress = [], []
    process(follower, connection, lambda some: worked.append(some.rows), progress=lambda *said: progress.append(said))
    assert (worked, progress) == ([1, 2, 3], [(1, 6), (3, 6), (6, 6)])
    assert process(follower, connection) == 0
    insert(connection, 4)
    assert pending(follower, connection) == [4]


def test_a_pass_that_fails_stays_pending_with_all_later_ones_even_if_those_finished_first(follower, connection):
    last_is_done = threading.Event()

    def work(some):
        if some.rows == 3:
            last_is_done.set()
        if some.rows == 2 and last_is_done.wait(60):
            raise ValueError

    with ThreadPoolExecutor(2) as pool, pytest.raises(ValueError):
        process(follower, connection, work, mapper=pool.map)
    assert pending(follower, connection) == [2, 3]


def test_stopping_leaves_the_remaining_passes_pending(follower, connection):
    worked = []
    assert process(follower, connection, worked.append, stopping=lambda: bool(worked)) == 1
    assert pending(follower, connection) == [2, 3]


def test_a_batch_that_becomes_visible_after_a_later_one_is_done_is_still_found(follower, connection):
    later = list(follower.pending(connection).passes())[-1]
    follower.process(connection, later, lambda some: None)
    assert pending(follower, connection) == [1, 2]


def test_a_batch_that_was_seen_only_in_part_is_pending_again(follower, connection):
    batches = follower.pending(connection)
    follower.process(connection, follow.Batches(batches.received, batches.sizes.clip(max=2)), lambda some: None)
    assert pending(follower, connection) == [3]


def test_a_new_edition_makes_every_batch_pending_again(follower, connection):
    process(follower, connection)
    again = Follower("events", "settled_batches", edition=2).pending(connection)
    assert (again.rows, again.again) == (6, True)


def test_a_cached_reading_is_repeated_only_after_its_table_has_changed(connection):
    cache, readings = TableCache(), iter(range(9))

    def read():
        return cache.get(table_sizes(connection, "reviews"), lambda: next(readings))

    first = read()
    insert(connection, 1)
    unchanged = read()
    connection.insert("reviews", {"item": ["a"]})
    assert (first, unchanged, read()) == (0, 0, 1)
