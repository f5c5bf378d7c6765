import threading
from collections import Counter
from datetime import timedelta

import pytest

from canaryloop.analysis.sessions.settling.settle import settle
from canaryloop.errors import InputError, UnavailableError
from canaryloop.ingest.redaction import passing_redactor
from canaryloop.regression.judge.draws import Slot, draw
from canaryloop.regression.judge.turns import review_labels
from canaryloop.review.models import Filters, ReviewRequest
from canaryloop.review.queue.intake import take_in
from canaryloop.review.service import ReviewService
from canaryloop.settings import Settings
from canaryloop.streams import live_judge as judging
from canaryloop.streams.live_judge import LiveJudge
from tests.analysis.given import CANARY, CONTROL, NOW, add, at, read_report, turn
from tests.judge_server import Raw, grades, judge_server, refusal
from tests.review.failing import distinct

# START is 08:00 UTC.
LAST_SLOT = 15 * 60 + 50


class Live:
    def __init__(self, store, server, folder):
        self.store, self.server, self.folder = store, server, folder
        self.now, self.stalled, self.stopping = at(LAST_SLOT), None, threading.Event()

    def start(self, **settings):
        """As a new process would."""
        usual = {"judge_daily_cap": 100, "judge_sample_share": 1, "judge_concurrency": 10}
        self.settings = Settings(**self.server.settings(self.folder, **usual | settings))
        hooks = (self.settle, lambda: self.stalled, self.stopping.is_set, lambda: self.now)
        return LiveJudge(self.store, self.settings, *hooks, passing_redactor(self.settings))

    def settle(self):
        settle(self.store, self.settings)

    def states(self):
        with self.store.connection() as connection:
            return dict(connection.rows("SELECT toString(state), count() FROM judgements FINAL GROUP BY state"))


@pytest.fixture
def live(store, tmp_path):
    with judge_server(lambda material: grades(5 if material["answer"] == "good" else 1)) as server:
        yield Live(store, server, tmp_path)


def answered(count, version=CONTROL, answer="good", minute=0):
    names = [f"{version}-{minute}-{number}" for number in range(count)]
    return [turn(name, minute=minute, version=version, question=f"Sales of {name}?", answer=answer) for name in names]


def finish(judge):
    return sum(iter(judge.judge_some, 0))


def test_the_judges_reason_is_redacted(store, tmp_path):
    with judge_server(lambda material: grades(1, "It gives out 13812345678.")) as server:
        live = Live(store, server, tmp_path)
        add(store, answered(1))
        assert finish(live.start()) == 1
    with store.connection() as connection:
        (text,) = connection.rows("SELECT text FROM events WHERE name = 'judge'")[0]
    assert "It gives out [phone_" in text


def test_a_model_that_refuses_temperature_is_sent_it_once_over_all_batches(live):
    live.server.refuses = {"temperature": refusal("'temperature' is not supported with this model.")}
    add(live.store, answered(12))
    judge = live.start(judge_concurrency=1)
    assert len(list(iter(judge.judge_some, 0))) > 1
    assert live.states() == {"judged": 12} and len(live.server.requests) == 13


def test_it_does_not_start_where_no_text_is_stored(live):
    with pytest.raises(InputError, match="nothing to read"):
        live.start(stored_text="none").jobs()


def test_it_is_off_until_there_is_a_cap(live):
    assert live.start(judge_daily_cap=0).jobs() == []
    assert live.settings.score_thresholds == {}
    assert [job.name for job in live.start().jobs()] == ["judge"]
    with pytest.raises(InputError, match="rubric"):
        live.start(judge_rubric="qualty").jobs()


def test_scores_feed_the_report_and_the_queue(live, store):
    add(store, answered(3) + answered(1, CANARY, "bad") + answered(1, CANARY, None, minute=1))
    assert finish(live.start()) == 5
    live.settle()
    metrics = read_report(store).metrics
    assert (metrics["score:judge"].control, metrics["score:judge"].canary) == (1, 0)
    assert (metrics["score:judge_accuracy"].control, metrics["score:judge_accuracy"].canary) == (5, 1)
    take_in(store, live.settings, NOW)
    items = ReviewService(store, live.settings).items(Filters()).items
    assert sum(item.group_size for item in items if item.reasons == ["low_score"]) == 2
    assert not (live.folder / "judge-cache").exists()


def test_the_cap_and_what_was_judged_outlast_the_process(live, store):
    add(store, answered(40))
    first, second = live.start(judge_daily_cap=25), live.start(judge_daily_cap=25)
    assert (first.judge_some(), second.judge_some(), first.judge_some()) == (10, 10, 5)
    add(store, answered(5, minute=LAST_SLOT - 25))
    assert finish(live.start(judge_daily_cap=25)) == 0
    live.now += timedelta(minutes=10)
    assert finish(live.start(judge_daily_cap=25)) == 1  # The first of the next day.
    assert len({material["question"] for material in live.server.materials}) == len(live.server.requests) == 26


