"""The job on the real store and a receiver on loopback, with a clock that the test moves."""

from contextlib import closing
from datetime import timedelta

import pytest

from canaryloop.analysis.comparison.report import MetricResult, Onset, ReportWarning
from canaryloop.analysis.explanation.rollouts import RolloutExplainer
from canaryloop.analysis.rollouts.evaluations import Evaluation
from canaryloop.analysis.rollouts.evaluator import Evaluator
from canaryloop.analysis.rollouts.hidden import hidden_harm
from canaryloop.analysis.rollouts.models import DecisionRequest, RolloutRequest
from canaryloop.analysis.rollouts.service import Rollouts
from canaryloop.analysis.sessions.settling.settle import settle
from canaryloop.errors import UnavailableError
from canaryloop.monitoring.overview import OverviewRefresher
from canaryloop.notifications import notifier, outbox
from canaryloop.notifications.messages import verdict_message
from canaryloop.notifications.notifier import Notifier
from canaryloop.notifications.outbox import DeliveryCounts
from canaryloop.review.queue.intake import take_in
from canaryloop.review.service import ReviewService
from canaryloop.service.http.pages.advice import read_advice
from canaryloop.settings import Settings
from tests.analysis.given import AGENT, CANARY, CONTROL, NOW, START, add, sessions, turn
from tests.explanation.given import failing_tool, visits
from tests.notifications.receivers import TOKEN, receiving
from tests.review.failing import many

DOWN = (503, "", {})


class World:
    """It begins on a Monday at 08:00."""

    def __init__(self, store):
        self.store, self.now = store, NOW

    def restart(self, channel=None, **settings):
        channels = {"chat": self.receiver.channel(**channel or {})}
        self.settings = Settings(channels=channels, public_url="https://pages.test", **settings)
        self.rollouts = Rollouts(self.store, self.settings, lambda: self.now)
        self.review_service = ReviewService(self.store, self.settings, lambda: self.now)
        self.notifier = self.neighbour()

    def neighbour(self):
        return Notifier(self.rollouts, self.review_service, "chat")

    def run(self, after=0):
        """Returns the titles that arrived."""
        self.now += timedelta(seconds=after)
        before = len(self.receiver.titles)
        self.notifier.run()
        return self.receiver.titles[before:]

    def start(self, name="web", **given):
        usual = {"agent": AGENT, "control": CONTROL, "canary": CANARY, "started_at": START}
        self.rollouts.start(RolloutRequest(name=name, **usual | given))

    def measure(self, verdict, after=1, name="web"):
        self.now += timedelta(seconds=after)
        report = self.rollouts.report(name).model_copy(update={"verdict": verdict, "warnings": []})
        self.rollouts.record(self.rollouts.get(name), Evaluation(int(self.now.timestamp()), self.now, 0, report))

    def tell(self, verdict, after=1):
        self.measure(verdict, after)
        return self.run()

    def send(self, events):
        add(self.store, events, self.now)
        settle(self.store, self.settings)

    def spend(self, usd):
        self.send([turn(f"s{self.now}", time=self.now, cost_usd=usd)])
        OverviewRefresher(self.review_service).refresh()

    def tally(self):
        with self.store.connection() as connection:
            return outbox.count_deliveries(connection, ["chat"])["chat"]


@pytest.fixture
def unheard(store):
    """The channel's job has never run."""
    world = World(store)
    with receiving("webhook", lambda: world.now.timestamp()) as world.receiver:
        world.restart()
        world.start()
        yield world


@pytest.fixture
def world(unheard):
    unheard.run()
    return unheard


@pytest.mark.parametrize("attribute", [None, "customer"])
def test_a_rollback_carries_its_top_cause_but_no_value_of_an_attribute(world, monkeypatch, attribute):
    def made(failing):
        return lambda number: {"attributes": {attribute: f"firm{number % 3}"}, "completed": number % 6 >= failing}

    monkeypatch.setattr("canaryloop.analysis.explanation.rollouts._PATIENCE_SECONDS", 60)
    world.send(visits(CONTROL, 900, made(0)) + visits(CANARY, 900, made(1)) if attribute else failing_tool())
    Evaluator(world.rollouts, lambda: None).evaluate_due()
    with closing(RolloutExplainer(world.rollouts)) as explainer:
        Notifier(world.rollouts, world.review_service, "chat", explainer.top_cause).run()
    sent = str(world.receiver.taken)
    assert ("one value of the attribute customer" if attribute else "Likely cause: The tool “退款") in sent
    assert "Ledger" not in sent
    assert "firm0" not in sent


