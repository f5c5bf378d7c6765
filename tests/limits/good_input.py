"""Input of every kind that uses as many fields as it can, for fuzzing to start from. `n` keeps copies apart."""

import json

from tests.regression.made_runs import made_run
from tests.review.cases.samples import case_full_of
from tests.service.traffic import outcome, turn
from tests.traces import spans

SQL = "SELECT sum(amount) FROM sales WHERE area = '华东'"


def events(n):
    said = {"question": "上个月华东的销售额是多少？ a@example.com", "answer": "42", "sql": SQL, "evidence": ["e"]}
    labels = {"user_id": f"u{n}", "model": "gpt-4o", "scenario": "s", "user_role": "r", "attributes": {"a": "b"}}
    used = {"input_tokens": 10, "cached_input_tokens": 1, "output_tokens": 2, "error": "e", "revision": 1}
    tools = [{"name": "t", "args": {"a": [1]}, "result": "r", "error": "e"}]
    reaction = {key: turn(n)[key] for key in ("agent", "session_id", "turn_id", "time")}
    return [
        turn(n, **said, **labels, **used, tools=tools, trace_url="https://example.com/t"),
        turn(n, turn_id="2", time="2023-11-14T23:30:00Z", question="华东上个月的销售额呢？"),
        reaction | {"type": "feedback", "kind": "correction", "text": "43"},
        reaction | {"type": "signal", "kind": "manual_query", "sql": SQL},
        reaction | {"type": "score", "name": "tone", "value": 0.5, "score_id": f"c{n}"},
        outcome(n),
    ]


def trace(n):
    call = {"type": "tool_call", "id": "c", "name": "search", "arguments": {"q": SQL}}
    reply = [{"role": "assistant", "parts": [call]}]
    inference = {
        "openinference__span__kind": "LLM",
        "llm__input_messages__0__message__role": "user",
        "llm__input_messages__0__message__content": "Why?",
        "llm__output_messages__0__message__tool_calls__0__tool_call__function__name": "search",
        "llm__token_count__prompt": 5,
        "llm__cost__total": 0.5,
        "retrieval__documents__0__document__content": "d",
        "metadata": '{"a": 1}',
    }
    observation = {
        "langfuse__observation__type": "generation",
        "langfuse__observation__input": '{"args": ["Why?"], "kwargs": {}}',
        "langfuse__observation__output": '{"role": "assistant", "content": "So."}',
        "langfuse__observation__usage_details": '{"input": 5, "output": 2}',
        "langfuse__observation__cost_details": '{"total": 0.5}',
        "langfuse__trace__metadata__area": '"east"',
    }
    judged = spans.evaluation("tone", 0.5)
    event = {"name": judged["eventName"], "timeUnixNano": judged["timeUnixNano"], "attributes": judged["attributes"]}
    return [
        *spans.whole_turn(n),
        spans.chat(n, 4, gen_ai__output__messages=reply, error="e") | {"events": [event]},
        spans.span(n, 5, 1, **inference),
        spans.span(n, 6, 1, **observation),
    ]


def logs(n):
    return [spans.evaluation("tone", 0.5, "good", trace=n), spans.evaluation("tone", 1, response=f"r{n}")]


def scores(n):
    usual = {"id": f"c{n}", "name": "user_feedback", "value": 0, "comment": "c", "timestamp": "2025-06-15T15:07:00Z"}
    return [
        usual | {"traceId": spans.trace_id(n), "observationId": f"{1:016x}", "dataType": "NUMERIC"},
        usual | {"id": f"d{n}", "sessionId": f"s{n}", "name": "outcome", "value": "resolved"},
    ]


def score_events(n):
    return {"batch": [{"id": "e", "type": "score-create", "body": each} for each in scores(n)]}


_EXPECTED = [
    {"type": "keywords", "include": ["a"], "exclude": ["b"]},
    {"type": "regex", "pattern": "a+"},
    {"type": "result_match", "reference_sql": SQL, "tolerance": 0.1, "database": "d"},
    {"type": "rubric", "answer": "a", "criteria": ["c"], "evidence": ["e"]},
]


def case(n):
    more = {"expected_tools": ["t"], "expected_tool_args": {"t": {"a": 1}}, "max_steps": 3, "must_pass": True}
    return case_full_of("销售额", f"c{n}", expected=_EXPECTED[n % 4], **more).model_dump(
        mode="json", exclude_unset=True
    )


def run(n):
    reply = {"sql": SQL, "tools": [{"name": "t", "args": {"a": 1}}], "cost_usd": 0.5}
    cases = {"a": {"trials": "PF", "reply": reply, "check": {"score": 1}}, "b": "PJ"}
    return json.loads(made_run(f"run{n}", cases, judge={"model": "m", "rubric": "r"}).model_dump_json())
