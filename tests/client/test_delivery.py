import gc
import math
import re
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from email.utils import formatdate

import pytest

from canaryloop_client import Client, Counts
from tests.client.receiver import dead_service
from tests.service.running import wait_until


def told(caplog, fate):
    return sum(int(count) for count in re.findall(rf"(\d+) events? \w+ {fate}", caplog.text))


def test_the_address_and_token_come_from_variables(receiver, monkeypatch):
    monkeypatch.setenv("CANARYLOOP_URL", f" {receiver.url}/behind/v1/events/ ")
    monkeypatch.setenv("CANARYLOOP_TOKEN", "key\n")
    for given in (None, "own"):
        with closing(Client("shop", token=given)) as loop:
            loop.outcome(True, "s")
    found = [(request.path, request.headers["Authorization"]) for request in receiver.requests]
    assert found == [("/behind/v1/events", "Bearer key"), ("/behind/v1/events", "Bearer own")]


def test_events_of_many_threads_arrive_once_in_few_requests_unasked(loop, receiver):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: loop.signal("copy", number), range(4000)))
    wait_until(lambda: loop.counts() == Counts(4000, 0, 0, 0))
    assert sorted(event["session_id"] for event in receiver.events) == list(range(4000))
    assert len(receiver.requests) < 40


@pytest.mark.parametrize("as_date", [False, True])
def test_a_retry_waits_as_asked_and_sends_the_same_bytes(loop, receiver, caplog, as_date):
    wait = formatdate(time.time() + 2.3, usegmt=True) if as_date else "1"
    receiver.answer = lambda request: len(receiver.requests) == 1 and (503, {"Retry-After": wait}, {"detail": "Full."})
    loop.feedback("thumbs_up", "s")
    wait_until(lambda: loop.flush(0.05))
    first, second = receiver.requests
    assert (first.body, loop.counts()) == (second.body, Counts(1, 0, 0, 0))
    assert second.at - first.at >= 1
    assert "answered 503: Full." in caplog.messages[0]


def test_a_batch_that_is_too_large_is_split(loop, receiver, caplog):
    receiver.answer = lambda request: len(request.body) > 5000 and (413, {}, "Too large")
    for number in range(200):
        loop.feedback("correction", number, text="x" * (6000 if number == 77 else 100))
    assert loop.flush()
    assert [event["session_id"] for event in receiver.events] == [number for number in range(200) if number != 77]
    assert (loop.counts(), told(caplog, "refused")) == (Counts(199, 0, 0, 1), 1)


@pytest.mark.parametrize("status", [200, 307, 401, 404, 500])
def test_no_reply_but_a_receipt_loses_an_event(loop, receiver, status):
    receiver.answer = lambda request: (status, {"Location": f"{receiver.url}/elsewhere"}, {"hello": "world"})
    loop.outcome(True, "s")
    wait_until(lambda: not loop.flush(0.005) and len(receiver.requests) > 12, every=0)
    receiver.answer = lambda request: None
    assert loop.flush()
    assert loop.counts() == Counts(1, 0, 0, 0)
    assert {request.path for request in receiver.requests} == {"/v1/events"}


def test_an_event_that_a_firewall_dislikes_holds_up_no_other(loop, receiver, caplog):
    receiver.answer = lambda request: b"UNION" in request.body and (403, {}, "Blocked")
    loop.signal("manual_query", "s", text="SELECT 1 UNION SELECT 2")
    others = []

    def given_up():
        others.append(loop.signal("copy", "s"))
        loop.flush(0.01)
        return loop.counts().refused

    wait_until(given_up, every=0)
    assert loop.flush()
    assert (loop.counts(), told(caplog, "refused")) == (Counts(len(others), 0, 0, 1), 1)


@pytest.mark.parametrize("accepts", [False, True])
def test_with_the_service_down_the_queue_is_bounded_and_each_loss_is_told_once(caplog, accepts):
    with dead_service(accepts=accepts) as url:
        loop = Client("shop", url=url, queue_bytes=10_000, exit_seconds=0.2)
        began = time.monotonic()
        for _ in range(1000):
            loop.outcome(True, "s")
        counts = loop.counts()
        assert not loop.flush(0.05)
        loop.close()
        assert time.monotonic() - began < 5
    assert 90 < counts.waiting == 1000 - counts.dropped < 130
    assert (loop.counts(), told(caplog, "dropped")) == (Counts(0, 0, 1000, 0), 1000)
    assert len(caplog.messages) <= 4


@pytest.mark.parametrize("length", [1, 200, 5000])
def test_a_full_queue_takes_at_most_twice_its_size_in_memory(length):
    with dead_service(accepts=False) as url, closing(Client("shop", "v1", url=url, exit_seconds=0)) as loop:
        outbox = loop._outbox()
        outbox._asked_to_wait_until = math.inf
        tracemalloc.start()
        try:
            for _ in range(1000):
                with loop.turn("s", "问a" * length):
                    pass
            held, _ = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
        assert outbox._waiting_bytes < held < 2 * outbox._waiting_bytes


@pytest.mark.parametrize(
    "wrong",
    ["{address}", "ftp://{address}", "http://me:s3cret@{address}", "{url}x", "{url}?key=s3cret", "http://[", "http://"],
)
def test_a_wrong_url_is_told_without_its_secret(receiver, caplog, wrong):
    loop = Client("shop", url=wrong.format(url=receiver.url, address=receiver.url.removeprefix("http://")))
    loop.outcome(True, "s")
    loop.close()
    assert (loop.counts(), told(caplog, "dropped"), receiver.requests) == (Counts(0, 0, 1, 0), 1, [])
    assert "The URL must look like" in caplog.text
    assert "s3cret" not in caplog.text


def test_wrong_options_raise_nothing(receiver, caplog):
    loop = Client(object(), url=receiver.url, token="s3cret\nkey", queue_bytes="big", exit_seconds=None)
    loop.score(None, object(), unknown=1)
    assert loop.flush("soon")
    assert loop.browser_token("s", seconds="long") == ""
    assert loop.counts() == Counts(0, 0, 1, 0)
    assert "s3cret" not in caplog.text


def test_a_forgotten_client_sends_its_events_and_ends_its_thread(receiver):
    before = set(threading.enumerate())
    Client("shop", url=receiver.url).outcome(True, "s")
    gc.collect()
    wait_until(lambda: receiver.events and set(threading.enumerate()) <= before)
