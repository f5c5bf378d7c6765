"""The expiry of text and of numbers, on a real store."""

from datetime import timedelta

from canaryloop.analysis.rollouts.actions import DecisionAction, append, read_log
from canaryloop.analysis.rollouts.evaluations import Evaluation, store_evaluations
from canaryloop.analysis.rollouts.evaluator import Evaluator
from canaryloop.analysis.rollouts.models import RolloutRequest
from canaryloop.analysis.rollouts.service import Rollouts
from canaryloop.analysis.rollouts.thinning import thin_evaluations
from canaryloop.analysis.sessions.settling.settle import rebuild, settle
from canaryloop.clock import utc_now
from canaryloop.retention.expiry import expire_numbers, expire_text
from canaryloop.retention.service import RetentionService
from canaryloop.review.cases.requests import Selection
from canaryloop.review.models import EXPIRED, SplitRequest
from canaryloop.settings import Settings
from canaryloop.streams.assembly.assembler import assemble
from tests import backends
from tests.analysis import given
from tests.analysis.given import AGENT, CANARY, CONTROL, NOW, START, at, feedback, read_report, signal, turn
from tests.real_folders import module_store
from tests.retention.expiring import DAY, expire
from tests.retention.scene import (
    SECONDS,
    SESSION,
    TRACE,
    USER,
    WORD,
    WORDING,
    cases,
    files_under,
    files_with,
    retention,
    send_hers,
    set_scene,
    tables_with,
    their_events,
)
from tests.review.failing import SALES, disliked
from tests.support import rows
from tests.traces import spans
from tests.traces.assembling import HASTY, send, work

__all__ = ["module_store"]

OUTLIVING = {"reviews", "case_revisions", "runs"}


def send_digests(office):
    with office.store.connection() as connection:
        connection.execute("INSERT INTO deliveries (notification, outcome) SELECT id, 'sent' FROM notifications")


def derive_again(office):
    assemble(office.store, office.settings, again=True)
    rebuild(office.store, office.settings)
    office.send([])


def numbers(office):
    tables = [f"SELECT * EXCEPT settled FROM {table} FINAL ORDER BY session_id, 4" for table in ("sessions", "turns")]
    listed = [*office.items(), *office.items("confirmed")]
    items = sorted((each.id, each.group_size, each.reasons, each.status) for each in listed)
    volume = office.review_service.digest("2026-W38", "").volume
    return [rows(office.store, sql) for sql in tables], read_report(office.store), items, volume


def test_text_leaves_the_disk_and_no_number_changes_even_after_a_rebuild_or_a_replay(office, disk):
    office.send([turn("canary", version=CANARY)])
    set_scene(office)
    before, kept = numbers(office), cases(office).select(Selection())
    assert rows(office.store, "SELECT (SELECT count() FROM reasks) * (SELECT count() FROM unrelated_queries) > 0")[0][0]
    send_digests(office)
    expire(office, expire_text)
    assert settle(office.store, office.settings) == 0
    texts = [WORD, WORDING, SALES]
    assert tables_with(office.store, texts) == OUTLIVING
    assert cases(office).select(Selection()) == kept
    if not backends.SERVER:
        paths = rows(office.store, f"SELECT data_paths[1] FROM system.tables WHERE name IN {tuple(OUTLIVING)}")
        outliving = {str(path) for (folder,) in paths for path in files_under(disk / folder)}
        found = {str(disk / path) for path in files_with(disk, texts)}
        assert found
        assert found <= outliving
    assert numbers(office) == before
    derive_again(office)
    assert numbers(office) == before
    send_hers(office)
    assert numbers(office) == before
    expire(office, expire_text)
    assert tables_with(office.store, texts) == OUTLIVING


def test_a_late_event_counts_and_changes_nothing_else(office):
    send_hers(office)
    facts = (
        "SELECT session_id, reasked, manual_query, steps, repeated_calls, call_failed FROM sessions FINAL ORDER BY 1"
    )
    before, ids = rows(office.store, facts), {item.id for item in office.items()}
    expire(office, expire_text)
    send(office.store, spans.evaluation("late", 0.25, trace=int(TRACE, 16) - 1, at=SECONDS + 30))
    assemble(office.store, office.settings)
    office.send([signal("copy", SESSION, "2")])
    assert rows(office.store, facts) == before
    assert rows(office.store, "SELECT countIf(copy), max(scores['late']) FROM sessions FINAL") == [(1, 0.25)]
    assert {item.id for item in office.items()} == ids


def test_an_old_trace_keeps_its_text_until_its_wait_for_a_root_is_over(office):
    store = office.store
    send(store, *(spans.tool(0, each, "find", gen_ai__tool__call__arguments=f"{WORD} {each}") for each in (2, 3)))
    work(store)
    expiry_minute = (utc_now() - START) / timedelta(minutes=1)
    expire(office, expire_text, expiry_minute)
    work(store, HASTY)
    assert rows(store, "SELECT steps, repeated_calls FROM sessions FINAL") == [(2, 0)]
    expire(office, expire_text, expiry_minute)
    assert tables_with(store, [WORD]) == set()


