"""The lines that the doctor prints for unread attributes mend what they are printed for, once pasted."""

import json
import os
import subprocess
import tomllib
from datetime import timedelta
from itertools import count

import msgspec
import pytest

from canaryloop.analysis.doctor.examine import examine
from canaryloop.analysis.sessions.settling.settle import settle
from canaryloop.clock import utc_now
from canaryloop.ingest.one_agent import own_spans
from canaryloop.ingest.redaction import VERBATIM, passing_redactor
from canaryloop.ingest.traces.conventions import Names
from canaryloop.ingest.traces.lookalikes import lookalikes
from canaryloop.ingest.traces.reader import SpanReader
from canaryloop.ingest.traces.unread import SPANS_A_SECOND, SPANS_AT_ONCE, UnreadFinder
from canaryloop.ingest.traces.wire import read_json
from canaryloop.settings import Settings
from canaryloop.store.events import insert_rows
from canaryloop.streams.assembly.assembler import assemble
from canaryloop.streams.intake.counters import IntakeCounters
from canaryloop.streams.intake.unread_attributes import MOST_NAMES, MOST_NAMES_A_SENDER
from tests.doctor.sent import export, span
from tests.support import rows

KIND = "gen_ai.operation.name"
ODD = 'o\'brien "$(id)" `id` \\ 销售😀\x1b\n'
HTTP = {"http.request.method": "GET", "url.query": "q=1", "user_agent.original": "curl", "thread.id": 7}
DATABASE = {"db.system": "mysql", "db.query.text": "SELECT 1", "db.user": "root", "app.session_id": 41}
_numbers = count(1)


def trace(root, *children):
    """Return the spans of a new trace, each with only the given attributes."""
    top = next(_numbers)
    below = {"traceId": f"{top:032x}", "parentSpanId": f"{top:016x}"}
    return [span(top, {KIND: None} | root), *(span(next(_numbers), {KIND: None} | each, **below) for each in children)]


def conversation(prefix="app", *, kinds=True):
    agent = {"conversation_id": "c1", "customerId": "u1", "question": "库存？", "answer": "十件"}
    model = {"llm_model": "gpt-4.1", "tokens.input": 1000, "tokens.cached": 400, "tokens.output": 100}
    tool = {"tool.name": "stock", "tool.args": '{"sku":7}', "tool.session_id": "other", "order.user_id": "other"}
    named = [{f"{prefix}.{name}": value for name, value in each.items()} for each in (agent, model, tool)]
    known = [{KIND: "invoke_agent"}, {KIND: "chat"}, {KIND: "execute_tool"}] if kinds else [{}] * 3
    return trace(*(a | b for a, b in zip(named, known, strict=True)), HTTP, DATABASE)


def send(store, spans, settings=None, **service):
    settings = settings or Settings()
    body = msgspec.json.encode(export(*spans, **{"name": "shop", "version": "v1"} | service))
    read = SpanReader(settings, passing_redactor(settings)).read("traces", body, utc_now(), is_json=True)
    insert_rows(store, read.rows)
    tally = IntakeCounters(store)
    tally.count_export("opentelemetry", read)
    tally.flush()
    assemble(store, settings, wait=False)
    settle(store, settings)
    return ask(store, settings)


def ask(store, settings, **asked):
    findings = examine(store, settings, utc_now(), **asked).findings
    return {each.subject if each.code != "dropped_spans" else each.code: each for each in findings}


def pasted(findings):
    """Return the settings that all the findings' tables give together."""
    tables = {}
    for each in findings.values():
        if "[otlp_" in each.fix.snippet:
            for name, table in tomllib.loads(each.fix.snippet).items():
                tables[name] = tables.get(name, {}) | table
    return Settings(**tables)


