"""Decides the verdict from what the tests found, and words its reason."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

import humanize

from canaryloop.analysis.comparison.measurements import Measurement
from canaryloop.analysis.comparison.report import CompletionBasis, ReportWarning, Segment, Verdict
from canaryloop.analysis.metrics.definitions import format_value
from canaryloop.analysis.statistics.bounds import FEWEST_USERS

# Under these, a difference may be the doing of the clock, the pipeline or retention, and not of the canary.
_BLOCK_ROLLBACK = {"no_overlap", "backlog", "expired"}


@dataclass(frozen=True, kw_only=True)
class Findings:
    """What the tests of a comparison found."""

    measurements: Sequence[Measurement]
    canary_span: timedelta
    """How long the canary's traffic took to arrive, from which the time still needed is estimated."""
    unmeasured_guards: Sequence[str]
    segments: list[Segment]
    warnings: Sequence[ReportWarning]
    completion_basis: CompletionBasis | None
    guards_completion: bool
    shortfall: str | None
    """Why there is too little evidence of quality for a promotion, as `CompletionEvidence.shortfall` gives it."""
    lacks_evidence: bool

    @property
    def guards(self) -> list[Measurement]:
        return [each for each in self.measurements if each.result.guard]


def decide(findings: Findings, other_warnings: Sequence[ReportWarning], *, overdue: bool) -> tuple[Verdict, str]:
    """Return the verdict and its reason. `overdue` says whether the comparison's deadline has passed."""
    guards, warnings = findings.guards, [*other_warnings, *findings.warnings]
    verdict, sentences = _decide(guards, warnings, findings.canary_span, findings.shortfall)
    codes = {warning.code for warning in warnings}
    if verdict == "wait" and overdue and "backlog" not in codes:
        verdict, sentences = "inconclusive", ["The deadline has passed with no verdict.", *sentences]
    harmed = {guard.metric.key for guard in guards if guard.harm.proves_harm}
    rests_on_completion = "completion" in harmed if verdict == "rollback" else not _halts(warnings)
    if findings.completion_basis and findings.guards_completion and rests_on_completion:
        sentences.append(findings.completion_basis.description)
    if findings.unmeasured_guards and guards:
        sentences.append(f"Left out as unmeasured: {', '.join(findings.unmeasured_guards)}.")
    return verdict, " ".join(filter(None, sentences))


def describe_harm(guard: Measurement) -> str:
    """Return the sentence that says how a guard is proven harmed."""
    result, unit = guard.result, guard.metric.unit
    shown, since = result.onset or result, ""
    if result.onset:
        since = f" since about {result.onset.since:%F %H:%M} UTC"
    return (
        f"{guard.metric.key} is proven worse on the canary{since} ({format_value(shown.canary, unit)} against "
        f"{format_value(shown.control, unit)}), and the adjusted difference of "
        f"{format_value(result.difference, unit, signed=True)} is past its margin of "
        f"{format_value(result.margin, unit, signed=True).removeprefix('+')}."
    )


def _halts(warnings: Sequence[ReportWarning]) -> list[str]:
    """Return the messages of the warnings under which there is no verdict at all, not even a rollback."""
    return [warning.message for warning in warnings if warning.blocks and warning.code in _BLOCK_ROLLBACK]


def _decide(
    guards: Sequence[Measurement], warnings: Sequence[ReportWarning], span: timedelta, shortfall: str | None
) -> tuple[Verdict, list[str]]:
    if halts := _halts(warnings):
        return "wait", halts
    if harmed := [guard for guard in guards if guard.harm.proves_harm]:
        return "rollback", [describe_harm(guard) for guard in harmed]
    blocks = [warning.message for warning in warnings if warning.blocks]
    blocks += [_describe_suspect(guard) for guard in guards if guard.result.suspect]
    holding = [guard for guard in guards if guard.holds_promotion]
    open_guards = [guard for guard in holding if not guard.harm.proves_safety]
    if shortfall:
        return "wait", [*blocks, shortfall, *_describe_too_few(open_guards)]
    if not holding:
        advice = "Send turns with a cost or latency, outcomes or feedback, or choose other guards."
        return "wait", [*blocks, f"No guard that could promote is measured yet. {advice}"]
    if open_guards or blocks or shortfall is not None:
        sentences = [*blocks, *_describe_too_few(open_guards)]
        if tested := [guard for guard in open_guards if min(guard.users) >= FEWEST_USERS]:
            sentences.append(f"Not yet proven within the margin, nor past it: {_names(tested)}.")
            sentences.append(_forecast(tested, span))
        return "wait", sentences
    return "promote", [f"The canary is proven no worse than its margin on {_names(holding)}."]


def _describe_suspect(guard: Measurement) -> str:
    result, unit = guard.result, guard.metric.unit
    return (
        f"{guard.metric.key} looks worse on the canary by more than its margin ({format_value(result.canary, unit)} "
        f"against {format_value(result.control, unit)}), so promotion waits until that is proven or fades."
    )


def _describe_too_few(guards: Sequence[Measurement]) -> list[str]:
    few = [guard for guard in guards if min(guard.users) < FEWEST_USERS]
    by_count: dict[str, list[Measurement]] = {}
    for guard in few:
        control, canary = guard.measured_users
        count = f"it is measured for {control:,} on control and {canary:,} on the canary"
        if min(guard.measured_users) >= FEWEST_USERS:
            count += f", of whom {guard.users[0]:,} and {guard.users[1]:,} can be compared"
        by_count.setdefault(count, []).append(guard)
    sentences = [
        f"Too little data on {_names(same)}: a verdict needs {FEWEST_USERS} users a version in the same span of time, "
        f"and {count}."
        for count, same in by_count.items()
    ]
    if any(guard.metric.table == "sessions" for guard in few):
        sentences.append("A session counts once it is mature.")
    return sentences


def _forecast(guards: Sequence[Measurement], span: timedelta) -> str:
    """Return a sentence on how much more traffic a verdict on these guards is likely to need."""
    if narrow := [guard for guard in guards if guard.is_sampled]:
        return (
            f"More traffic will not decide {_names(narrow)}, since the tests use a sample of a fixed size. "
            "Widen the margin, raise the setting most_tested_rows, or decide by hand."
        )
    growths = [(guard.harm.growth, guard.users[1], guard.harm.past_margin) for guard in guards if guard.harm.growth]
    # One harmful guard is enough for a rollback, and a promotion waits for the slowest.
    if harmful := [each for each in growths if each[2]]:
        growth, users, _ = min(harmful)
    elif len(growths) == len(guards):
        growth, users, _ = max(growths)
    else:
        return "An estimate lies so near its margin that no date for a verdict can be given."
    more = int(float(f"{max(1, users * (growth - 1)):.2g}"))
    return (
        f"If the estimates hold, a verdict needs about {more:,} more canary users, "
        f"or {humanize.naturaldelta(span * (growth - 1))} at the pace so far."
    )


def _names(guards: Sequence[Measurement]) -> str:
    return str(humanize.natural_list([guard.metric.key for guard in guards]))