def test_an_item_shows_a_session_that_still_has_its_text_and_else_says_that_it_has_expired(office):
    old = [*their_events(), *disliked("split", WORDING), feedback("correction", "theirs-0", "1", text="43")]
    (item,) = office.send([*old, *disliked("new", minute=2 * DAY)])
    _, part = office.review_service.split(item.id, SplitRequest(reviewer="first", wordings=[WORDING]))
    expire(office, expire_text)
    assert [(each.id, each.question, each.group_size, len(each.wordings)) for each in office.items()] == [
        (item.id, SALES, 3, 1),
        (part.id, EXPIRED, 1, 0),
    ]
    assert [(turn.expired, turn.question) for turn in office.review_service.detail(part.id).conversation] == [
        (True, "")
    ]
    assert office.items()[1].priority == 0


def test_sessions_expire_whole_and_an_erasure_still_finds_the_cases_made_from_them(office):
    set_scene(office)
    going_on = [turn("long", "first", user_id="long"), turn("long", "last", 2 * DAY), turn("canary", version=CANARY)]
    office.send([*going_on, feedback("thumbs_up", None, "first"), signal("manual_query", user_id="long")])
    stays = "SELECT * EXCEPT settled FROM sessions FINAL"
    before, kept = rows(office.store, f"{stays} WHERE session_id = 'long'"), cases(office).select(Selection())
    send_digests(office)
    expire(office, expire_numbers)
    expire(office, expire_text)
    assert tables_with(office.store) == OUTLIVING
    assert rows(office.store, "SELECT (SELECT count() FROM events FINAL), (SELECT count() FROM spans)") == [(4, 0)]
    derive_again(office)
    assert (rows(office.store, stays), cases(office).select(Selection())) == (before, kept)
    assert office.items("confirmed") == []
    retention(office).erase("user", USER, None, "dpo")
    assert tables_with(office.store) == set()


def test_a_rollout_that_has_lost_sessions_gives_no_verdict_and_keeps_its_history(office):
    arms = [given.sessions(version, 300, completed=share) for version, share in ((CONTROL, 0.5), (CANARY, 0.95))]
    office.send([event for arm in arms for event in arm])
    rollouts = Rollouts(office.store, Settings(), clock=lambda: office.now)
    rollouts.start(RolloutRequest(name="web", agent=AGENT, control=CONTROL, canary=CANARY, started_at=START))
    Evaluator(rollouts, lambda: None).evaluate_due()
    expire(office, expire_numbers, 10)
    office.now += timedelta(seconds=10)
    Evaluator(rollouts, lambda: None).evaluate_due()
    assert [point.verdict for point in rollouts.history("web").evaluations] == ["promote", "wait"]
    assert "have expired" in rollouts.report("web").reason
    for since, codes in ((None, ["expired"]), (at(10), [])):
        report = read_report(office.store, since=since)
        assert (report.verdict, [warning.code for warning in report.warnings]) == ("promote", codes)


def test_by_default_nothing_expires(office):
    office.send(their_events())
    RetentionService(office.store, Settings()).expire()
    assert rows(office.store, "SELECT count(), countIf(expired) FROM events") == [(5, 0)]


def test_thinning_keeps_every_change_of_verdict_what_was_decided_on_and_an_even_plot(office):
    rollouts = Rollouts(office.store, Settings(), clock=lambda: NOW)
    rollout = rollouts.start(RolloutRequest(name="web", agent=AGENT, control=CONTROL, canary=CANARY)).rollout
    with office.store.connection() as connection:
        store_evaluations(connection, {rollout.id: Evaluation(1, NOW, 0, rollouts.report("web"))})
        connection.execute(
            """
            INSERT INTO rollout_evaluations
            SELECT rollout, number, time + number - 1, 0, if(number = 7777, 'promote', verdict), report
            FROM rollout_evaluations, numbers(2, 19999) AS steps
            """
        )
        decided = {"verdict": "wait", "reason": "", "by": None, "measured_verdict": "wait"}
        decision = DecisionAction(at=NOW + timedelta(seconds=1234.5), **decided)
        append(connection, read_log(connection, "web"), decision, rollout)
        before = [point.time for point in rollouts.history("web").evaluations]
        thin_evaluations(connection)
    steps = {step for (step,) in rows(office.store, "SELECT step FROM rollout_evaluations")}
    assert steps == {1, 1235, 7777, 7778, *range(8, 20_000, 8), *range(19_901, 20_001)}
    after = [point.time for point in rollouts.history("web").evaluations]
    assert max(abs(new - old) for new, old in zip(after, before, strict=True)) < timedelta(seconds=8)
