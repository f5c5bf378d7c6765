"""Runs and feedback in orders and forms that the SDK sends only now and then, and bad ones."""

import gzip
import json
import random
from uuid import UUID

import cramjam
import pytest
from fastapi.testclient import TestClient

from canaryloop.clock import utc_now
from canaryloop.retention.expiry import expire_text
from canaryloop.retention.service import RetentionService
from canaryloop.settings import Settings
from canaryloop.store.tombstones import sieve_of
from tests.frameworks.receiver import application
from tests.langsmith.runs import MULTIPART, halves, iso, multipart, uuid
from tests.limits.odd_values import ODD_VALUES
from tests.retention.scene import tables_with
from tests.support import rows
from tests.traces.assembling import HASTY, work

USAGE = {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100}
REPLY = {"role": "assistant", "content": "In Lyon.", "model": "gpt-4o", "usage_metadata": USAGE}
WHOLE_TURN = (
    halves(1, inputs={"question": "Where?"}, outputs={"output": "In Lyon."}, metadata={"user_id": "u1"}),
    halves(2, 1, "tool", (1, 3), {"order": 17}, {"output": "Lyon"}, name="track"),
    halves(3, 1, "llm", (4, 6), {"messages": [{"role": "user", "content": "Where?"}]}, REPLY),
)
TURN = "question, answer, latency_ms, tools.name, tools.args, tools.result, tool_latencies_ms, input_tokens, error"
AS_A_TURN = [("Where?", "In Lyon.", 10_000, ["track"], ['{"order":17}'], ["Lyon"], [2000], 1000, "")]


@pytest.fixture
def client(store):
    sieve_of(store).look_again()
    with application(store) as app, TestClient(app, "http://127.0.0.1") as client:
        yield client


def send(client, *runs):
    for post, patch in runs:
        client.post("/runs/batch", json={"post": [post], "patch": [patch]}).raise_for_status()


def give(client, number, key, run=1, **fields):
    client.post("/feedback", json={"id": uuid(number), "run_id": uuid(run), "key": key} | fields).raise_for_status()


def turns(store, columns=TURN, settings=Settings()):  # noqa: B008
    work(store, settings)
    current = "content IN (SELECT content FROM turns FINAL)"
    return rows(store, f"SELECT DISTINCT {columns} FROM events WHERE {current} ORDER BY turn_id")


def sessions(store, columns):
    work(store)
    return rows(store, f"SELECT {columns} FROM sessions FINAL ORDER BY session_id")


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))])
def test_starts_and_ends_give_one_turn_in_any_order_and_however_often(client, store, seed):
    requests = [{name: [half]} for run in WHOLE_TURN for name, half in zip(("post", "patch"), run, strict=True)]
    chance = random.Random(seed)
    for body in chance.sample([*requests, *chance.sample(requests, 2)], len(requests) + 2):
        client.post("/runs/batch", json=body).raise_for_status()
        if chance.random() < 0.5:
            work(store, HASTY)
    assert turns(store) == AS_A_TURN


def test_ends_that_name_nothing_but_their_run_are_joined_to_their_starts(client, store):
    for post, patch in WHOLE_TURN:
        bare = {name: patch[name] for name in ("end_time", "outputs")}
        assert client.patch(f"/runs/{post['id']}", json=bare).status_code == 202
        assert client.post("/runs", json=post | {"trace_id": None}).status_code == 202
    assert turns(store) == AS_A_TURN


def test_runs_whose_trace_cannot_be_told_are_refused_and_make_no_turn_of_their_own(client, store):
    send(client, *WHOLE_TURN)
    post, patch = halves(4, 2, "llm", outputs=REPLY, trace_id=None)
    client.post("/runs", json=post | patch).raise_for_status()
    assert len(turns(store, "turn_id", HASTY)) == 1
    assert rows(store, "SELECT count() FROM traces FINAL WHERE reason LIKE '%no trace_id%'") == [(1,)]


def test_a_run_that_never_ends_waits_and_then_fails_until_its_end_comes(client, store):
    (root, end), _, (call, _) = WHOLE_TURN
    client.post("/runs/batch", json={"post": [root, call]})
    assert turns(store) == []
    assert turns(store, "question, error, latency_ms", HASTY) == [("Where?", "The run never ended.", None)]
    client.post("/runs/batch", json={"patch": [end]})
    assert turns(store, "error, latency_ms, input_tokens") == [("", 10_000, None)]


def test_an_error_loses_its_traceback_and_waiting_for_a_person_is_none(client, store):
    errors = ("KeyError('a')\n\nTraceback (most recent call last):\n  File", "GraphInterrupt(())")
    send(client, *(halves(number, error=error) for number, error in enumerate(errors, 1)))
    assert turns(store, "turn_id, error") == [(UUID(int=1).hex, "KeyError('a')"), (UUID(int=2).hex, "")]


