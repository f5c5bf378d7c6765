import asyncio
import dataclasses
import enum
import gc
import inspect
import sys
import threading
import time
import uuid
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pydantic
import pytest

from canaryloop.clock import utc_now
from canaryloop.ingest.events.batch import check_events
from canaryloop_client import current_turn


def test_a_block_is_timed_from_its_start(loop, sent):
    turn = loop.turn("s", "问", user_id=7)
    time.sleep(0.02)
    before = time.time()
    with turn:
        time.sleep(0.02)
        current_turn().set(answer="答")
        turn.model = "gpt-4.1"
    took = time.time() - before
    (event,) = sent()
    assert 20 <= event.pop("latency_ms") <= took * 1000
    assert before - 1e-6 <= event.pop("time") <= before + took - 0.02
    fields = {"session_id": "s", "question": "问", "user_id": 7, "answer": "答", "model": "gpt-4.1", "error": False}
    assert event == {"type": "turn", "agent": "shop", "version": "v1", "turn_id": turn.turn_id, **fields}
    assert current_turn() is not turn


def test_a_tool_s_block_is_timed_and_keeps_its_place_its_result_and_its_error(loop, sent):
    with loop.turn("s", provider="ollama", cache_write_tokens=3, reasoning_tokens=float("nan")) as turn:
        with turn.timed_tool("find", {"id": 7}) as call:
            turn.tool("inner", latency_ms=np.float32(2.5))
            time.sleep(0.02)
            call.result = ["已发货"]
        with pytest.raises(KeyError), turn.timed_tool("refund"):
            raise KeyError("sku")
        for bad in (-1, float("nan"), "slow", True):
            turn.tool("odd", latency_ms=bad)
    (event,) = sent()
    found, inner, failed, *odd = event["tools"]
    assert 20 <= found["latency_ms"] <= event["latency_ms"]
    assert (found["result"], inner["latency_ms"], failed["error"]) == (["已发货"], 2.5, "KeyError: 'sku'")
    assert not any("latency_ms" in call for call in odd)
    assert (event["provider"], event["cache_write_tokens"], "reasoning_tokens" in event) == ("ollama", 3, False)
    checked = check_events([event], utc_now())
    assert (checked.rejected, checked.notes) == ([], [])


def test_an_exception_is_recorded_and_passes_on(loop, sent):
    class Unprintable(Exception):
        def __str__(self):
            raise RuntimeError

    for error in (KeyError("sku"), Unprintable()):
        with pytest.raises(type(error)) as raised, loop.turn("s"):
            raise error
        assert raised.value is error
    assert [event["error"] for event in sent()] == ["KeyError: 'sku'", "Unprintable"]


def test_what_changes_after_a_call_is_sent_as_it_was(loop, sent):
    messages, args, flat = ["hi"], {"ids": [1]}, {"rows": 1}
    with loop.turn("s", messages) as turn:
        turn.tool("find", args, flat)
        flat["rows"] = 2
        messages.append("hello")
        args["ids"].append(2)
    loop.feedback("correction", "s", text=args)
    args.clear()
    turn, correction = sent()
    assert (turn["question"], turn["tools"][0]["args"], correction["text"]) == (["hi"], {"ids": [1]}, {"ids": [1, 2]})
    assert turn["tools"][0]["result"] == {"rows": 1}


class Awkward:
    def __str__(self):
        raise RuntimeError


class Colour(enum.StrEnum):
    RED = "red"


@dataclasses.dataclass
class Row:
    total: Decimal


class Order(pydantic.BaseModel):
    day: datetime


