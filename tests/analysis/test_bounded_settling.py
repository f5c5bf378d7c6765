"""Settling and the queue hold a limited amount at a time, and give the same results for it."""

from random import Random

import pytest

from canaryloop.analysis.sessions.settling import history, reasks, text_findings
from canaryloop.analysis.sessions.settling.history import MOST_TURNS
from canaryloop.analysis.sessions.settling.settle import rebuild, settle
from canaryloop.review.queue import intake
from canaryloop.store.database import Connection
from tests.analysis import awkward
from tests.analysis.given import CANARY, CONTROL, NOW, SETTINGS, add, feedback, read_report, score, sessions, turn
from tests.review.failing import distinct
from tests.support import empty, rows


def derived(store):
    tables = ("turns", "sessions", "failures", "items")
    hidden = "(settled, attached)"
    return [rows(store, f"SELECT * EXCEPT {hidden} FROM {table} FINAL ORDER BY toString(tuple(*))") for table in tables]


@pytest.fixture
def texts_read(monkeypatch):
    """The bytes of questions in each result that is read."""
    real, sizes = Connection.table, []

    def table(connection, sql, **parameters):
        result = real(connection, sql, **parameters)
        if "question" in result.column_names and result.num_rows:
            sizes.append(result["question"].nbytes)
        return result

    monkeypatch.setattr(Connection, "table", table)
    return sizes


def test_working_in_parts_changes_no_result(store, monkeypatch):
    events = [event for agent in awkward.AGENTS for event in awkward.awkward_events(Random(1), agent, ties=False)]

    def derive():
        empty(store)
        add(store, events, awkward.NOW)
        settle(store, awkward.SETTINGS)
        intake.take_in(store, awkward.SETTINGS, awkward.NOW)
        return derived(store)

    whole = derive()
    questions = rows(store, "SELECT sum(length(question)) FROM events")[0][0]
    monkeypatch.setattr(history, "_BYTES_AT_ONCE", len(events) * 130)
    monkeypatch.setattr(text_findings, "_TURNS_AT_ONCE", len(events) // 2)
    monkeypatch.setattr(intake, "_TURNS_AT_ONCE", len(whole[0]) // 2)
    monkeypatch.setattr(reasks, "TEXT_BYTES_AT_ONCE", questions // 6)
    monkeypatch.setattr(intake, "TEXT_BYTES_AT_ONCE", questions // 6)
    assert all(whole) and derive() == whole


def test_long_questions_are_read_a_few_at_a_time_and_a_score_reads_none(store, monkeypatch, texts_read):
    monkeypatch.setattr(reasks, "TEXT_BYTES_AT_ONCE", 200_000)
    monkeypatch.setattr(intake, "TEXT_BYTES_AT_ONCE", 200_000)
    add(store, [turn(f"s{n // 2}", str(n), n, question=f"{n} " + "why " * 2500) for n in range(60)])
    settle(store, SETTINGS)
    assert sum(texts_read) > 600_000 and max(texts_read) < 230_000

    texts_read.clear()
    add(store, [score("nightly", 1, f"s{number}") for number in range(30)])
    settle(store, SETTINGS)
    assert texts_read == []

    add(store, [feedback("thumbs_down", f"s{number}") for number in range(30)] + distinct(1))
    settle(store, SETTINGS)
    intake.take_in(store, SETTINGS, NOW)
    assert sum(texts_read) > 600_000 and max(texts_read) < 230_000
    assert rows(store, "SELECT count() FROM items FINAL WHERE size > 0") == [(31,)]


def test_a_session_is_derived_from_its_first_turns_and_each_later_turn_still_counts(store):
    def endless(number, **fields):
        return turn("endless", f"t{number}", number / 20, version=CANARY, user_id="probe", cost_usd=1, **fields)

    count = MOST_TURNS + 500
    add(store, [*map(endless, range(5, count)), *sessions(CONTROL, 100), *sessions(CANARY, 100)])
    settle(store, SETTINGS)
    add(store, map(endless, range(5)))
    settle(store, SETTINGS)
    before = rows(store, "SELECT max(settled) FROM turns")[0][0]
    add(store, [endless(count, error="timeout"), feedback("thumbs_down", turn_id=f"t{count - 1}")])
    settle(store, SETTINGS)
    assert rows(store, f"SELECT count() FROM turns FINAL WHERE settled > '{before:%F %T.%f}'") == [(MOST_TURNS + 2,)]

    own = "FINAL WHERE session_id = 'endless'"
    turns = rows(
        store, f"SELECT count(), sum(cost_usd), sum(failed), sum(thumbs_down), uniqExact(unit) FROM turns {own}"
    )
    assert turns == [(count + 1, count + 1, 1, 1, 1)]
    assert rows(store, f"SELECT cost_usd, thumbs_down FROM sessions {own}") == [(MOST_TURNS, False)]
    [warning] = [each for each in read_report(store).warnings if each.code == "shared_session"]
    assert warning.blocks and "'endless'" in warning.message

    piecemeal = derived(store)[:2]
    rebuild(store, SETTINGS)
    assert derived(store)[:2] == piecemeal
