from threading import Event, current_thread

import pytest

from canaryloop.analysis.comparison.parallel import shared


def test_the_caller_takes_the_jobs_that_the_other_thread_has_not_begun():
    begun, last_done, ran = Event(), Event(), []

    def slow():
        begun.set()
        assert last_done.wait(30)
        return current_thread()

    def quick():
        ran.append(current_thread())
        if len(ran) == 2:
            last_done.set()
        return current_thread()

    with shared({"slow": slow, "second": quick, "last": quick}) as finish:
        assert begun.wait(30)
        threads = finish()

    assert [thread is current_thread() for thread in threads.values()] == [False, True, True]
    assert len(ran) == 2


def test_a_failed_job_fails_the_caller():
    with pytest.raises(ZeroDivisionError), shared({"fine": lambda: 1, "failing": lambda: 1 / 0}) as finish:
        finish()
