"""Says how urgent a rollout is, and what to do about it."""

import shlex
from dataclasses import dataclass
from enum import IntEnum

from canaryloop.analysis.comparison.obstacles import find_obstacle, has_wrong_name
from canaryloop.analysis.comparison.report import Report
from canaryloop.analysis.rollouts.hidden import hidden_harm
from canaryloop.analysis.rollouts.models import RolloutReport
from canaryloop.service.http.pages.times import time_text
from canaryloop.store.database import Connection


class Urgency(IntEnum):
    """How soon a rollout needs a person. The most urgent sorts first."""

    HARM = 0
    ATTENTION = 1
    WAITING = 2
    FINE = 3
    OVER = 4


@dataclass(frozen=True)
class Advice:
    """The next step that a page recommends."""

    urgency: Urgency
    step: str
    detail: str
    command: tuple[str, ...] = ()
    """The arguments of `canaryloop rollout` that take the step, without the rollout's name."""
    to_doctor: bool = False
    """Whether the doctor's page helps more than the canary's bad sessions do."""

    @property
    def tone(self) -> str:
        return ("bad", "warn", "info", "good", "")[self.urgency]


def advise(report: Report) -> Advice:
    """Advise from the verdict alone, as for a comparison that belongs to no rollout."""
    control, canary = report.control, report.canary
    if report.verdict == "rollback":
        detail = "canaryloop moves no traffic: check that your router has."
        return Advice(Urgency.HARM, f"Send all traffic back to {control}.", detail, ("close", "--not-promoted"))
    if report.verdict == "inconclusive" and not has_wrong_name(report):
        detail = f"The data proves neither harm nor safety. If in doubt, keep {control}."
        return Advice(Urgency.ATTENTION, "Decide by hand.", detail, ("decide", "rollback", "--reason", "Inconclusive"))
    if obstacle := find_obstacle(report):
        return Advice(Urgency.ATTENTION, obstacle.step, obstacle.detail, to_doctor=obstacle.in_events)
    if report.verdict == "promote":
        detail = "While it is watched, a rollback can still follow."
        return Advice(Urgency.FINE, f"Give {canary} more traffic, or all of it.", detail, ("close", "--promoted"))
    return Advice(Urgency.WAITING, "Leave the traffic as it is.", "No harm is proven, and no safety yet.")


def read_advice(connection: Connection, report: RolloutReport) -> Advice:
    hides_rollback = not report.closed_at and hidden_harm(connection, report) is not None
    return advise_on_rollout(report, hides_rollback=hides_rollback)


def advise_on_rollout(report: RolloutReport, *, hides_rollback: bool = False) -> Advice:
    """Advise on a rollout. `hides_rollback` means harm proven after a decision by hand: earlier harm is accepted."""
    if report.closed_at:
        return Advice(Urgency.OVER, "Nothing: this rollout is closed.", "This is its last report.")
    override = report.override
    if hides_rollback:
        step = f"Check the decision by hand: it hides a measured rollback of {report.canary}."
        command = ("decide", "withdraw", "--reason", "A rollback was measured")
        return Advice(Urgency.HARM, step, "The gates follow the decision until it is withdrawn.", command)
    if report.stale and report.verdict != "rollback":
        detail = "Evaluation has stopped, so a harm would go unseen."
        return Advice(Urgency.ATTENTION, "Move no traffic, and get evaluation going again.", detail)
    if override and override.verdict != "rollback":
        urgency = min(advise(report).urgency, Urgency.WAITING)
        command = ("decide", "withdraw", "--reason", "Back to the measured verdict")
        detail = "The gates follow it until it is withdrawn, even if a rollback is measured."
        if override.measured_verdict == "rollback":
            detail = "It accepts the harm that was measured before it. The gates follow it until it is withdrawn."
        return Advice(urgency, f"Follow the decision by hand, which is to {override.verdict}.", detail, command)
    if report.is_before_start and report.verdict == "wait" and not has_wrong_name(report):
        step = f"Nothing yet: it begins at {time_text(report.started_at)}."
        return Advice(Urgency.WAITING, step, "Traffic from before then does not count.")
    return advise(report)


def command_line(advice: Advice, report: RolloutReport, url: str) -> str:
    """Return the step's POSIX command. It names the canary, so that from an old tab it cannot touch a new release."""
    verb, *rest = advice.command
    return shlex.join(["canaryloop", "rollout", verb, report.rollout, *rest, "--canary", report.canary, "--url", url])
