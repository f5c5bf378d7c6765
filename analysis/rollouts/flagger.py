"""Starts and closes rollouts by the phases of a Flagger Canary."""

from contextlib import suppress

from canaryloop.analysis.rollouts.models import Rollout, RolloutRequest
from canaryloop.analysis.rollouts.service import Rollouts, Started
from canaryloop.errors import NotFoundError

_PROMOTED_BY_PHASE = {"Succeeded": True, "Failed": False}


def start_release(rollouts: Rollouts, request: RolloutRequest, phase: str, by: str | None) -> Started:
    """Start the rollout of a release. Flagger repeats this call, and gives the share only once traffic flows."""
    with suppress(NotFoundError):
        _close_left_over(rollouts, request, phase, by)
    started = rollouts.start(request, by)
    if request.share is not None and started.rollout.share is None:
        rollouts.set_share(request.name, request.share, canary=request.canary, by=by)
        return rollouts.start(request, by)
    return started


def close_release(rollouts: Rollouts, name: str, canary: str | None, phase: str, by: str | None) -> Rollout:
    reason = f"Flagger ended the release in the phase {phase}." if phase else "Flagger ended the release."
    return rollouts.close(name, canary=canary, promoted=_PROMOTED_BY_PHASE.get(phase), reason=reason, by=by)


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
