"""What a pass of settling may leave out, and what it may not."""

import pytest

from canaryloop.analysis.sessions.settling import reasks
from canaryloop.analysis.sessions.settling.settle import rebuild, settle
from tests.analysis.given import SETTINGS, add, feedback, signal, turn

QUESTION = "Which store sold the most tents in June?"


def flagged(store, column):
    with store.connection() as connection:
        rows = connection.rows(f"SELECT session_id, turn_id FROM turns FINAL WHERE {column} ORDER BY ALL")
    return [tuple(row) for row in rows]


def test_a_repeat_is_read_once_until_a_rebuild(store, monkeypatch):
    add(store, [turn("s", "1", question=QUESTION), turn("s", "2", 1, question=QUESTION)])
    settle(store, SETTINGS)
    monkeypatch.setattr(reasks, "is_reask", lambda previous, question: False)

    add(store, [feedback("thumbs_up", "s", "2")])
    settle(store, SETTINGS)
    assert (flagged(store, "reasked"), flagged(store, "thumbs_up")) == ([("s", "1")], [("s", "2")])

    rebuild(store, SETTINGS)
    assert flagged(store, "reasked") == []


def test_copies_within_one_insert_count_once(store):
    add(store, [turn("s", "t"), feedback("thumbs_up", "s", "t"), signal("copy", turn_id="t")] * 2)
    settle(store, SETTINGS)
    with store.connection() as connection:
        stored = connection.rows("SELECT position, reactions, length(attached) FROM turns FINAL")
    assert [tuple(row) for row in stored] == [(1, 2, 2)]


@pytest.mark.parametrize("turn_first", [True, False])
def test_a_manual_query_is_claimed_for_ten_minutes_wherever_they_fall_on_the_clock(store, turn_first):
    cases = {f"{minute}+{wait}": (minute, wait) for minute in (0, 9.99, 59.5) for wait in (-0.01, 0, 10, 10.01)}
    turns = [turn(name, "1", minute, user_id=name) for name, (minute, _) in cases.items()]
    queries = [signal("manual_query", minute=minute + wait, user_id=name) for name, (minute, wait) in cases.items()]
    for events in (turns, queries) if turn_first else (queries, turns):
        add(store, events)
        settle(store, SETTINGS)
    assert flagged(store, "manual_query") == sorted((name, "1") for name, (_, wait) in cases.items() if 0 <= wait <= 10)