def test_a_rollback_is_sent_at_once_if_it_cannot_be_explained(world):
    world.notifier = Notifier(world.rollouts, world.review_service, "chat", lambda report: 1 / 0)
    assert world.tell("rollback") == ["Roll back: web"]


def test_a_rollback_says_what_how_sure_and_what_to_do_and_is_sent_once(world):
    world.send(sessions(CONTROL, 300, completed=0.6) + sessions(CANARY, 300, completed=0.2))
    Evaluator(world.rollouts, lambda: None).evaluate_due()
    assert world.run() == ["Roll back: web is worse on completion"]
    (body,) = world.receiver.taken
    for part in ("Send all traffic to v1", "at most 5%", "20.0% against 60.0%", "(interval -", "margin -3.0 pt"):
        assert part in body["text"]
    assert body["link"] == "https://pages.test/rollouts/web?number=1"
    assert (body["data"]["verdict"], body["data"]["previous_verdict"]) == ("rollback", "wait")
    assert world.tell("rollback") == []
    world.restart()
    assert (world.run(), world.tally()) == ([], DeliveryCounts(1, 0, 0, 0))


def guard(difference, status="undecided", **fields):
    given = {"unit": "share", "better": "lower", "guard": True, "margin": 0.02, "control": 0.1, "canary": 0.11}
    return MetricResult(difference=difference, status=status, **given | fields)


def message_on(world, verdict, **fields):
    report = world.rollouts.report("web").model_copy(update={"verdict": verdict} | fields)
    return verdict_message(report, "promote", world.now)


def test_a_rollback_names_the_main_guard_first_and_a_late_harms_own_values(world):
    signs = {key: guard(0.6, "worse", watched=True) for key in ("error", "reask", "pushback", "non_answer")}
    late = guard(0.5, "worse", onset=Onset(since=START, control=0.1, canary=0.6))
    message = message_on(world, "rollback", metrics=signs | {"cost": guard(0.01, "worse"), "handoff": late})
    assert message.title == "Roll back: web is worse on handoff, error, reask and 2 more"
    assert message.lines[5].startswith("handoff, since about 2026-09-14 08:00 UTC: 60.0% against 10.0%, difference +50")


def test_watched_guards_share_a_line_and_push_no_main_guard_out(world):
    signs = {f"sign{number}": guard(0.05, watched=True) for number in range(8)}
    message = message_on(world, "promote", metrics=signs | {"handoff": guard(0, "within_margin")})
    assert message.lines[-2].startswith("handoff: ")
    assert message.lines[-1] == f"Watched, with no harm proven: {', '.join(signs)}."


@pytest.mark.parametrize(
    ("fields", "advice"),
    [
        ({}, "Keep the share of v2 as it is"),
        ({"lacks_evidence": True}, "send outcomes or feedback"),
        ({"warnings": [ReportWarning.block("segment_harm", "")]}, "read the harmed segment's sessions"),
    ],
)
def test_the_advice_of_a_wait_fits_its_cause(world, fields, advice):
    assert advice in message_on(world, "wait", **fields).lines[2]


def test_a_harm_that_begins_after_a_decision_is_not_covered_by_it(world):
    def hidden(onset=None):
        world.now += timedelta(hours=1)
        metrics = {"handoff": guard(0.1, "worse", onset=onset and Onset(since=onset, control=0.1, canary=0.6))}
        report = world.rollouts.report("web").model_copy(update={"verdict": "rollback", "metrics": metrics})
        world.rollouts.record(world.rollouts.get("web"), Evaluation(int(world.now.timestamp()), world.now, 0, report))
        with world.store.connection() as connection:
            return hidden_harm(connection, world.rollouts.report("web"))

    hidden()
    world.rollouts.decide("web", DecisionRequest(verdict="promote", reason="It hands off sooner by design."))
    assert (hidden(), hidden(START), hidden(world.now)) == (None, None, ["handoff"])


