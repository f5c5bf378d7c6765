from datetime import timedelta

import pytest

from canaryloop.clock import EPOCH
from canaryloop.streams.pacing import Pacing


@pytest.fixture
def play(store):
    """Store so many events at each second, and return the seconds in which settling and the queue were due."""

    def run(rates, seconds=None):
        settled, queued, second = [], [], 0
        with store.connection() as connection:
            pacing = Pacing(store, lambda: EPOCH + timedelta(seconds=second))
            pacing.settling_is_due()
            for second, rate in zip(seconds or range(1, len(rates) + 1), rates, strict=True):
                if rate:
                    connection.execute(
                        f"INSERT INTO events (turn_id) SELECT toString(generateUUIDv4(number)) FROM numbers({rate})"
                    )
                settled += [second] * pacing.settling_is_due()
                queued += [second] * pacing.queue_is_due()
        return settled, queued

    return run


def test_ordinary_traffic_waits_for_nothing(play):
    assert play([3000, 0, 10]) == ([1, 2, 3], [1, 2, 3])


def test_a_flood_delays_both_jobs_but_starves_neither(play):
    assert play([5000] * 16) == ([3, 6, 9, 12, 15], [15])


def test_settling_uses_a_lull_and_the_queue_sits_it_out(play):
    assert play([5000, 0, 5000, 0, 0, 0, 0, 0, 0]) == ([2, 4, 5, 6, 7, 8, 9], [8, 9])


def test_a_few_events_are_no_flood_while_the_clock_stands_still(play):
    assert play([10, 10], seconds=[0, 0]) == ([0, 0], [0, 0])


def test_a_clock_that_is_set_back_in_a_flood_holds_up_neither_job(play):
    assert play([5000, 5000], seconds=[1, -3600]) == ([-3600], [-3600])