@pytest.mark.parametrize(
    ("error", "counted"),
    [("GeneratorExit()", ""), ("CancelledError()", "CancelledError()")],
    ids=["closed", "cancelled"],
)
def test_a_stream_that_its_reader_stops_has_not_failed_but_a_cancelled_task_has(client, store, error, counted):
    send(client, halves(1, error=f"{error}\n\nNoneType: None\n"))
    assert turns(store, "error") == [(counted,)]


@pytest.mark.parametrize(
    ("given", "question"),
    [({"resume": "好的", "goto": []}, "好的"), ({"resume": {"ok": True}, "goto": []}, ""), (None, "")],
    ids=["words", "decision", "nothing"],
)
def test_an_interrupt_is_no_non_answer_and_resuming_is_no_reask(client, store, given, question):
    asked, graph = {"messages": [["user", "Please refund my order"]]}, {"thread_id": "t", "ls_integration": "langgraph"}
    waits = "GraphInterrupt((Interrupt(value='退款 ¥30，\\n确认吗？', id='b1'),))Traceback (most recent call last):\n"
    send(
        client,
        halves(1, inputs=asked, outputs=asked, metadata=graph),
        halves(2, 1, at=(1, 2), error=waits, metadata=graph),
        halves(3, at=(20, 30), inputs={"input": given}, metadata=graph),
        halves(4, 3, "llm", (21, 22), asked, REPLY, graph),
    )
    assert turns(store, "turn_id, question, answer") == [
        (UUID(int=1).hex, "Please refund my order", "退款 ¥30，\n确认吗？"),
        (UUID(int=3).hex, question, "In Lyon."),
    ]
    assert rows(store, "SELECT countIf(failed OR reasked OR non_answer) FROM turns FINAL") == [(0,)]


@pytest.mark.parametrize(
    "chunks",
    [
        ["In ", "Lyon."],
        [{"content": "In "}, {"content": "Lyon."}, {"done": True}],
        [{"type": "text", "text": "In "}, {"type": "text", "text": "Lyon."}],
        [{"type": "AIMessageChunk", "content": "In "}, {"type": "AIMessageChunk", "content": "Lyon."}],
        [{"type": "human", "content": "Where?"}, {"type": "ai", "content": "In Lyon."}],
    ],
)
def test_a_generator_s_answer_is_all_its_chunks(client, store, chunks):
    send(client, halves(1, outputs={"output": chunks}))
    assert turns(store, "answer") == [("In Lyon.",)]


@pytest.mark.parametrize(
    "output", ["<openai.Stream object at 0x7feb34518990>", ['data: {"content": "In Lyon."}\n\n', "data: [DONE]\n\n"]]
)
def test_a_root_that_passes_a_stream_on_has_the_answer_of_its_model(client, store, output):
    send(client, halves(1, outputs={"output": output}), WHOLE_TURN[2])
    assert turns(store, "answer") == [("In Lyon.",)]


def test_a_call_that_both_langchain_and_a_wrapped_client_report_counts_once(client, store):
    of_langchain = {"generations": [[{"message": {"kwargs": REPLY | {"response_metadata": {"id": "chatcmpl-1"}}}}]]}
    of_client = REPLY | {"object": "chat.completion", "id": "chatcmpl-1"}
    calls = halves(2, 1, "llm", (1, 4), outputs=of_langchain), halves(3, 1, "llm", (2, 3), outputs=of_client)
    send(client, halves(1), *calls, halves(4, 1, "llm", (2, 3), outputs=of_client | {"id": "chatcmpl-2"}))
    assert turns(store, "input_tokens") == [(2000,)]


def test_a_cost_that_is_given_in_parts_or_by_a_tool_counts(client, store):
    reply = REPLY | {"usage_metadata": USAGE | {"input_cost": 0.5, "output_cost": 0.25}}
    paid = {"usage_metadata": {"total_cost": 2}}
    send(client, halves(1), halves(2, 1, "llm", (1, 2), outputs=reply), halves(3, 1, "tool", (3, 4), metadata=paid))
    assert turns(store, "cost_usd, model") == [(2.75, "gpt-4o")]


def test_an_evaluator_that_names_no_example_is_offline(client, store):
    send(client, halves(1, run_type="llm", outputs=REPLY, session_name="evaluators", metadata={"agent": "shop"}))
    assert turns(store) == []
    assert rows(store, "SELECT fate FROM traces FINAL") == [("offline",)]


