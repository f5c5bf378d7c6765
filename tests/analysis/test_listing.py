"""Lists and exports of sessions equal a plain recount of the events."""

import csv
import io
import json
from datetime import timedelta
from random import Random

import pyarrow.parquet as pq
import pytest

from canaryloop.analysis.sessions import export
from canaryloop.analysis.sessions.listing import list_sessions
from canaryloop.analysis.sessions.session_filter import SessionFilter
from canaryloop.analysis.sessions.settling.settle import rebuild, settle
from canaryloop.analysis.sessions.settling.withdrawal import Withdrawn, withdraw_turns
from canaryloop.errors import InputError
from canaryloop.retention.expiry import expire_text
from canaryloop.retention.service import RetentionService
from canaryloop.signals import BY_KEY
from tests.analysis import awkward
from tests.analysis.given import AGENT, SETTINGS, add, at, turn
from tests.analysis.recount import Recount
from tests.analysis.test_any_order import deliver, events_of

DAY = 1440


def given(store, *events):
    add(store, list(events))
    settle(store, SETTINGS)


def page(store, limit=1000, cursor=None, settings=SETTINGS, agent=AGENT, **fields):
    with store.connection() as connection:
        return list_sessions(connection, settings, agent, SessionFilter(**fields), limit, cursor)


def ids(store, **fields):
    return [row.session_id for row in page(store, **fields).sessions]


def paged(store, limit, cursor=None, **fields):
    some = page(store, limit, cursor, **fields)
    return some.sessions + (paged(store, limit, some.next_cursor, **fields) if some.next_cursor else [])


def exported(store, kind, settings=SETTINGS, agent=AGENT, **fields):
    return b"".join(export.export_sessions(store, settings, agent, SessionFilter(**fields), kind))


def recounted(recount, session):
    turns, failing = session.turns, {call["name"] for call in session.calls if call.get("error")}
    own = {"handoff": recount.handed_off(session) and not recount.exempt(session), "tool_error": bool(failing)}
    return {
        "user_id": session.user or "",
        "version": turns[0]["version"],
        "versions": sorted({each["version"] for each in turns}),
        "started_at": turns[0]["time"],
        "last_turn_at": turns[-1]["time"],
        "question": next(filter(None, (each.get("question") for each in turns)), ""),
        "turn_count": len(turns),
        "outcome": "completed" if recount.completed(session) else "failed",
        "declared": session.outcome is not None,
        "signals": [key for key in BY_KEY if own.get(key, session.has(key))],
        "tools": sorted({call["name"] for call in session.calls}),
        "failing_tools": sorted(failing),
        "latency_ms": max((each["latency_ms"] for each in turns if "latency_ms" in each), default=None),
        "cost_usd": pytest.approx(recount.cost(session)),
        "steps": len(session.calls),
    }


