"""Other programs' files: their dates, units, chat logs and traces."""

import csv
import io
import json
import re
import shlex

import pytest

from canaryloop.errors import InputError
from canaryloop.ingest.files.load import send_files
from canaryloop.ingest.files.mapping import FieldMap
from tests.ingest.samples import NOW, TIME, json_lines, read, turn, write

CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Hello"},
    {"role": "assistant", "content": "Hi."},
    {"role": "user", "content": [{"type": "text", "text": "包邮吗？"}]},
    {"role": "assistant", "content": "包邮。"},
]
TRACE = {
    "id": "t1",
    "timestamp": "2026-09-14T08:00:00.000Z",
    "name": "shop",
    "userId": "u1",
    "sessionId": None,
    "release": "1.10",
    "version": None,
    "environment": "staging",
    "tags": [],
    "bookmarked": False,
    "input": json.dumps({"args": [], "kwargs": {"question": 'Is 5" enough, 够吗?'}}),
    "output": json.dumps("Yes, it is."),
    "metadata": {"scenario": "sizes", "tenant": "east"},
    "latency": 3.045,
    "totalCost": "0.0125",
    "inputTokens": 120,
    "outputTokens": 8,
    "level": "ERROR",
}
TRACE_TURN = {
    **turn(agent="shop", session_id="t1", turn_id="t1", user_id="u1", scenario="sizes", error="true"),
    **{"question": 'Is 5" enough, 够吗?', "answer": "Yes, it is.", "attributes": {"environment": "staging"}},
    **{"latency_ms": 3045, "cost_usd": 0.0125, "input_tokens": 120, "output_tokens": 8},
}


def as_csv(records, cell=lambda value: value if isinstance(value, str) else json.dumps(value), delimiter=","):
    rows = [[cell("" if value is None else value) for value in record.values()] for record in records]
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows([records[0], *rows])
    return text.getvalue()


@pytest.fixture(params=["a.csv", "a.jsonl"])
def save(request, tmp_path):
    return lambda *records: write(tmp_path, request.param, (as_csv if "csv" in request.param else json_lines)(records))


def days(events):
    return [event["time"][:10] for event in events]


@pytest.mark.parametrize(
    ("first", "last", "day"),
    [
        ("9/3/2026 8:00", "8/14/2026", "2026-09-03"),
        ("9.3.2026", "14.8.2026", "2026-03-09"),
        ("9/3/26", "8/14/26", "2026-09-03"),
    ],
)
def test_the_last_date_of_a_long_column_shows_the_order_of_all(save, first, last, day):
    events, messages = read(save(*[turn(time=first)] * 1100, turn(time=last)))
    assert (days(events), messages) == ([day] * 1100 + ["2026-08-14"], [])


def test_dates_that_first_appear_late_in_a_column_show_their_order_too(save):
    late = turn(time="9/3/2026 8:00"), *[turn()] * 1100, turn(time="8/14/2026")
    events, messages = read(save(*[turn()] * 1100, *late))
    assert (len(events), days(events)[1100], messages) == (2202, "2026-09-03", [])


def test_each_file_has_its_own_order_of_day_and_month(tmp_path):
    files = [
        write(tmp_path, name, as_csv([turn(time="2/1/2026"), turn(time=shown)]))
        for name, shown in (("us.csv", "1/20/2026"), ("eu.csv", "20/1/2026"))
    ]
    assert days(read(*files)[0]) == ["2026-02-01", "2026-01-20", "2026-01-02", "2026-01-20"]


@pytest.mark.parametrize("others", [[], ["8/14/2026", "14/8/2026"]])
def test_a_column_that_shows_no_order_or_both_is_not_guessed(save, others):
    events, (message,) = read(save(*(turn(time=time) for time in ["9/3/2026", *others])))
    assert days(events) == ["2026-08-14"] * len(others)
    assert re.search("does not tell the day from the month.*Write the year first.*--date-order", message)


def test_a_short_year_may_come_first_so_only_the_option_reads_it(save):
    path, sent = save(turn(time="14/09/26")), []
    assert read(path)[0] == []
    send_files(
        lambda body: sent.append(body) or {"accepted": 1, "rejected": []}, [path], FieldMap(date_order="day-first"), NOW
    )
    assert days(map(json.loads, sent)) == ["2026-09-14"]