def test_a_cap_that_bites_favours_neither_a_version_nor_the_morning(live, store):
    """In each hour the canary's sessions begin first and arrive first, and they are a quarter of all."""
    hours = range(-8 * 60, 15 * 60, 60)
    add(store, [event for minute in hours for event in answered(50, CANARY, minute=minute + 1)])
    add(store, [event for minute in hours for event in answered(150, minute=minute + 5)])
    live.start(judge_daily_cap=1200)
    live.settle()
    with store.connection() as connection:
        for minute in hours:
            draw(connection, live.settings, Slot.at(at(minute + 50), live.settings))
        rows = connection.rows("SELECT version, until FROM judgements FINAL")
    assert set(Counter(until for _, until in rows).values()) == {50}
    assert Counter(version for version, _ in rows)[CANARY] / len(rows) == pytest.approx(0.25, abs=0.035)


def test_only_a_share_of_mature_sessions_of_chosen_agents_with_answers_is_drawn(live, store):
    others = [each | {"agent": "other"} for each in answered(50)]
    silent = [each | {"agent": "silent"} for each in answered(50, answer=None)]
    add(store, answered(1000) + answered(50, CANARY, minute=LAST_SLOT - 5) + others + silent)
    live.start(judge_daily_cap=2000, judge_sample_share=0.2, judge_agents=["bi", "silent"]).judge_some()
    with store.connection() as connection:
        ((*drawn, count),) = connection.rows("SELECT agent, version, count() FROM judgements FINAL GROUP BY ALL")
    assert drawn == ["bi", CONTROL] and 165 <= count <= 235


def test_a_draw_waits_for_a_backlog(live, store):
    add(store, answered(2))
    judge, live.stalled = live.start(), at(0)
    assert finish(judge) == 0
    add(store, answered(2, CANARY))
    live.stalled = None
    assert finish(judge) == 4


def test_a_failing_judge_gives_no_score_and_is_left_alone_for_a_while(live, store):
    add(store, answered(12))
    live.server.script = [Raw(429)] * 10
    judge = live.start()
    assert finish(judge) == 10
    live.now += timedelta(minutes=1)
    assert finish(judge) == 2
    assert live.states() == {"not_judged": 10, "judged": 2}
    with store.connection() as connection:
        assert connection.value("SELECT count() FROM events WHERE name = 'judge'") == 2


def test_scores_wait_for_a_store_that_fails(live, store, monkeypatch):
    def fail(*_):
        raise UnavailableError("The disk is full.")

    add(store, answered(2))
    judge = live.start()
    with monkeypatch.context() as patch, pytest.raises(UnavailableError):
        patch.setattr(judging, "insert_events", fail)
        judge.judge_some()
    assert finish(live.start()) == 0
    finish(judge)
    assert live.states() == {"judged": 2} and len(live.server.requests) == 2


@pytest.mark.timeout(30)
def test_a_hanging_judge_does_not_hold_up_a_shutdown(live, store):
    add(store, answered(1))
    live.server.respond = lambda _: live.stopping.set() or Raw(hang=True)
    finish(live.start())
    assert live.states() == {"not_judged": 1}


def test_review_decisions_are_labels_unless_unsure_undone_or_disputed(store):
    add(store, distinct(5))
    settle(store, Settings())
    take_in(store, Settings(), NOW)
    review_service = ReviewService(store, Settings())
    items = sorted(review_service.items(Filters()).items, key=lambda item: item.session_id)
    decisions = [["confirmed"], ["dismissed"], ["unsure"], ["confirmed", "dismissed"], ["dismissed"]]
    for item, made in zip(items, decisions, strict=True):
        for reviewer, decision in zip("ab", made, strict=False):
            expected = {"expected": {"type": "rubric", "answer": "43"}} if decision == "confirmed" else {}
            review_service.review(item.id, ReviewRequest(reviewer=reviewer, decision=decision, **expected))
    review_service.undo(items[4].id, "a")
    with store.connection() as connection:
        labels = {each.id: (each.label, each.answer, each.reference) for each in review_labels(connection, None, 10)}
        assert labels == {items[0].id: (False, "42", None), items[1].id: (True, "42", None)}
        assert review_labels(connection, "other", 10) == []


def test_the_cap_is_not_spent_on_test_traffic(live, store):
    add(store, answered(2) + [event | {"attributes": {"environment": "qa"}} for event in answered(5, CANARY)])
    assert finish(live.start()) == 2