def test_the_agent_the_version_and_the_session_are_found_in_the_manual_s_order(client, store):
    send(
        client,
        halves(1, session_name="default", metadata={"thread_id": None, "conversation_id": 7}),
        halves(2, metadata={"version": "v2", "session_id": "own"}),
        halves(3, metadata={"agent": "导购", "agent_version": "1.10", "version": "v2"}),
        halves(4, session_name=None, address="lrn:agents/desk/environments/staging"),
        halves(5, reference_example_id=uuid(99)),
    )
    assert turns(store, "agent, version, session_id, attributes") == [
        ("answer", "v1", "7", {}),
        ("shop", "v2", "own", {}),
        ("导购", "1.10", "s3", {}),
        ("desk", "v1", "s4", {"environment": "staging"}),
    ]


def test_cached_and_reasoning_tokens_and_a_given_cost_are_read(client, store):
    details = {"input_token_details": {"priority_cache_read": 600, "priority": 400, "cache_creation": 100}}
    usage = USAGE | details | {"output_token_details": {"reasoning": 60}, "total_cost": 0.5}
    send(client, halves(1, run_type="llm", outputs=REPLY | {"usage_metadata": usage}))
    columns = "input_tokens, cached_input_tokens, cache_write_tokens, output_tokens, reasoning_tokens, cost_usd"
    assert turns(store, columns) == [(1000, 600, 100, 100, 60, 0.5)]


def test_an_update_sets_only_what_it_names_even_if_it_overtakes_its_feedback(client, store):
    send(client, *map(halves, range(1, 6)))
    updates = [{"score": 1}, {"value": "👎"}, {"comment": "慢"}, {"score": None}, {"correction": {"text": "43"}}]
    for number, update in enumerate(updates, 1):
        client.patch(f"/feedback/{uuid(number)}", json=update).raise_for_status()
        give(client, number, "user_feedback", number, score=int(number == 2), created_at=iso(20))
    expected = [(1, 0, 0), (0, 1, 0), (0, 1, 0), (0, 0, 0), (0, 1, 1)]
    assert sessions(store, "thumbs_up, thumbs_down, correction") == expected
    assert rows(store, "SELECT DISTINCT text FROM events WHERE text != '' ORDER BY text") == [("43",), ("慢",)]


@pytest.mark.slow
def test_an_update_replaces_a_signal_that_has_been_settled(client, store):
    send(client, halves(1), halves(2))
    for number in (1, 2):
        give(client, number, "handoff", number, score=number == 1)
    assert sessions(store, "handoff") == [(1,), (0,)]
    for number in (1, 2):
        client.patch(f"/feedback/{uuid(number)}", json={"score": number == 2})
    assert sessions(store, "handoff") == [(0,), (1,)]


@pytest.mark.slow
def test_feedback_whose_text_has_expired_can_still_be_updated(client, store):
    send(client, halves(1))
    give(client, 1, "vote", score=0, comment="慢", created_at=iso(20))
    give(client, 2, "handoff", score=1, comment="转人工", created_at=iso(20))
    work(store)
    expire_text(store, Settings(), utc_now(), utc_now())
    client.patch(f"/feedback/{uuid(1)}", json={"score": 1, "correction": "43"})
    assert sessions(store, "thumbs_up, thumbs_down, correction") == [(1, 0, 1)]
    assert rows(store, "SELECT reactions FROM turns FINAL") == [(3,)]


def test_a_deletion_that_overtakes_the_javascript_sdk_s_queue_withdraws_its_feedback(client, store):
    send(client, halves(1))
    made = UUID(int=int(utc_now().timestamp() * 1000) << 80 | 7 << 76 | 2 << 62)
    assert client.delete(f"/feedback/{made}").status_code == 200
    give(client, made.int, "vote", score=0)
    assert sessions(store, "thumbs_down") == [(0,)]


def test_one_star_is_no_thumbs_up_once_its_scale_is_declared_or_shown(client, store):
    send(client, *map(halves, range(1, 4)))
    give(client, 1, "vote", 1, score=1, feedback_config={"type": "continuous", "min": 1, "max": 5})
    give(client, 2, "vote", 2, score=1)
    give(client, 3, "vote", 3, score=0)
    assert sessions(store, "thumbs_up, mapValues(scores)") == [(0, [1]), (1, []), (0, [])]
    client.patch(f"/feedback/{uuid(3)}", json={"score": 4})
    assert sessions(store, "thumbs_up OR thumbs_down, mapValues(scores)") == [(0, [1]), (0, [1]), (0, [4])]