@pytest.mark.parametrize("maps", [[], ["question=messages"], ["question=messages", "answer=messages"]])
def test_a_chat_logs_messages_give_the_question_and_the_answer(save, maps):
    asked = turn(question="包邮吗？", answer="包邮。")
    assert read(save(turn(messages=CHAT)), maps=maps) == ([asked], [])
    assert read(save(turn(type=None, messages=CHAT)), maps=maps, sets=["type=turn"]) == ([asked], [])


@pytest.mark.parametrize("maps", [[], ["question=messages"]])
@pytest.mark.parametrize(
    "messages",
    [
        repr(CHAT),
        {"messages": [{"role": "user", "text": "包邮吗？"}, {"role": "agent", "text": "包邮。"}]},
        [{"role": "user", "text": "包邮吗？"}, {"role": "assistant", "text": "包邮。"}],
        [{"role": "customer", "content": "包邮吗？"}, {"role": "bot", "content": "包邮。"}],
        [{"from": "user", "value": "包邮吗？"}, {"from": "assistant", "value": "包邮。"}],
        [{"from": "human", "value": "包邮吗？"}, {"from": "gpt", "value": "包邮。"}],
    ],
)
def test_messages_are_read_as_data_frames_and_teams_write_them(save, messages, maps):
    assert read(save(turn(messages=messages)), maps=maps) == ([turn(question="包邮吗？", answer="包邮。")], [])


def test_messages_that_are_cut_off_are_not_taken_for_the_question(save):
    (event,), (note,) = read(save(turn(log=json.dumps(CHAT)[:-9])), maps=["question=log"])
    assert event.get("question") is None
    assert "cut off" in note


def test_messages_that_first_appear_late_in_a_file_are_read(save):
    events, messages = read(save(*[turn(question="Hi", messages=None)] * 1100, turn(question=None, messages=CHAT)))
    assert (events[-1], messages) == (turn(question="包邮吗？", answer="包邮。"), [])


def test_a_databases_null_question_leaves_room_for_the_messages(tmp_path):
    path = write(tmp_path, "a.csv", as_csv([turn(question="NULL", messages=CHAT)]))
    assert read(path) == ([turn(question="包邮吗？", answer="包邮。")], [])


def test_a_truth_value_of_one_letter_tells_whether_a_turn_failed(save):
    events, _ = read(save(*(turn(error=cell) for cell in ("f", "N", "NaN", "t", "Y"))))
    assert [event["error"] for event in events] == ["", "", "", "true", "true"]


@pytest.mark.parametrize(
    ("column", "field"),
    [
        *[("reply", "answer"), ("created", "time"), ("Prompt", "question"), ("问题", "question"), ("anwser", "answer")],
        *[("latency_millis", "latency_ms"), ("Duration (ms)", "latency_ms"), ("Total Cost (USD)", "cost_usd")],
        *[("status", None), ("total_tokens", None), ("trace_id", None), ("ttft_ms", None), ("cost_cny", None)],
    ],
)
def test_a_hint_names_the_field_that_was_meant_or_none(save, column, field):
    hint = f' The nearest is "{field}".' if field else ""
    assert read(save(turn(**{column: 2})))[1] == [f'Field "{column}" is unknown and was ignored.{hint}']


def test_a_unit_that_is_spelled_out_anywhere_in_a_name_must_be_given(save):
    with pytest.raises(InputError, match="latency_ms=seconds_taken:seconds"):
        read(save(turn(seconds_taken=2)), maps=["latency_ms=seconds_taken"])


def test_an_earlier_reply_is_never_taken_for_the_answer(save):
    events, _ = read(save(turn(question=None, messages=CHAT[:4]), turn(question="Next?", messages=CHAT)))
    assert [(each["question"], each.get("answer")) for each in events] == [("包邮吗？", None), ("Next?", None)]


def test_a_request_and_its_response_are_read_and_other_json_is_kept_whole(save):
    response = {"choices": [{"message": CHAT[-1]}]}
    records = turn(sent={"messages": CHAT[:4]}, got=response), turn(sent="[1] Why?", got={"result": 4, "role": "vip"})
    events, _ = read(save(*records), maps=["question=sent", "answer=got"])
    assert [each["question"] for each in events] == ["包邮吗？", "[1] Why?"]
    assert (events[0]["answer"], json.loads(events[1]["answer"])) == ("包邮。", {"result": 4, "role": "vip"})