def exported(finding):
    """Return the settings that a real shell has after the finding's commands."""
    script = "\n".join([*finding.fix.commands, "env -0"])
    output = subprocess.run(["sh", "-c", script], capture_output=True, check=True, env={"PATH": os.defpath}).stdout
    pairs = (each.partition("=") for each in output.decode().split("\0") if each.startswith("CANARYLOOP_"))
    return Settings(**{name.removeprefix("CANARYLOOP_").lower(): json.loads(value) for name, _, value in pairs})


def last_turn(store):
    columns = "session_id, user_id, question, answer, tools.args"
    (cost,) = rows(store, "SELECT cost_usd FROM turns FINAL ORDER BY time DESC LIMIT 1")[0]
    return *rows(store, f"SELECT {columns} FROM events ORDER BY time DESC LIMIT 1")[0], cost


WHOLE = ("c1", "u1", "库存？", "十件", ['{"sku":7}'], pytest.approx(0.0022))
LACKED = ("no_session", "user", "question", "answer", "arguments", "cost")


@pytest.mark.parametrize("prefix", ["app", ODD])
def test_pasted_names_mend_the_spans_that_come_afterwards(store, prefix):
    found = send(store, conversation(prefix))
    assert [subject for subject in LACKED if "come afterwards" in found[subject].fix.text] == list(LACKED)
    settings = pasted(found)
    assert exported(found["user"]) == settings
    unmended = ask(store, settings)
    assert (unmended["user"].level, unmended["user"].fix.commands) == ("warning", [])
    mended = send(store, conversation(prefix), settings)
    assert last_turn(store) == WHOLE
    assert {mended[subject].level for subject in LACKED if subject in mended} == {"note"}


@pytest.mark.parametrize("prefix", ["app", ODD])
def test_pasted_kinds_make_turns_of_dropped_spans(store, prefix):
    found = send(store, conversation(prefix, kinds=False))
    assert [(each.code, each.level) for each in found.values()] == [("dropped_spans", "problem")]
    settings = pasted(found)
    assert exported(found["dropped_spans"]) == settings
    assert ask(store, settings)["dropped_spans"].level == "problem"
    mended = send(store, conversation(prefix, kinds=False), settings)
    assert (last_turn(store), mended["dropped_spans"].level) == (WHOLE, "note")


@pytest.mark.parametrize(
    ("name", "field"),
    [
        ("ctx.sessionID", "session_id"),
        ("x-thread-id", "session_id"),
        ("业务.会话ID", "session_id"),
        ("用户id", "user_id"),
        ("wechat.openid", "user_id"),
        ("myapp.version", "version"),
        ("llm.usage.promptTokens", "input_tokens"),
        ("llm.total_cost_usd", "cost_usd"),
        ("fn.kwargs", "tool_args"),
        ("tool.parameters", None),
        ("app.system_prompt", None),
        ("app.messages.0.user_id", None),
        ("thread.id", None),
    ],
)
def test_a_name_is_known_in_any_spelling(name, field):
    assert next((each.field for each in lookalikes(name)), None) == field


def test_a_version_is_found_on_the_resource_and_the_names_in_force_stay(store):
    def sent():
        return trace({KIND: "invoke_agent", "langchain.version": "1.2", "app.sdk_version": "3"})

    before = Settings(otlp_names={"version": ["old.version"], "sql": ["db.query.text"]})
    finding = send(store, sent(), before, version=None, **{"build.version": "v7"})["no_version"]
    assert finding.fix.snippet == '[otlp_names]\nversion = ["old.version", "service.build.version"]'
    assert exported(finding).otlp_names["sql"] == ("db.query.text",)
    send(store, sent(), exported(finding), version=None, **{"build.version": "v7"})
    assert rows(store, "SELECT version FROM turns FINAL") == [("v7",)]


