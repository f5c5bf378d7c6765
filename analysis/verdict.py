"""The verdict, and the sentence that says why."""

from collections.abc import Sequence
from datetime import timedelta

import humanize

from canaryloop.analysis.measure import Measurement
from canaryloop.analysis.metrics import format_value
from canaryloop.analysis.report import ReportWarning, Verdict
from canaryloop.analysis.statistics.bounds import FEWEST_USERS

# Under these, a difference may be the doing of the clock, the pipeline or retention, and not of the canary.
_BLOCK_ROLLBACK = {"no_overlap", "backlog", "expired"}


def decide(
    guards: Sequence[Measurement],
    unmeasured: Sequence[str],
    warnings: Sequence[ReportWarning],
    *,
    span: timedelta,
    overdue: bool = False,
) -> tuple[Verdict, str]:
    """`span` is how long the canary's traffic took to arrive, from which the time still needed is estimated."""
    verdict, sentences = _decide(guards, warnings, span)
    codes = {warning.code for warning in warnings}
    if verdict == "wait" and overdue and "backlog" not in codes:
        verdict, sentences = "inconclusive", ["The deadline has passed with no verdict.", *sentences]
    if verdict != "rollback" and "segment_harm" in codes:
        sentences.append("But a segment is proven harmed: see the warnings.")
    if unmeasured and guards:
        sentences.append(f"Left out as unmeasured: {', '.join(unmeasured)}.")
    return verdict, " ".join(sentences)


def describe_harm(guard: Measurement) -> str:
    result, unit = guard.result, guard.metric.unit
    return (
        f"{guard.metric.key} is proven worse on the canary ({format_value(result.canary, unit)} against "
        f"{format_value(result.control, unit)}), and the difference of "
        f"{format_value(result.difference, unit, signed=True)} is past its margin of "
        f"{format_value(result.margin, unit, signed=True).removeprefix('+')}."
    )


def _decide(
    guards: Sequence[Measurement], warnings: Sequence[ReportWarning], span: timedelta
) -> tuple[Verdict, list[str]]:
    if halts := [warning.message for warning in warnings if warning.blocks and warning.code in _BLOCK_ROLLBACK]:
        return "wait", halts
    if harmed := [guard for guard in guards if guard.harm.proves_harm]:
        return "rollback", [describe_harm(guard) for guard in harmed]
    blocks = [warning.message for warning in warnings if warning.blocks]
    holding = [guard for guard in guards if guard.metric.holds_promotion]
    if not holding:
        advice = "Send turns with a cost or latency, outcomes or feedback, or choose other guards."
        return "wait", [*blocks, f"No guard that could promote is measured yet. {advice}"]
    open_guards = [guard for guard in holding if not guard.harm.proves_safety]
    if open_guards or blocks:
        return "wait", [*blocks, *_describe_missing(open_guards, span)]
    return "promote", [f"The canary is proven no worse than its margin on {_names(holding)}."]


def _describe_missing(guards: Sequence[Measurement], span: timedelta) -> list[str]:
    sentences = []
    if few := [guard for guard in guards if min(guard.users) < FEWEST_USERS]:
        control, canary = min((guard.users for guard in few), key=min)
        sentences.append(
            f"Too little data on {_names(few)}: a verdict needs {FEWEST_USERS} users a version in the same span of "
            f"time, and there are {control:,} on control and {canary:,} on the canary."
        )
        if any(guard.metric.table == "sessions" for guard in few):
            sentences.append("A session counts once it is mature.")
    if tested := [guard for guard in guards if min(guard.users) >= FEWEST_USERS]:
        sentences += [f"Not yet proven within the margin, nor past it: {_names(tested)}.", _forecast(tested, span)]
    return sentences


def _forecast(guards: Sequence[Measurement], span: timedelta) -> str:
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
