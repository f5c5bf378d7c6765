import logging
import threading
import time

from canaryloop.errors import UnavailableError
from canaryloop.jobs import Job
from canaryloop.streams.scheduler import running_jobs
from tests.service.running import wait_until


def test_a_failing_job_is_logged_once_and_retried_until_it_works(caplog):
    calls = []

    def flaky():
        calls.append(None)
        if len(calls) <= 5:
            raise UnavailableError(f"Query {len(calls)} failed.")

    with caplog.at_level(logging.INFO), running_jobs([Job("settle", 0.001, flaky)]):
        wait_until(lambda: len(calls) > 7)
    assert caplog.messages == [
        "The settle job failed and will be retried: Query 1 failed.",
        "The settle job works again.",
    ]


def test_a_stuck_job_does_not_hold_up_another():
    release, calls = threading.Event(), []
    with running_jobs([Job("stuck", 0.001, release.wait), Job("quick", 0.001, lambda: calls.append(None))]):
        try:
            wait_until(lambda: len(calls) > 3)
        finally:
            release.set()


def test_stopping_waits_for_the_call_under_way_and_not_for_the_pause():
    steps = []

    def slow():
        steps.append("began")
        time.sleep(0.2)
        steps.append("ended")

    with running_jobs([Job("slow", 3600, slow)]):
        wait_until(lambda: steps)
    assert steps == ["began", "ended"]