@pytest.mark.parametrize(
    "attributes",
    [
        HTTP | {"http.response.body": "{}", "http.request.header.x-session-id": "s", "http.version": "1.1"},
        DATABASE | {"app.query": "SELECT 1", "app.response": "1"},
        {"search.query": "shoes", "search.response": "3 hits", "device.model.name": "Pixel", "car.model": "T"},
        {"faq.question": "Returns?", "faq.answer": "30 days"},
        {"mcp.session.id": "m", "tool.session_id": "t", "order.customer_id": "c", "redis.version": "7"},
        {"app.time_cost": 1.5, "app.max_output_tokens": 9, "app.user.name": "Li", "payment.session_id": "p"},
    ],
)
def test_ordinary_spans_and_the_ids_of_other_things_give_no_line(store, attributes):
    found = send(store, trace({KIND: "invoke_agent"}, attributes) + trace(attributes))
    assert "dropped_spans" not in found
    assert [each.fix.snippet for each in found.values() if each.fix.commands] == []


def test_no_kind_is_suggested_for_an_attribute_that_spans_of_another_kind_have(store):
    asked = {"app.question": "Hi"}
    finding = send(store, trace(asked, asked | {KIND: "chat"}))["dropped_spans"]
    assert (finding.level, finding.agent, finding.fix.commands) == ("warning", "shop", [])


def test_a_question_that_is_copied_to_database_spans_does_not_make_them_an_agents(store):
    asked = {"app.question": "Hi"}
    assert "dropped_spans" not in send(store, trace(asked | {KIND: "invoke_agent"}, asked | DATABASE))
    assert send(store, trace(asked))["dropped_spans"].fix.commands == []


def test_another_agents_attributes_are_neither_suggested_nor_shown(store):
    send(store, conversation() + conversation(kinds=False), name="bank")
    send(store, trace({KIND: "invoke_agent", "own.user_id": "u"}))
    found = ask(store, Settings(), agent="shop", alone=True)
    assert ("own.user_id" in str(found), "app." in str(found)) == (True, False)
    read = SpanReader(Settings()).read("traces", msgspec.json.encode(export(*conversation())), utc_now(), is_json=True)
    assert {each.sender for each in own_spans(read, "shop").unread} == {"shop"}


def test_no_value_is_kept_nor_a_name_that_is_long_or_holds_one(store):
    names = {"li@example.com.user_id": "u", "x" * 200 + ".session_id": "s", "app.question": "秘密"}
    send(store, trace({KIND: "invoke_agent"} | names))
    assert rows(store, "SELECT DISTINCT sender, attribute FROM unread_attributes") == [("shop", "app.question")]


def test_a_flood_of_names_and_senders_takes_few_rows_and_frees_them_after_a_day(store):
    now = utc_now()
    tally = IntakeCounters(store, lambda: now)
    read = SpanReader(Settings()).read("traces", msgspec.json.encode(export(*conversation())), now, is_json=True)
    one = min(read.unread)

    def flood(senders):
        read.unread = {one._replace(sender=sender, attribute=f"a{n}") for sender in senders for n in range(300)}
        tally.count_export("opentelemetry", read)
        tally.flush(renew=True)
        return rows(store, "SELECT count() FROM unread_attributes FINAL")[0][0]

    assert (flood(["a"]), flood(map(str, range(50))), flood(["b"])) == (MOST_NAMES_A_SENDER, MOST_NAMES, MOST_NAMES)
    now += timedelta(hours=25)
    tally.flush()
    assert flood(["b"]) == MOST_NAMES + MOST_NAMES_A_SENDER


def test_under_load_only_so_many_spans_a_second_are_looked_at():
    now = 0
    finder = UnreadFinder(Names(Settings()), VERBATIM, lambda: now)
    ((resource, (sent,)),) = read_json("traces", msgspec.json.encode(export(*trace(HTTP))))
    for _ in range(SPANS_AT_ONCE):
        finder.find(resource, sent, None)
    assert finder.allowance() <= 0
    now = 2
    assert SPANS_A_SECOND < finder.allowance() <= 2 * SPANS_A_SECOND
