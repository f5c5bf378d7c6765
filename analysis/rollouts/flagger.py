"""Starts, answers and closes rollouts by the phases of a Flagger Canary.

Flagger does not count a return to the promoted spec as a change. A release that is reverted goes on, and its hooks then
name the stable version as the canary. Only the `rollback` hook can end it.
"""

from contextlib import suppress

from canaryloop.analysis.rollouts.control import find_serving
from canaryloop.analysis.rollouts.gate import GateAnswer, answer_gate
from canaryloop.analysis.rollouts.models import Rollout, RolloutRequest
from canaryloop.analysis.rollouts.service import Rollouts, Started
from canaryloop.analysis.sessions.traffic_filter import choose_traffic
from canaryloop.errors import NotFoundError

_PROMOTED_BY_PHASE = {"Succeeded": True, "Failed": False}
# In these phases the release has passed `confirm-rollout`, where a deliberate one gets a rollout of its own.
_UNDER_WAY = ("Progressing", "WaitingPromotion")


def start_release(rollouts: Rollouts, request: RolloutRequest, phase: str, by: str | None) -> Started:
    """Start the rollout of a release. Flagger repeats this call, and gives the share only once traffic flows.

    A reverted release starts nothing, and closes the open rollout. It is let through to reach the `rollback` hook.
    """
    with suppress(NotFoundError):
        _close_left_over(rollouts, request, phase, by)
        if _is_reverted(rollouts, latest := rollouts.get(request.name), request, phase):
            return Started(_close_reverted(rollouts, latest, by), False, [_describe_revert(request.canary)])
    started = rollouts.start(request, by)
    if request.share is not None and started.rollout.share is None:
        rollouts.set_share(request.name, request.share, canary=request.canary, by=by)
        return rollouts.start(request, by)
    return started


def answer_release(rollouts: Rollouts, name: str, canary: str | None, phase: str) -> GateAnswer:
    """Return the gate's answer, or `rollback` for a release that was reverted."""
    answer = answer_gate(rollouts.report(name), canary)
    if canary and answer.state != "open" and phase in _UNDER_WAY and canary == _stable_version(rollouts.get(name)):
        reverted = {"verdict": "rollback", "state": "reverted", "reason": _describe_revert(canary)}
        return answer.model_copy(update=reverted)
    return answer


def close_release(rollouts: Rollouts, name: str, canary: str | None, phase: str, by: str | None) -> Rollout:
    """Close the rollout of the release that Flagger has ended."""
    if phase == "Failed" and canary == (latest := rollouts.get(name)).control:
        return _close_reverted(rollouts, latest, by)
    promoted = _PROMOTED_BY_PHASE.get(phase)
    return rollouts.close(name, canary=canary, promoted=promoted, reason=_describe_end(phase), by=by)


def _close_left_over(rollouts: Rollouts, request: RolloutRequest, phase: str, by: str | None) -> None:
    """Close the last release's rollout if an outage swallowed its close, so that a retry gets no old verdict.

    Before a release, Flagger's phase still says how the last one ended. If the start had to be repeated, the phase is
    Waiting, in which no traffic is routed. A rollout whose canary has already served is then the last release's.
    """
    if phase in _PROMOTED_BY_PHASE:
        close_release(rollouts, request.name, None, phase, by)
    elif phase == "Waiting":
        report = rollouts.report(request.name)
        if report.arms.canary.turns and request.started_at is None:
            close_release(rollouts, request.name, report.canary, "", by)


def _is_reverted(rollouts: Rollouts, latest: Rollout, request: RolloutRequest, phase: str) -> bool:
    """Return whether a start names the stable version.

    A release that is still Waiting may be a deliberate one, of a version that was replaced without our knowing. So the
    traffic since the last close must agree.
    """
    if (request.agent, request.canary) != (latest.agent, _stable_version(latest)):
        return False
    if phase != "Waiting":
        return phase in _UNDER_WAY
    rollouts.settle()
    with rollouts.store.connection() as connection:
        traffic = choose_traffic(connection, rollouts.settings, request.agent, request.where)
        return find_serving(connection, latest, traffic, rollouts.clock()) == request.canary


def _stable_version(latest: Rollout) -> str:
    """Return the version of Flagger's primary pods. Closing a rollout by hand promotes nothing there."""
    return latest.canary if latest.close_reason == _describe_end("Succeeded") else latest.control


def _close_reverted(rollouts: Rollouts, rollout: Rollout, by: str | None) -> Rollout:
    reason = _describe_revert(rollout.control)
    return rollouts.close(rollout.name, canary=rollout.canary, promoted=False, reason=reason, by=by)


def _describe_revert(stable: str) -> str:
    return f"The release was reverted to {stable}, which is already serving."


def _describe_end(phase: str) -> str:
    return f"Flagger ended the release in the phase {phase}." if phase else "Flagger ended the release."