@pytest.mark.slow
def test_texts_are_redacted_and_an_erasure_takes_runs_feedback_and_updates(client, store):
    post, patch = halves(1, inputs={"question": "hers 13812345678"}, metadata={"user_id": "ann"})
    client.post("/runs", json=post)
    client.patch(f"/runs/{uuid(1)}", json={"end_time": patch["end_time"], "outputs": {"output": "hers 13812345678"}})
    give(client, 9, "vote", score=0, comment="hers", created_at=iso(20))
    client.patch(f"/feedback/{uuid(9)}", json={"comment": "hers 13812345678"})
    work(store)
    assert tables_with(store, ["13812345678"]) == set()
    assert tables_with(store, ["hers"]) >= {"spans", "events"}
    RetentionService(store, Settings()).erase("user", "ann", "shop", "dpo")
    client.patch(f"/feedback/{uuid(9)}", json={"comment": "hers again"})
    assert tables_with(store, ["hers"]) == set()


@pytest.mark.parametrize(("encoding", "pack"), [("gzip", gzip.compress), ("zstd", cramjam.zstd.compress)])
def test_a_bad_part_is_refused_alone_and_the_sdk_is_told(client, store, encoding, pack):
    post, patch = halves(1)
    body = multipart(
        (f"post.{uuid(1)}", post),
        (f"post.{uuid(1)}.inputs", {"question": "Where?"}),
        (f"attachment.{uuid(1)}.photo", b"\xff\r\n--cu"),
        (f"post.{uuid(2)}", b"{"),
        (f"post.{uuid(3)}", halves(3)[0] | {"start_time": "noon"}),
        (f"patch.{uuid(1)}", patch),
        (f"feedback.{uuid(4)}", {"trace_id": uuid(1), "key": "vote", "value": "sleepy"}),
        (f"feedback.{uuid(5)}", {"trace_id": uuid(1), "key": "vote", "score": 0}),
    )
    reply = client.post(
        "/runs/multipart", content=bytes(pack(body)), headers=MULTIPART | {"Content-Encoding": encoding}
    )
    assert reply.status_code == 422
    assert all(words in reply.text for words in ("3 of 6 were refused", "start_time", "sleepy"))
    assert (turns(store, "question"), sessions(store, "thumbs_down")) == ([("Where?",)], [(1,)])


def test_a_body_that_is_damaged_or_past_a_limit_stores_nothing(client, store):
    body, zstd = multipart((f"post.{uuid(1)}", halves(1)[0])), MULTIPART | {"Content-Encoding": "zstd"}
    bomb = bytes(cramjam.zstd.compress(bytes(2**20))) * (Settings().buffer_bytes // 2**20 + 1)
    for content, headers, status in (
        (body[:-9], MULTIPART, 422),
        (b"noise", MULTIPART, 422),
        (body, {}, 422),
        (bytes(cramjam.zstd.compress(body))[:-9], zstd, 422),
        (bomb, zstd, 413),
    ):
        assert client.post("/runs/multipart", content=content, headers=headers).status_code == status, content[:20]
    for content in (b"", b"[]", b'{"post": 1}', b'{"runs": []}'):
        assert client.post("/runs/batch", content=content).status_code == 422
    assert rows(store, "SELECT count() FROM spans") == [(0,)]


@pytest.mark.slow
def test_no_value_of_any_field_fails_a_request_or_stops_the_assembling(client, store):
    post, patch = WHOLE_TURN[2]
    given = {"id": uuid(9), "run_id": uuid(1), "key": "vote", "score": 1}
    more = ("trace_id", "value", "comment", "correction", "created_at", "feedback_config", "feedback_thread_id")
    for value in ODD_VALUES:
        runs = [run | {key: value} for run in (post, patch) for key in (*post, *patch, "dotted_order", "address")]
        runs += [patch | {"outputs": {key: value}} for key in ("generations", "usage_metadata", "usage", "model")]
        runs += [patch | {"outputs": {"usage": dict.fromkeys(("input_tokens", "input_token_details"), value)}}]
        runs += [post | {"extra": {"metadata": dict.fromkeys(("thread_id", "ls_provider", "ls_model_name"), value)}}]
        feedback = [(f"feedback.{n}", given | {key: value}) for n, key in enumerate((*given, *more))]
        replies = [
            client.post("/runs/batch", content=json.dumps({"post": [*runs, value], "patch": runs})),
            client.post("/runs/multipart", content=multipart(*feedback), headers=MULTIPART),
            *(
                client.patch(f"/feedback/{uuid(9)}", content=json.dumps({key: value}))
                for key in ("score", "value", "comment", "correction")
            ),
        ]
        assert {reply.status_code for reply in replies} <= {200, 202, 422}, value
    send(client, halves(50, inputs={"question": "Sound?"}))
    assert ("Sound?",) in turns(store, "question", HASTY)