def test_flapping_is_damped_but_never_delays_bad_news(world):
    assert world.tell("wait") == []
    told = [title for verdict in ["promote", "wait"] * 3 for title in world.tell(verdict, 600)]
    assert told == ["Promote: web", "Wait: web"]
    assert [world.tell("promote", after) for after in (1, 899, 1)] == [[], [], ["Promote: web"]]
    assert world.tell("wait") == ["Wait: web"]
    assert [world.tell("promote", after) for after in (1, 1799)] == [[], []]
    assert world.tell("rollback") == ["Roll back: web"]


def test_a_stale_verdict_is_no_change_and_a_decision_by_hand_is_one(world):
    assert world.tell("promote") == ["Promote: web"]
    assert world.run(3600) == []
    assert world.tell("promote") == []
    world.rollouts.decide("web", DecisionRequest(verdict="rollback", reason="Seen by eye."))
    assert world.run() == ["Roll back: web"]
    assert "Seen by eye." in world.receiver.texts[-1]


def test_a_rollback_under_a_promotion_by_hand_is_sent_once(world):
    world.rollouts.decide("web", DecisionRequest(verdict="promote", reason="In a hurry."))
    assert world.run() == ["Promote: web"]
    world.send(sessions(CONTROL, 300, completed=0.6) + sessions(CANARY, 300, completed=0.2))
    Evaluator(world.rollouts, lambda: None).evaluate_due()
    assert world.run() == ["Hidden rollback: web is worse on completion"]
    assert "Withdraw the decision, and send all traffic to v1" in world.receiver.texts[-1]
    world.restart()
    assert world.run() == []


def test_harm_that_was_accepted_by_hand_is_no_news_and_harm_to_another_guard_is(world):
    def harm(*guards):
        world.now += timedelta(seconds=1)
        worse = MetricResult(unit="share", better="lower", guard=True, margin=0.1, difference=0.2, status="worse")
        found = {"verdict": "rollback", "metrics": dict.fromkeys(guards, worse)}
        report = world.rollouts.report("web").model_copy(update=found)
        world.rollouts.record(world.rollouts.get("web"), Evaluation(int(world.now.timestamp()), world.now, 0, report))
        return world.run()

    def accept(reason):
        world.rollouts.decide("web", DecisionRequest(verdict="promote", reason=reason))
        return world.run()

    def page_says_hidden():
        report = world.rollouts.report("web")
        with world.store.connection() as connection:
            return "hides a measured rollback" in read_advice(connection, report).step

    assert harm("cost") == ["Roll back: web is worse on cost"]
    assert (accept("A dearer model."), harm("cost"), page_says_hidden()) == (["Promote: web"], [], False)
    assert (harm("cost", "error"), harm("cost", "error")) == (["Hidden rollback: web is worse on error"], [])
    assert page_says_hidden()
    assert (accept("Errors are retried."), harm("cost", "error"), page_says_hidden()) == ([], [], False)
    with world.store.connection() as connection:
        assert hidden_harm(connection, world.rollouts.report("web")) is None


def test_a_rollback_is_sent_though_the_next_release_has_already_closed_it(world):
    world.measure("rollback")
    world.start(canary="v3")
    assert (world.run(), world.run()) == (["Roll back: web"], [])
    assert "was closed" in world.receiver.texts[0]
    assert world.tell("rollback") == ["Roll back: web"]


def test_a_new_channel_hears_nothing_of_the_past(unheard):
    unheard.restart(budgets={AGENT: {"daily_usd": 1}})
    unheard.send(many(3))
    unheard.measure("promote")
    unheard.start("old")
    unheard.measure("rollback", name="old")
    unheard.spend(5)
    unheard.now += timedelta(hours=2)
    unheard.restart(budgets={AGENT: {"daily_usd": 1}})
    assert (unheard.run(), unheard.tell("promote"), unheard.tally()) == ([], [], DeliveryCounts(0, 0, 0, 0))
    assert unheard.tell("rollback") == ["Roll back: web"]


def test_a_rollback_between_the_start_and_a_new_channels_first_look_is_news(unheard):
    unheard.measure("rollback")
    assert unheard.run() + unheard.run() == ["Roll back: web"]


def test_a_channel_hears_only_of_its_agents_and_topics(world):
    world.measure("rollback")
    for channel, titles in [({"agents": ["other"]}, []), ({"topics": ["digest"]}, []), ({}, ["Roll back: web"])]:
        world.restart(channel)
        assert world.run() == titles


