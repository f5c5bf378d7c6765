"""Rollouts on the real store and engine, with a clock that the test moves."""

from datetime import timedelta
from functools import partial

from canaryloop.analysis.rollouts.evaluator import Evaluator
from canaryloop.analysis.rollouts.models import DecisionRequest, RolloutRequest
from canaryloop.analysis.rollouts.service import Rollouts
from canaryloop.analysis.sessions.settling.settle import settle
from tests.analysis.given import AGENT, CANARY, CONTROL, NOW, SETTINGS, START, add, sessions


class Process:
    """What one service holds. A second one on the same store is a restart, or a neighbour."""

    def __init__(self, store, now=NOW, settings=SETTINGS):
        self.store, self.now, self.stalled_since = store, now, None
        self.settle = partial(settle, store, settings)
        self.rollouts = Rollouts(store, settings, lambda: self.now, settle=self.settle)
        self.evaluator = Evaluator(self.rollouts, lambda: self.settle(), lambda: self.stalled_since)

    def start(self, name="web", **given):
        usual = {"agent": AGENT, "control": CONTROL, "canary": CANARY, "started_at": START}
        return self.rollouts.start(RolloutRequest(name=name, **usual | given))

    def decide(self, verdict, reason="Seen by eye.", **given):
        return self.rollouts.decide("web", DecisionRequest(verdict=verdict, reason=reason, **given))

    def report(self, after=0):
        self.now += timedelta(seconds=after)
        return self.rollouts.report("web")

    def evaluate(self, after=10):
        self.now += timedelta(seconds=after)
        self.evaluator.evaluate_due()
        return self.report()

    def actions(self, number=None):
        return [action.action for action in self.rollouts.history("web", number).actions]


def traffic(store, completed, revision=0):
    """Control completes 60% of its sessions. A greater revision replaces what was sent before."""
    events = sessions(CONTROL, 300, completed=0.6) + sessions(CANARY, 300, completed=completed)
    add(store, [event | {"revision": revision} for event in events])


good, bad = partial(traffic, completed=0.95), partial(traffic, completed=0.2)


def codes(report):
    return [warning.code for warning in report.warnings]


def meanwhile(monkeypatch, module, name, interruption):
    """Run `interruption` once, just before the next call of a function."""
    real = getattr(module, name)

    def interrupted(*arguments, **keywords):
        monkeypatch.setattr(module, name, real)
        interruption()
        return real(*arguments, **keywords)

    monkeypatch.setattr(module, name, interrupted)
