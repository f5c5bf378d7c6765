"""Keeps the reasons for a verdict from a caller who may not read conversations.

A reason can quote session ids and the values of any attribute, and whoever starts a rollout chooses that attribute
with `by` or `where`. A person's reason for a decision can quote anything.
"""

from canaryloop.analysis.rollouts.gate import GateAnswer
from canaryloop.analysis.rollouts.models import Rollout
from canaryloop.service.http.access.caller import Caller

_WITHHELD = {"reason": "The reason is in the rollout's report, which needs the role read."}


def answer_for(caller: Caller, answer: GateAnswer) -> GateAnswer:
    """Return a gate's answer as this caller may see it. Only an open rollout's reason comes from its report."""
    return answer if "read" in caller.roles or answer.state != "open" else answer.model_copy(update=_WITHHELD)


def rollout_for(caller: Caller, rollout: Rollout) -> Rollout:
    """Return a rollout as this caller may see it."""
    if "read" in caller.roles:
        return rollout
    verdicts = {"rollback": rollout.rollback, "decision": rollout.decision}
    return rollout.model_copy(update={key: each.model_copy(update=_WITHHELD) for key, each in verdicts.items() if each})