def test_a_path_takes_list_positions_from_either_end(save):
    path = save(turn(log=CHAT))
    maps = ["question=log.1.content", "answer=log[-1].content"]
    assert read(path, maps=maps) == ([turn(question="Hello", answer="包邮。")], [])
    with pytest.raises(InputError, match=r"log\.5\.content"):
        read(path, maps=["question=log.5.content"])


@pytest.mark.parametrize(
    ("field", "unit", "value", "meant"),
    [
        ("latency_ms", "s", 3.045, 3045),
        ("latency_ms", "s", "250 ms", 250),
        ("latency_ms", "µs", 1500, 1.5),
        ("cost_usd", "cents", 7, 0.07),
        ("cost_usd", "cents", "$0.07", 0.07),
        ("reasoning_tokens", "k", 1.2, 1200),
    ],
)
def test_a_mapped_column_may_have_a_unit(save, field, unit, value, meant):
    assert read(save(turn(own=value)), maps=[f"{field}=own:{unit}"]) == ([turn(**{field: meant})], [])


@pytest.mark.parametrize("column", ["cost_cny", "Cost (EUR)", "费用(元)", "cost ¥"])
def test_a_cost_in_another_currency_is_not_taken_for_dollars(save, column):
    path = save(turn(**{column: 2}))
    with pytest.raises(InputError, match="another currency"):
        read(path, maps=[f"cost_usd={column}"])
    assert read(path, maps=[f"cost_usd={column}:usd"]) == ([turn(cost_usd=2)], [])


@pytest.mark.parametrize(("clock", "meant"), [("08.30", "08:30:00"), ("8.30.15", "08:30:15")])
def test_a_clock_may_be_written_with_full_stops(save, clock, meant):
    assert read(save(turn(time=f"2026-09-14 {clock}"))) == read(save(turn(time=f"2026-09-14T{meant}Z")))


def test_seconds_follow_the_tables_decimal_mark_and_its_blanks(tmp_path):
    path = write(tmp_path, "a.csv", as_csv([turn(took=cell) for cell in ("3,045", "0,5", "n/a")], delimiter=";"))
    assert read(path, maps=["latency_ms=took:s"]) == ([turn(latency_ms=3045), turn(latency_ms=500), turn()], [])


@pytest.mark.parametrize(
    ("column", "field", "meant"),
    [
        ("latency", "latency_ms", 2000),
        ("latency_s", "latency_ms", 2000),
        ("Latency (us)", "latency_ms", 0.002),
        ("latencySeconds", "latency_ms", 2000),
        ("耗时(秒)", "latency_ms", 2000),
        ("cost_cents", "cost_usd", 0.02),
        ("input_tokens_k", "input_tokens", 2000),
    ],
)
def test_the_option_that_a_hint_prints_gives_the_right_unit(save, column, field, meant):
    path = save(turn(**{column: 2}))
    _, (note,) = read(path)
    with pytest.raises(InputError) as stopped:
        read(path, maps=[f"{column if column == 'latency' else field}={column}"])
    for hint in (note, str(stopped.value)):
        option = shlex.split(re.search(r"--map ('.*?'|\w+=\w+:\w+)", hint)[1])
        assert read(path, maps=option) == ([turn(**{field: meant})], [])


def test_a_file_gives_the_provider_and_every_count_of_tokens(save):
    fields = {"provider": "anthropic", "input_tokens": 2000, "cache_write_tokens": 1500, "output_tokens": 90}
    sent = turn(**fields | {"cache_write_tokens": "1,500", "Reasoning Tokens": "40.0"})
    assert read(save(sent)) == ([turn(**fields, reasoning_tokens=40)], [])


def test_agents_and_versions_that_differ_only_in_case_or_width_are_named(save):
    _, messages = read(save(turn(), turn(agent="BI"), turn(version="１.１０"), turn(agent="shop", version="v1")))
    assert [message.partition(" differ only")[0] for message in messages] == [
        'The agents "BI" and "bi"',
        'The versions "1.10" and "１.１０" of "bi"',
    ]