@pytest.mark.parametrize(
    ("given", "written"),
    [
        (Awkward(), "<Awkward>"),
        ({(1, 2): {3}, None: b"\xff", 5: float("nan")}, {"[1,2]": [3], "null": "�", "5": "nan"}),
        (
            [Colour.RED, Row(Decimal("1.5")), np.int64(3), np.float32(0.5), np.str_("a")],
            ["red", {"total": 1.5}, 3, 0.5, "a"],
        ),
        (Order(day=datetime(2026, 1, 2, tzinfo=UTC)), {"day": "2026-01-02T00:00:00+00:00"}),
        (uuid.UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        ("half \ud83d\n\u2028", "half ?\n\u2028"),
        ([10**5000], ["<int>"]),
        ({"a": 1, "b": -0.5, "c": None, "d": True}, {"a": 1, "b": -0.5, "c": None, "d": True}),
        ({"a": float("nan")}, {"a": "nan"}),
        ({"a": -float("inf")}, {"a": "-inf"}),
        ({"a": 2**64}, {"a": str(2**64)}),
        ({"a": 1 - 2**64}, {"a": 1 - 2**64}),
        ({"a": "x" * 100_001}, {"a": "x" * 99_993 + "… [cut]"}),
        ({(1, 2): 3}, {"[1,2]": 3}),
        ({"\ud83d": 1}, {"?": 1}),
    ],
    ids=range(15),
)
def test_any_value_is_written(loop, sent, given, written):
    with loop.turn("s") as turn:
        turn.tool("find", result=given)
    assert sent()[0]["tools"][0]["result"] == written


def test_a_turn_counts_whatever_its_size_or_shape(loop, sent, receiver):
    knot, rows = [], iter([1, 2])
    knot += [knot, knot, knot]
    with loop.turn("s", "长" * 10**6, cost_usd=float("nan")) as turn:
        for _ in range(30):
            turn.tool("read", knot, "长" * 10**6)
        turn.set(answer=rows, evidence=list(range(10**5)))
    (event,) = sent()
    assert (len(event["tools"]), event["question"][-7:], next(rows)) == (30, "… [cut]", 1)
    assert len(receiver.requests[0].body) <= 900_000
    assert check_events([receiver.requests[0].body], utc_now()).accepted == {"turn": 1}


def test_the_decorator_reads_arguments_by_name(loop, sent):
    class Agent:
        @loop.record
        def answer(self, session_id, question, *, user_id=None, scenario="sales"):
            return question.upper()

    assert Agent().answer("s", question="hi", user_id="u") == "HI"
    with pytest.raises(TypeError):
        Agent().answer()
    event, failed = sent()
    wanted = {"session_id": "s", "question": "hi", "user_id": "u", "scenario": "sales", "answer": "HI"}
    assert event.items() >= wanted.items()
    assert failed["session_id"] == failed["turn_id"]


def test_a_failing_reader_of_fields_costs_only_the_fields(loop, sent, caplog):
    answer = loop.record(fields=lambda request: {"session_id": request["chat"]})(lambda request: "ok")
    assert [answer({"chat": "c"}), answer({}), answer({})] == ["ok"] * 3
    assert [event["session_id"] == "c" for event in sent()] == [True, False, False]
    assert len(caplog.messages) == 1


def test_a_stream_keeps_its_protocol_and_its_turn(loop, sent):
    @loop.record
    def stream(session_id):
        heard = yield "a"
        current_turn().set(model=heard)
        try:
            yield {"not": "text"}
        except KeyError:
            yield "b"
        return "done"

    assert inspect.isgeneratorfunction(stream)
    first, second = stream("1"), stream("2")
    assert [next(first), next(second), first.send("one"), second.send("two")][:2] == ["a", "a"]
    current_turn().set(model="the reader's")
    assert first.throw(KeyError()) == "b"
    with pytest.raises(StopIteration, match="done"):
        next(first)
    with pytest.raises(OSError):
        second.throw(OSError())
    assert [(e["model"], e["answer"], e["error"]) for e in sent()] == [("one", "ab", False), ("two", "a", "OSError")]


def test_an_empty_answer_is_sent_as_one_and_an_unread_answer_is_not(loop, sent):
    @loop.record
    def answer(session_id):
        return ""

    @loop.record
    def stream(session_id, pieces):
        yield from pieces

    answer("returned")
    with loop.turn("set") as turn:
        turn.set(answer="")
    for name, pieces in {"silent": [], "blank": [""], "objects": [{"not": "text"}]}.items():
        list(stream(name, pieces))
    assert [event.get("answer") for event in sent()] == ["", "", "", "", None]


def test_a_returned_stream_is_followed_and_an_abandoned_one_is_no_failure(loop, sent):
    answer = loop.record(lambda session_id: (piece for piece in "abc"))
    assert "".join(answer("read")) == "abc"
    left = answer("left")
    next(left)
    time.sleep(0.3)
    del left
    answer("unread")
    gc.collect()
    found = [(event["session_id"], event.get("answer"), event["error"]) for event in sent()]
    assert found == [("read", "abc", False), ("left", "a", False), ("unread", None, False)]
    assert sent()[1]["latency_ms"] < 300


def test_a_stream_object_is_handed_on_unread(loop, sent):
    pieces = iter("abc")
    assert loop.record(lambda: pieces)() is pieces
    assert "answer" not in sent()[0]
    assert list(pieces) == ["a", "b", "c"]


def test_tasks_keep_their_own_turns_and_a_timeout_is_an_error(loop, sent):
    @loop.record
    async def answer(session_id, seconds):
        await asyncio.sleep(seconds)
        current_turn().set(model=session_id)
        return "ok"

    async def main():
        assert await asyncio.gather(answer("a", 0.02), answer("b", 0)) == ["ok", "ok"]
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(answer("slow", 60), 0.01)
        async with loop.turn("block"):
            await asyncio.to_thread(lambda: current_turn().set(model="block"))

    assert inspect.iscoroutinefunction(answer)
    asyncio.run(main())
    assert {event["session_id"]: (event.get("model"), event["error"]) for event in sent()} == {
        "a": ("a", False),
        "b": ("b", False),
        "slow": (None, "CancelledError"),
        "block": ("block", False),
    }


def test_an_async_stream_is_recorded_however_it_ends(loop, sent):
    cleaned = []

    async def pieces(session_id, seconds=0):
        try:
            yield "a"
            await asyncio.sleep(seconds)
            yield "b"
        finally:
            cleaned.append(session_id)

    stream = loop.record(pieces)

    @loop.record
    async def returns_one(session_id):
        return pieces(session_id)

    async def read(pieces):
        return "".join([piece async for piece in pieces])

    async def main():
        assert await read(stream("whole")) == await read(await returns_one("returned")) == "ab"
        closed = stream("closed")
        await anext(closed)
        await closed.aclose()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(read(stream("slow", 60)), 0.01)
        async for _ in stream("left"):
            break

    assert inspect.isasyncgenfunction(stream)
    asyncio.run(main())
    assert [(event["session_id"], event["answer"], event["error"]) for event in sent()] == [
        ("whole", "ab", False),
        ("returned", "ab", False),
        ("closed", "a", False),
        ("slow", "a", "CancelledError"),
        ("left", "a", False),
    ]
    assert cleaned == ["whole", "returned", "closed", "slow", "left"]


def test_a_turn_does_not_give_up_the_gil(loop, sent):
    """If it did, it would wait for every busy thread of the application."""
    answer, done, ticks = loop.record(lambda session_id: "ok"), threading.Event(), []

    def tick():
        while not done.wait(0.0005):
            ticks.append(None)

    answer("starts the thread")
    sent()
    gc.collect()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(60)
    try:
        threading.Thread(target=tick).start()
        time.sleep(0.05)
        before = len(ticks)
        for session in range(3000):
            answer(session)
        assert len(ticks) == before
    finally:
        done.set()
        sys.setswitchinterval(interval)


def test_votes_keep_their_order_on_a_clock_that_stands_or_steps_back(loop, sent, monkeypatch):
    start = time.time_ns()
    with monkeypatch.context() as patch:
        for step in (0, 0, 0, -(10**9)):
            patch.setattr(time, "time_ns", lambda step=step: start + step)
            loop.feedback("thumbs_up", "s")
    stored = check_events(sent(), utc_now()).rows.splitlines()
    assert len(set(stored)) == 4
    assert [event["time"] for event in sent()] == sorted(event["time"] for event in sent())
