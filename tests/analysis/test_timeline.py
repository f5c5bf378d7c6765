"""A rollout's history by the time of its events."""

from contextlib import closing
from datetime import timedelta

import pytest

from canaryloop.analysis.comparison.compare import compare
from canaryloop.analysis.comparison.options import Options
from canaryloop.analysis.rollouts import timeline
from canaryloop.analysis.rollouts.evaluator import Evaluator
from canaryloop.analysis.rollouts.models import RolloutRequest
from canaryloop.analysis.rollouts.service import Rollouts
from canaryloop.analysis.sessions.settling.settle import settle
from tests.analysis.given import AGENT, CANARY, CONTROL, SETTINGS, START, add, at, sessions

EVENTS = sessions(CONTROL, 300, completed=0.9) + sessions(CANARY, 300, completed=0.4)
LAST = max(each["time"] for each in EVENTS if each["type"] == "turn")
VERSIONS = {"agent": AGENT, "control": CONTROL, "canary": CANARY}


def timeline_after(store, looks, monkeypatch):
    """Evaluate a rollout at each time on the events that had come by then, and return its timeline."""
    monkeypatch.setattr(timeline, "_LONGEST_WAIT_SECONDS", 100)
    for now in looks:
        rollouts = Rollouts(store, SETTINGS, lambda now=now: now)
        rollouts.start(RolloutRequest(name="r", started_at=START, **VERSIONS))
        add(store, [each for each in EVENTS if each["time"] <= now], now)
        settle(store, SETTINGS)
        Evaluator(rollouts, lambda: None).evaluate_due()
    with closing(timeline.Timelines(store, SETTINGS, lambda: now)) as timelines:
        return timelines.of(rollouts.history("r"))


def test_a_backdated_rollout_has_a_history_over_the_span_of_its_events(store, monkeypatch):
    later = LAST + timedelta(days=30)
    drawn = timeline_after(store, [later, later + timedelta(hours=1)], monkeypatch)
    times, users = [each.time for each in drawn.points], [each.users.canary for each in drawn.points]
    assert (times, users) == (sorted(set(times)), sorted(set(users)))
    assert (len(times), times[0] > START, times[-1], users[-1]) == (7, True, LAST, 300)
    assert drawn.rollback_at == next(each.time for each in drawn.points if each.verdict == "rollback") < LAST
    then = compare(store, SETTINGS, options=Options(since=START, until=times[3]), now=later, **VERSIONS)
    assert drawn.points[3].guards["completion"].interval == pytest.approx(then.metrics["completion"].interval)


def test_a_rollout_that_was_watched_from_its_start_shows_what_was_measured(store, monkeypatch):
    looks = [at(45), at(300), LAST + timedelta(minutes=1)]
    assert [each.time for each in timeline_after(store, looks, monkeypatch).points] == [*looks[:2], LAST]
