"""Erasure on a real store, proved by planted values."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from canaryloop.analysis.sessions.settling import settle as settling
from canaryloop.clock import utc_now
from canaryloop.errors import ConflictError, InputError, NotFoundError, UnavailableError
from canaryloop.regression.history.repository import list_runs, load_run, save_run
from canaryloop.retention import sweep
from canaryloop.retention.service import RetentionService
from canaryloop.review.cases.erased import ERASED
from canaryloop.review.cases.requests import Selection, Signed
from canaryloop.review.models import SplitRequest
from canaryloop.review.queue import intake
from canaryloop.store import claims, copying
from canaryloop.store.database import Store
from tests import backends
from tests.analysis.given import AGENT, add, feedback, signal, turn
from tests.real_folders import module_store
from tests.retention.scene import (
    OWN,
    SESSION,
    USER,
    WORD,
    WORDING,
    cases,
    files_with,
    retention,
    send_hers,
    set_scene,
    tables_with,
    their_events,
    time_to_last_sweep,
)
from tests.review.failing import SALES, disliked
from tests.support import rows
from tests.traces import spans
from tests.traces.assembling import HASTY, send, work

__all__ = ["module_store"]

HOLDING = {
    *("events", "spans", "traces", "turns", "sessions", "links", "reasks", "unrelated_queries", "judgements"),
    *("failures", "failure_links", "items", "reviews", "case_revisions", "runs", "notifications", "texts"),
}


@pytest.fixture(autouse=True)
def no_tombstones_remembered(store):
    sweep.sieve_of(store).look_again()


def erase(office, name=USER, subject="user", agent=None):
    return retention(office).erase(subject, name, agent, "dpo")


def sessions(office):
    return sorted(session for (session,) in rows(office.store, "SELECT session_id FROM sessions FINAL"))


def test_a_user_leaves_every_table_and_the_disk_and_a_replay_brings_nothing_back(office, disk):
    store, run = office.store, set_scene(office)
    exported, summaries = [each.case for each in cases(office).select(Selection())], list_runs(store)
    assert tables_with(store) == HOLDING
    assert backends.SERVER or len(files_with(disk)) >= len(HOLDING)

    erased = erase(office)
    assert (erased.sessions, erased.erasure.by, erased.erasure.agent) == (4, "dpo", AGENT)
    assert tables_with(store) == set()
    assert backends.SERVER or files_with(disk) == set()

    (group,) = office.items("confirmed")
    assert (group.group_size, [each.text for each in group.wordings]) == (2, [SALES])
    assert office.review_service.detail(group.id).conversation
    hers, theirs = sorted(cases(office).select(Selection()), key=lambda each: each.status, reverse=True)
    assert (hers.status, {each.case.question for each in cases(office).get(hers.case.case_id).revisions}) == (
        "retired",
        {ERASED},
    )
    assert (theirs.status, theirs.case.variations) == ("active", ["East sales?"])
    assert list_runs(store) == summaries
    answers = sorted(attempt.reply.answer for attempt in load_run(store, "r1").attempts)
    assert answers == [ERASED, ERASED, "East sales?", SALES]

    send_hers(office)
    save_run(store, run.model_copy(update={"run_id": "r2"}))
    cases(office).take_in(exported, Signed(by="someone"))
    settling.rebuild(store, office.settings)
    assert tables_with(store) == set()
    assert sessions(office) == ["theirs-0", "theirs-1"]
    assert rows(store, "SELECT max(thumbs_up) FROM sessions FINAL") == [(False,)]
    assert erase(office).sessions == 0


def test_a_session_goes_with_what_names_only_its_turn_or_user_and_the_user_s_others_stay(office):
    set_scene(office)
    assert erase(office, SESSION, "session").sessions == 1
    add(office.store, [signal("manual_query", minute=1.5, user_id=USER, text=f"SELECT 1 FROM orders -- {WORD}")])
    assert tables_with(office.store, [OWN, "turn-Hd3Pn", "FROM orders", f"'{SESSION}'"]) == set()
    assert sessions(office) == [f"{SESSION}-{number}" for number in (2, 3, 4)] + ["theirs-0", "theirs-1"]


def test_the_user_s_later_conversations_are_kept_but_an_erased_session_stays_closed(office):
    office.send(disliked("old", user_id=USER))
    erase(office)
    later = {"time": utc_now() + timedelta(seconds=1), "user_id": USER}
    add(office.store, [turn("old", "2") | later, turn("new") | later], utc_now())
    work(office.store)
    assert sessions(office) == ["new"]
    assert erase(office).sessions == 1
    assert tables_with(office.store) == set()


def test_what_was_still_on_its_way_is_kept_out_or_swept_up(office):
    erase(office, agent=AGENT)
    add(office.store, [feedback("correction", SESSION, text=WORD)])
    send_hers(office)
    assert "spans" in tables_with(office.store)
    retention(office).finish_erasures()
    assert tables_with(office.store) == set()


def test_the_user_s_evaluations_of_another_s_trace_go_with_their_feedback(office):
    def vote(label, user, words, **aim):
        record = spans.evaluation("user_feedback", label=label, **aim)
        record["attributes"] += spans.attributes({"user.id": user, "gen_ai.evaluation.explanation": words})
        return record

    store, values = office.store, [USER, WORD]
    hers = [vote("thumbs_up", USER, WORD, trace=0), vote("correction", USER, WORD, response="reply-1", at=21)]
    send(store, spans.agent(0, session__id="theirs"), spans.chat(0, 2, gen_ai__response__id="reply-1"))
    send(store, vote("thumbs_down", "other", "too slow", trace=0), *hers)
    work(store)
    assert tables_with(store, values) == {"events", "spans"}

    erase(office)
    assert tables_with(store, values) == set()
    send(store, *hers)
    assert tables_with(store, values) == set()

    send(store, vote("correction", USER, WORD, trace=0, at=22))
    work(store)
    retention(office).finish_erasures()
    assert tables_with(store, values) == set()
    work(store, again=True)
    assert tables_with(store, ["too slow"]) == {"events", "spans"}
    assert rows(store, "SELECT thumbs_up, thumbs_down, correction FROM sessions FINAL") == [(False, True, False)]


def test_a_turn_that_was_withdrawn_and_only_masked_leaves_the_disk(office, disk):
    send(office.store, spans.chat(0, 2, gen_ai__input__messages=spans.said("user", WORD)), *spans.whole_turn(1))
    work(office.store, HASTY)
    send(office.store, spans.agent(0, session__id=SESSION))
    work(office.store)
    erase(office, SESSION, "session")
    assert tables_with(office.store, [WORD, SESSION, spans.trace_id(0)]) == set()
    assert backends.SERVER or files_with(disk, [WORD, spans.trace_id(0)]) == set()


def test_a_group_whose_case_was_erased_can_make_another_and_a_split_item_goes_too(office):
    (item,) = office.send([*their_events(), *disliked(SESSION, minute=50), *disliked("other", WORDING, user_id=USER)])
    office.review_service.split(item.id, SplitRequest(reviewer="first", wordings=[WORDING]))
    assert office.review(item).case.provenance.session_id == SESSION
    erase(office, SESSION, "session")
    erase(office)
    assert (tables_with(office.store), office.items()) == (set(), [])
    assert office.review(item, reviewer="second").case.provenance.session_id == "theirs-1"


def test_an_agent_is_needed_only_where_several_have_the_id(office):
    office.send([*disliked("s", user_id=USER), turn("s", user_id=USER, agent="shop")])
    with pytest.raises(ConflictError, match="'bi', 'shop'"):
        erase(office)
    with pytest.raises(NotFoundError):
        erase(office, "nobody")
    with pytest.raises(InputError, match="anonymous_users"):
        erase(office, " Guest")
    with pytest.raises(InputError, match="empty"):
        erase(office, " ", "session", AGENT)
    erase(office, agent="shop")
    add(office.store, [turn("t", user_id=USER)])
    work(office.store)
    assert rows(office.store, "SELECT DISTINCT agent FROM events") == [(AGENT,)]
    assert sessions(office) == ["s", "t"]


def test_an_erasure_that_fails_at_every_write_in_turn_is_finished_by_the_job(office, monkeypatch):
    set_scene(office)
    failures, seen = 0, set()

    def failing(write):
        def attempt(connection, *given, **named):
            lasting = write.__name__ != "execute" or given[0].split()[0] in ("ALTER", "INSERT")
            write(connection, *given, **named)
            if lasting and given[0] != "claims" and given[0] not in seen:
                seen.add(given[0])
                raise UnavailableError("The process dies here.")

        return attempt

    with office.store.connection() as connection:
        for name in ("execute", "insert", "insert_json"):
            monkeypatch.setattr(type(connection), name, failing(getattr(type(connection), name)))
    with pytest.raises(UnavailableError):
        erase(office)
    while True:
        try:
            RetentionService(office.store, office.settings, lambda: None).finish_erasures()
            break
        except UnavailableError:
            failures += 1
    assert failures > len(HOLDING)
    assert tables_with(office.store) == set()
    assert rows(office.store, "SELECT count(), uniqExact(case_id, revision) FROM case_revisions") == [(3, 3)]
    assert rows(office.store, "SELECT (SELECT count() FROM runs), (SELECT count() FROM reviews)") == [(1, 2)]
    assert [item.group_size for item in office.items("confirmed")] == [2]


@pytest.mark.parametrize(("module", "write"), [(settling, "write_sessions"), (intake, "write_failures")])
@pytest.mark.parametrize("waited_for", [True, False])
def test_another_process_that_has_read_the_rows_does_not_bring_them_back(
    office, monkeypatch, module, write, waited_for
):
    """One that is too slow to be waited for is caught when the job looks again."""
    store, settings = office.store, office.settings
    monkeypatch.setattr(store, "shared", True)
    other = Store(store._connect)
    add(store, [*their_events(), *disliked(SESSION, WORDING, user_id=USER)])
    if module is intake:
        settling.settle(store, settings)
    has_read, may_write, original = threading.Event(), threading.Event(), getattr(module, write)

    def held(workspace):
        has_read.set()
        may_write.wait(60)
        original(workspace)

    monkeypatch.setattr(module, write, held)
    monkeypatch.setattr(sweep, "STALE_SECONDS", 0)
    polls = threading.Semaphore(0)

    def counted(*given):
        if active := claims.active_claims(*given):
            polls.release()
        return active

    # The other process's claim has lapsed, if it is not waited for.
    monkeypatch.setattr(copying, "active_claims", counted if waited_for else lambda *_: set())
    alone = RetentionService(store, settings, lambda: None)
    with ThreadPoolExecutor() as pool:
        given = (other, settings) if module is settling else (other, settings, office.now)
        working = pool.submit(settling.settle if module is settling else intake.take_in, *given)
        assert has_read.wait(60)
        erasing = pool.submit(alone.erase, "user", USER, None, "dpo")
        if waited_for:
            # A removal that did not wait would find the claim fewer times than this.
            assert all(polls.acquire(timeout=30) for _ in range(15))
            assert not erasing.done()
        else:
            erasing.result()
        may_write.set()
        working.result(), erasing.result()
    other.close()
    if not waited_for:
        assert tables_with(store)
        monkeypatch.setattr(sweep, "_REPEAT_AFTER", (time_to_last_sweep(store),))
        alone.finish_erasures()
    assert tables_with(store) == set()