def test_an_id_that_a_data_frame_made_a_float_is_pointed_out(save):
    assert "ids such as 7.0" in read(save(turn(turn_id=1.0)))[1][0]


@pytest.mark.parametrize(
    "content",
    [
        json_lines([TRACE]),
        json.dumps([TRACE], indent=2),
        json_lines([TRACE | {"input": json.dumps(TRACE["input"])}]),
        as_csv([TRACE | {"timestamp": json.dumps(TRACE["timestamp"])}]),
        as_csv([TRACE], json.dumps),
    ],
    ids=["lines", "array", "quoted twice", "table", "table of JSON"],
)
def test_langfuses_export_of_traces_gives_turns(tmp_path, content):
    path = write(tmp_path, "export", content)
    assert read(path) == (
        [TRACE_TURN],
        [f"{path}: It was read as Langfuse's export of traces, whose latency is in seconds."],
    )


def test_options_come_before_langfuses_export_and_keep_its_seconds(save):
    maps = ["latency_ms=latency", "question=input", "attributes.tenant=metadata.tenant"]
    events, _ = read(save(TRACE), maps=maps, sets=["type=turn", "agent=bi"])
    assert events == [TRACE_TURN | {"agent": "bi", "attributes": {"environment": "staging", "tenant": "east"}}]


def test_columns_that_a_team_added_to_langfuses_export_are_read(save):
    events, _ = read(save(TRACE | {"Agent": "bi", "tools": ["search"], "scenario": None}))
    assert events == [TRACE_TURN | {"agent": "bi", "tools": [{"name": "search"}]}]


def test_what_langfuse_did_not_measure_is_unknown_and_what_is_left_out_is_named(save):
    bare = TRACE | {"totalCost": 0, "inputTokens": 0, "outputTokens": 0, "latency": -1, "user-feedback": [1]}
    (event,), messages = read(save(bare, bare | {"environment": "sdk-experiment"}))
    assert event.keys().isdisjoint(["cost_usd", "input_tokens", "output_tokens", "latency_ms"])
    assert "from an experiment" in messages[0]
    assert any(message.startswith('The score "user-feedback" was not read') for message in messages)


def test_a_teams_own_log_with_like_names_keeps_its_milliseconds(save):
    log = {"id": "1", "timestamp": TIME, "sessionId": "007", "version": "1.10", "input": "Why?", "latency": 840}
    maps = ["turn_id=id", "time=timestamp", "question=input", "latency_ms=latency"]
    assert read(save(log), maps=maps, sets=["type=turn", "agent=bi"]) == ([turn(question="Why?", latency_ms=840)], [])


@pytest.mark.parametrize(
    ("content", "tool"),
    [
        (json.dumps({"data": [{"traceID": "a", "spans": [], "processes": {}}], "total": 0}, indent=1), "Jaeger"),
        (json.dumps([[{"traceId": "a", "id": "b", "localEndpoint": {}}]]), "Zipkin"),
        (json_lines([{"id": "a", "name": "chain", "run_type": "chain", "inputs": {}, "session_id": "p"}]), "LangSmith"),
        ("name,span_kind,context.span_id,attributes.input.value\nchat,LLM,a,Why?", "Phoenix"),
        (json_lines([{"traceId": "a", "type": "SPAN", "startTime": TIME, "parentObservationId": None}]), "Langfuse"),
    ],
    ids=range(5),
)
def test_another_tools_export_is_named_in_its_refusal(tmp_path, content, tool):
    with pytest.raises(InputError, match=f"export: This is {tool}'s export of"):
        read(write(tmp_path, "export", content))


def test_traces_that_were_joined_with_no_newline_are_each_read(tmp_path):
    traces = [{"batches": [{"resource": {}, "scopeSpans": [{"spans": [{"name": name}]}]}]} for name in ("a}{", "b")]
    path, taken = write(tmp_path, "traces.json", "".join(map(json.dumps, traces))), []
    summary = send_files(None, [path], FieldMap(), NOW, take_export=lambda _, body: taken.append(body) or (0, ""))
    assert (list(map(json.loads, taken)), summary.messages()) == (traces, [])
