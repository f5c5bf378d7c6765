"""Answers the controllers and pipelines that move traffic. Every gate goes through `answer_gate`."""

from typing import Literal

from pydantic import BaseModel, Field

from canaryloop.analysis.comparison.report import Verdict
from canaryloop.analysis.rollouts.models import RolloutReport

State = Literal["open", "closed", "other_canary", "reverted"]


class GateAnswer(BaseModel):
    verdict: Verdict = Field(description="Always `wait` if `state` is `closed` or `other_canary`.")
    reason: str
    state: State = Field(
        description="`other_canary` if the rollout is not of the canary that was asked about. Only Flagger's hooks get "
        "`reverted`, with the verdict `rollback`."
    )
    rollout: str
    number: int
    canary: str = Field(description="The rollout's canary.")


def answer_gate(report: RolloutReport, canary: str | None = None) -> GateAnswer:
    """Answer for the release of `canary`. A blank version, as from an unfilled template, matches no rollout."""
    state, verdict, reason = _answer(report, canary)
    return GateAnswer(
        verdict=verdict, reason=reason, state=state, rollout=report.rollout, number=report.number, canary=report.canary
    )


def _answer(report: RolloutReport, canary: str | None) -> tuple[State, Verdict, str]:
    if canary is not None and canary.strip() != report.canary:
        reason = f"The rollout {report.rollout!r} is of the canary {report.canary!r}, not {canary!r}."
        return "other_canary", "wait", f"{reason} Start a rollout for this release."
    if report.closed_at:
        reason = f"The rollout {report.rollout!r} was closed at {report.closed_at:%Y-%m-%d %H:%M:%S} UTC."
        return "closed", "wait", f"{reason} Start a rollout for this release."
    # A person's decision does not rest on the numbers, and is needed most when they are missing.
    if report.verdict == "promote" and report.override is None:
        doubts = [warning.message for warning in report.warnings if warning.code in ("backlog", "stale")]
        if doubts or report.stale:
            return "open", "wait", " ".join(["The last verdict was promote, but its numbers are not current.", *doubts])
    return "open", report.verdict, report.reason