@pytest.mark.parametrize("seed", [0, 3])
def test_every_filter_and_order_equals_a_recount(store, seed):
    random = Random(seed)
    deliver(store, random, events := events_of(random))
    settle(store, awkward.SETTINGS)
    own = {"settings": awkward.SETTINGS, "agent": awkward.AGENTS[0]}
    recount = Recount(events, own["agent"], awkward.SETTINGS)
    truth = {name: recounted(recount, session) for name, session in recount.sessions.items()}
    rows = page(store, **own).sessions
    assert {row.session_id: row.model_dump(include=set(truth[row.session_id])) for row in rows} == truth

    def some_turn(name, holds):
        return any(map(holds, recount.sessions[name].turns))

    time, user = rows[len(rows) // 2].started_at, next(row.user_id for row in rows if row.user_id)
    tool = next((name for row in rows for name in row.failing_tools or row.tools), "none")
    text = awkward.QUESTIONS[0][1:6].strip()
    filters = [
        ({"user_id": user}, lambda _, row: row["user_id"] == user),
        ({"version": awkward.CANARY}, lambda _, row: awkward.CANARY in row["versions"]),
        ({"since": time}, lambda _, row: row["started_at"] >= time),
        ({"until": time}, lambda _, row: row["started_at"] < time),
        ({"around": time}, lambda name, _: some_turn(name, lambda t: abs(t["time"] - time) <= timedelta(minutes=15))),
        ({"outcome": "failed", "declared": False}, lambda _, row: row["outcome"] == "failed" and not row["declared"]),
        ({"tool": tool}, lambda _, row: tool in row["tools"]),
        ({"failing_tool": tool}, lambda _, row: tool in row["failing_tools"]),
        (
            {"q": text},
            lambda name, _: some_turn(
                name, lambda t: text.lower() in f"{t.get('question')}\n{t.get('answer')}".lower()
            ),
        ),
        *(({"signal": key}, lambda _, row, key=key: key in row["signals"]) for key in BY_KEY),
    ]
    for fields, holds in filters:
        assert set(ids(store, **own, **fields)) == {name for name, row in truth.items() if holds(name, row)}, fields
    for sort, field in {"time": "started_at", "latency": "latency_ms", "cost": "cost_usd", "steps": "steps"}.items():
        keys = [(getattr(row, field), row.started_at, row.session_id) for row in rows]
        expected = [key[2] for key in sorted(keys, key=lambda key: (key[0] is not None, *key), reverse=True)]
        listed = paged(store, len(rows) // 3 + 1, sort=sort, **own)
        assert [row.session_id for row in listed] == expected
        lines = exported(store, "jsonl", sort=sort, **own).splitlines()
        assert list(map(json.loads, lines)) == [row.model_dump(mode="json") for row in listed]


def test_paging_neither_repeats_nor_skips_while_sessions_arrive(store):
    given(store, *(turn(f"s{number}", minute=number // 2 * DAY) for number in range(8)))
    first = page(store, 3)
    given(store, turn("new", minute=4 * DAY), turn("s2", "2", minute=5 * DAY))
    assert [row.session_id for row in first.sessions + paged(store, 2, first.next_cursor)] == [
        f"s{number}" for number in reversed(range(8))
    ]
    for cursor, sort in [("nonsense", "time"), ("会话", "time"), (first.next_cursor, "cost")]:
        with pytest.raises(InputError, match="next_cursor"):
            page(store, cursor=cursor, sort=sort)


def test_a_search_is_for_plain_text_in_any_case_and_width(store):
    given(
        store,
        turn("wide", question="查一下ＧＭＶ，１２月的？"),
        turn("narrow", question="Hi", answer="The Gmv is 12% (up) in Émile's C:\\shop [a-z]{72}"),
        turn("revised", question="the old words"),
        turn("revised", question="the new words", revision=2),
    )
    both = {"wide", "narrow"}
    found = {"gmv": both, "ｇＭv": both, "gmv,12月": {"wide"}, "的?": {"wide"}, "查": {"wide"}, "new w": {"revised"}}
    found |= {text: {"narrow"} for text in ("%", "（UP）", "émile's", "c:\\s", "[a-z]{72}", "\\")}
    found |= {text: set() for text in ("old words", ".*", "g_v", "^", "\\d", "a|b", "' OR 1 --", "\0", "😀" * 200)}
    assert {text: set(ids(store, q=text)) for text in found} == found


def test_a_session_is_found_by_a_turn_that_came_days_after_it_began(store):
    given(store, turn("long", question="Hello"), turn("long", "2", 3 * DAY, question="refund", user_id="u"))
    given(store, turn("later", minute=5 * DAY, question="refund"))
    assert ids(store, q="refund", until=at(1)) == ids(store, user_id="u") == ["long"]
    assert ids(store, around=at(3 * DAY + 10)) == ids(store, around=at(3 * DAY), user_id="u", q="hello") == ["long"]
    assert ids(store, q="refund") == ["later", "long"]
    assert ids(store, around=at(DAY)) == []


def test_test_environments_are_left_out_unless_they_are_asked_for(store):
    given(store, turn("tried", attributes={"environment": "staging"}))
    assert ids(store) == ["tried"]
    given(store, turn("real", minute=-DAY))
    assert (ids(store), page(store).left_out, len(exported(store, "jsonl").splitlines())) == (["real"], ["staging"], 1)
    assert ids(store, where="environment=staging") == ["tried"]


def test_the_copy_of_the_text_goes_with_erasure_withdrawal_and_expiry(store):
    given(store, *(turn(name, question="secret", user_id=name) for name in ("erased", "withdrawn", "expired")))
    given(store, turn("kept", minute=DAY, question="secret"))
    RetentionService(store, SETTINGS).erase("user", "erased", AGENT, "ann")
    with store.connection() as connection:
        withdraw_turns(connection, [Withdrawn(AGENT, "withdrawn", "1", at(0), [])])
        assert sorted(connection.rows("SELECT session_id FROM texts")) == [("expired",), ("kept",)]
        expire_text(store, SETTINGS, at(60), connection.now())
        rebuild(store, SETTINGS)
        assert connection.rows("SELECT session_id FROM texts FINAL") == [("kept",)]
    assert ids(store, q="secret") == ["kept"]
    assert [(row.question, row.expired) for row in page(store).sessions] == [("secret", False), ("", True)]


@pytest.mark.parametrize("most_ids", [1, 1000])
def test_an_export_is_whole_in_every_format_and_runs_nothing_in_a_spreadsheet(store, monkeypatch, most_ids):
    monkeypatch.setattr(export, "_ROWS_AT_ONCE", 2)
    monkeypatch.setattr(export, "_MOST_IDS", most_ids)
    questions = ["=1+1", "@SUM(A1)", "＝cmd", '退款, "now"\nplease', "a\u2028b"]
    given(store, *(turn(f"s{n}", minute=-n, question=text, user_id="-2+3") for n, text in enumerate(questions)))
    rows = [row.model_dump() for row in page(store).sessions]
    assert pq.read_table(io.BytesIO(exported(store, "parquet"))).to_pylist() == rows
    assert [json.loads(line)["question"] for line in exported(store, "jsonl").decode().splitlines()] == questions
    cells = list(csv.DictReader(io.StringIO(exported(store, "csv").decode("utf-8-sig"), newline="")))
    assert [row["question"] for row in cells] == ["'=1+1", "'@SUM(A1)", "'＝cmd", *questions[3:]]
    assert {row["user_id"] for row in cells} == {"'-2+3"}
    assert pq.read_table(io.BytesIO(exported(store, "parquet", q="absent"))).schema.names == list(rows[0])
    assert exported(store, "jsonl", agent="nobody") == b""
