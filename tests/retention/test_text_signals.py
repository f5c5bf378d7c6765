"""Pushback and non-answers outlive the text, and go with their session."""

from canaryloop.analysis.sessions.settling import reasks
from canaryloop.analysis.sessions.settling.settle import rebuild, settle
from canaryloop.clock import utc_now
from canaryloop.ingest.events.batch import Checker
from canaryloop.ingest.redaction import passing_redactor
from canaryloop.language.non_answers import detect as non_answer
from canaryloop.language.pushback import detect as pushback
from canaryloop.retention.expiry import expire_numbers, expire_text
from canaryloop.settings import Settings
from canaryloop.store.events import insert_events
from tests.analysis.given import NOW, SETTINGS, add, at, score, turn
from tests.retention.expiring import DAY, expire
from tests.retention.scene import retention
from tests.review.failing import SALES
from tests.support import rows

FACTS = "SELECT session_id, pushback, non_answer, reasked, answered, completed FROM sessions FINAL ORDER BY session_id"


def conversations(prefix="", minute=0):
    def said(session, turn_id, question, answer):
        return turn(prefix + session, turn_id, minute, question=question, answer=answer, user_id=prefix + session)

    return [
        *(said("complained", "1", SALES, "42"), said("complained", "2", "No, that's wrong.", "41")),
        said("declined", "1", SALES, "I'm sorry, but I can't help with that."),
        said("empty", "1", SALES, ""),
        said("fine", "1", SALES, "42"),
        *(said("repeated", "1", SALES, "42"), said("repeated", "2", SALES, "42")),
    ]


FOUND = [
    ("complained", True, False, False, True, False),
    ("declined", False, True, False, True, True),
    ("empty", False, True, False, True, True),
    ("fine", False, False, False, True, True),
    ("repeated", False, False, True, True, False),
]


def test_they_stay_through_the_expiry_of_text_later_events_and_rebuilds(office):
    office.send(conversations())
    expire(office, expire_text)
    assert rows(office.store, "SELECT DISTINCT question, answer FROM events") == [("", "")]

    office.send([score("tone", 1, session) for session, *_ in FOUND])
    assert rows(office.store, FACTS) == FOUND
    for _ in range(2):
        rebuild(office.store, SETTINGS)
        assert rows(office.store, FACTS) == FOUND


def test_a_rebuild_applies_new_rules_wherever_text_remains(store, monkeypatch):
    add(store, conversations() + conversations("young ", 2 * DAY))
    settle(store, SETTINGS)
    expire_text(store, SETTINGS, at(DAY), utc_now())
    find = pushback.find_pushback
    monkeypatch.setattr(pushback, "find_pushback", lambda texts: find(texts) & False)
    monkeypatch.setattr(non_answer, "find_non_answers", lambda texts: find(texts) & False)
    monkeypatch.setattr(reasks, "is_reask", lambda *_: False)

    rebuild(store, SETTINGS)

    assert rows(store, FACTS) == FOUND + [(f"young {name}", False, False, False, True, True) for name, *_ in FOUND]


def test_they_go_with_an_erasure_and_with_the_expiry_of_numbers(office):
    office.send(conversations())
    retention(office).erase("user", "declined", None, "staff")
    assert sorted(rows(office.store, "SELECT DISTINCT session_id FROM text_findings")) == [("complained",), ("empty",)]

    expire(office, expire_numbers)
    assert rows(office.store, "SELECT * FROM text_findings") == []


def test_they_are_unmeasured_where_no_text_is_stored(store):
    checker = Checker(NOW, redactor=passing_redactor(Settings(stored_text="none")))
    insert_events(store, checker.check(enumerate(conversations())).rows)
    settle(store, SETTINGS)

    assert rows(store, "SELECT DISTINCT asked, answered, pushback, non_answer FROM sessions") == [(False,) * 4]
    assert rows(store, "SELECT DISTINCT kind FROM seen") == [("turn",)]
