import time

from canaryloop.jobs import Job
from canaryloop.streams.election import Election


def owners(*elections):
    for election in elections * 2:
        election.beat()
    return [election.owns for election in elections]


def test_the_oldest_worker_owns_the_jobs_and_a_front_end_only_without_one(store):
    front_end, older, newer = (Election(store, is_worker=kind) for kind in (False, True, True))
    assert owners(front_end) == [True]
    assert owners(newer, older, front_end) == [False, True, False]
    older.resign()
    assert owners(newer, front_end) == [True, False]
    newer.resign()
    assert owners(front_end) == [True]


def test_an_owner_that_falls_silent_gives_up_as_another_takes_over(store):
    silent, other = (Election(store, is_worker=True, silent_seconds=1.5) for _ in range(2))
    _, job = silent.jobs([Job("count", 1, print)])
    assert owners(other, silent) == [False, True]
    assert job.wanted()
    time.sleep(1.6)
    assert (owners(other), job.wanted()) == ([True], False)
