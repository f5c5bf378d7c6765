from datetime import UTC, datetime
from itertools import product

import pytest

from canaryloop.analysis.comparison.report import Arm, Arms, ReportWarning
from canaryloop.analysis.rollouts.gate import answer_gate
from canaryloop.analysis.rollouts.models import Override, RolloutReport

NOW = datetime(2026, 9, 14, 8, tzinfo=UTC)
VERDICTS = ["promote", "rollback", "wait", "inconclusive"]
DOUBTS = [{"stale": True}, {"warnings": [ReportWarning(code="backlog", blocks=True, message="Events are waiting.")]}]


def report(verdict, *, by_hand=False, **changes):
    arm = Arm(users=0, sessions=0, turns=0, immature_sessions=0, unknown_cost_share=None)
    override = None
    if by_hand:
        override = Override(
            verdict=verdict, reason="Why.", by=None, at=NOW, measured_verdict="wait", measured_reason=""
        )
    fields = {"agent": "bi", "control": "a", "canary": "b", "verdict": verdict, "reason": "Why.", "alpha": 0.05}
    fields |= {"arms": Arms(control=arm, canary=arm), "metrics": {}, "warnings": [], "segments": []}
    fields |= {"rollout": "bi", "number": 1}
    fields |= {"started_at": NOW, "share": None, "evaluated_at": NOW, "stale": False, "rollback_at": None}
    return RolloutReport(**fields | {"closed_at": None, "override": override} | changes)


@pytest.mark.parametrize(("verdict", "canary"), list(product(VERDICTS, [None, "b", " b\n"])))
def test_an_open_rollout_of_this_canary_gives_its_verdict(verdict, canary):
    answer = answer_gate(report(verdict), canary)
    assert (answer.state, answer.verdict, answer.reason) == ("open", verdict, "Why.")


@pytest.mark.parametrize(("verdict", "by_hand"), list(product(VERDICTS[:2], [False, True])))
def test_a_closed_rollout_or_another_canarys_moves_no_traffic(verdict, by_hand):
    closed = answer_gate(report(verdict, by_hand=by_hand, closed_at=NOW), "b")
    assert (closed.state, closed.verdict) == ("closed", "wait")
    for canary in ("c", "B", "", " "):
        other = answer_gate(report(verdict, by_hand=by_hand), canary)
        assert (other.state, other.verdict) == ("other_canary", "wait")


@pytest.mark.parametrize("doubt", DOUBTS)
def test_old_numbers_never_promote_and_do_not_undo_a_rollback_or_a_decision(doubt):
    assert answer_gate(report("promote", **doubt)).verdict == "wait"
    assert answer_gate(report("rollback", **doubt)).verdict == "rollback"
    assert answer_gate(report("promote", by_hand=True, **doubt)).verdict == "promote"