def test_retries_back_off_across_a_restart_under_one_id(world, caplog):
    world.receiver.replies = [DOWN, DOWN, (429, "", {"Retry-After": "100"})]
    world.tell("rollback")
    attempts = []
    for after in (4, 1, 9, 1, 99, 1):
        assert world.tally().pending == 1
        world.restart()
        world.run(after)
        attempts.append(len(world.receiver.requests))
    assert attempts == [1, 2, 2, 3, 3, 4]
    assert len({headers["webhook-id"] for headers in world.receiver.requests}) == 1
    assert world.tally() == DeliveryCounts(1, 3, 0, 0)
    assert "channel chat failed" in caplog.text
    assert TOKEN not in caplog.text


def test_a_message_is_given_up_after_a_day(world):
    world.restart({"topics": ["verdict"]})
    world.receiver.replies = [DOWN, DOWN]
    assert [world.tell("rollback"), world.run(86_400), world.run(600)] == [[], [], []]
    assert world.tally() == DeliveryCounts(0, 2, 1, 0)


def test_a_promotion_that_may_no_longer_hold_is_not_sent_late(world):
    world.receiver.replies = [DOWN]
    assert (world.tell("promote"), world.run(600)) == ([], [])
    assert (world.tell("rollback"), world.run(600)) == (["Roll back: web"], [])
    assert world.tally().pending == 0


@pytest.mark.parametrize(("module", "step"), [(outbox, "add_notes"), (outbox, "begin_attempt"), (notifier, "send")])
def test_two_owners_at_once_send_one_message(world, monkeypatch, module, step):
    world.restart({"topics": ["verdict"]})
    real = getattr(module, step)

    def overtaken(*arguments):
        monkeypatch.setattr(module, step, real)
        world.neighbour().run()
        return real(*arguments)

    monkeypatch.setattr(module, step, overtaken)
    assert (world.tell("rollback"), world.run(120)) == (["Roll back: web"], [])


def test_an_attempt_that_a_crash_cut_short_is_made_again(world, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(notifier, "send", lambda *_: 1 / 0)
        world.tell("rollback")
    world.restart()
    assert (world.run(59), world.run(1)) == ([], ["Roll back: web"])


def test_an_outage_of_the_store_after_sending_does_not_repeat_the_message(world, monkeypatch):
    real = outbox.record_attempt

    def failing(connection, pending, outcome, *rest):
        if outcome == "sent":
            raise UnavailableError("Down.")
        real(connection, pending, outcome, *rest)

    with monkeypatch.context() as patch, pytest.raises(UnavailableError):
        patch.setattr(outbox, "record_attempt", failing)
        world.tell("rollback")
    assert (world.run(120), world.tally()) == ([], DeliveryCounts(1, 0, 0, 0))


def test_a_budget_is_told_once_for_each_period_and_amount(world):
    told = []
    for budget, usd, after in [(10, 6, 1), (10, 6, 1), (10, 1, 1), (20, 1, 1), (20, 7, 1), (20, 21, 86_400)]:
        world.now += timedelta(seconds=after)
        world.restart({"topics": ["budget"]}, budgets={AGENT: {"daily_usd": budget}})
        world.spend(usd)
        told.append(len(world.run()))
    assert told == [0, 1, 0, 0, 1, 1]
    assert "has spent $12.00 today, against a budget of $10.00" in world.receiver.texts[0]


def test_the_digest_comes_on_monday_at_its_hour_once_and_not_for_empty_weeks(world):
    assert world.run(3600) == []
    world.send(many(3, "@all 销售额 <!channel>", minute=7 * 24 * 60))
    world.restart(review_time_zone="Asia/Shanghai")
    world.now += timedelta(days=7, hours=-8, seconds=-1)
    take_in(world.store, world.settings, world.now)
    assert (world.run(), world.run(1), world.run(1)) == ([], ["Digest of 2026-W39"], [])
    (body,) = world.receiver.taken
    assert "Sessions: 3." in body["text"]
    assert "＠all 销售额 ‹!channel›" in body["text"]
    assert body["link"] == "https://pages.test/digest?week=2026-W39"
    world.restart(review_time_zone="Asia/Shanghai")
    assert (world.run(), world.run(21 * 86_400), world.run()) == ([], ["Digest of 2026-W42"], [])
