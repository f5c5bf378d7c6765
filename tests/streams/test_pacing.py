from types import SimpleNamespace

import pytest

from canaryloop.store.opening import scratch_store
from canaryloop.streams import pacing


@pytest.fixture
def play(monkeypatch):
    """Store so many events in each second, and return the seconds in which settling and the queue were due."""
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(pacing, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def run(rates):
        settled, queued = [], []
        with scratch_store() as store, store.connection() as connection:
            connection.execute("SYSTEM STOP MERGES events")
            paced = pacing.Pacing(store)
            for clock.now, rate in enumerate([0, *rates]):
                if rate:
                    connection.execute(f"INSERT INTO events (turn_id) SELECT toString(number) FROM numbers({rate})")
                settled += [clock.now] * paced.settling_is_due()
                queued += [clock.now] * paced.queue_is_due()
        return settled[1:], queued[1:]

    return run


def test_ordinary_traffic_waits_for_nothing(play):
    assert play([3000, 0, 10]) == ([1, 2, 3], [1, 2, 3])


def test_a_flood_delays_both_jobs_but_starves_neither(play):
    assert play([5000] * 16) == ([3, 6, 9, 12, 15], [15])


def test_settling_uses_a_lull_and_the_queue_sits_it_out(play):
    assert play([5000, 0, 5000, 0, 0, 0, 0, 0, 0]) == ([2, 4, 5, 6, 7, 8, 9], [8, 9])
