"""The verdict, and the sentence that says why."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

import humanize

from canaryloop.analysis.measure import FEWEST_USERS, Measurement
from canaryloop.analysis.metrics import format_value
from canaryloop.analysis.report import ReportWarning, Verdict

# Under these, a difference may be the clock's doing and not the canary's.
_BLOCK_ROLLBACK = {"no_overlap"}


@dataclass(frozen=True)
class Decision:
    verdict: Verdict
    reason: str


def decide(
    guards: Sequence[Measurement], unmeasured: Sequence[str], warnings: Sequence[ReportWarning], span: timedelta
) -> Decision:
    """`span` is how long the tested traffic took to arrive, from which the time still needed is estimated."""
    verdict, reason = _decide(guards, warnings, span)
    if unmeasured:
        reason += f" Left out, as the agent has never sent what they need: {', '.join(unmeasured)}."
    return Decision(verdict, reason)


def proves_harm(guard: Measurement) -> bool:
    harm = guard.harm
    return harm is not None and harm.margin is not None and harm.lower > 0 and harm.difference > harm.margin


def _decide(guards: Sequence[Measurement], warnings: Sequence[ReportWarning], span: timedelta) -> tuple[Verdict, str]:
    if halts := [warning.message for warning in warnings if warning.code in _BLOCK_ROLLBACK]:
        return "wait", " ".join(halts)
    if harmed := [guard for guard in guards if proves_harm(guard)]:
        return "rollback", " ".join(map(_describe_harm, harmed))
    holding = [guard for guard in guards if guard.metric.holds_promotion]
    if not holding:
        return "wait", "No guard that could promote is measured. Send outcomes, feedback, cost or latency."
    open_guards = [guard for guard in holding if guard.result.status not in ("better", "within_margin")]
    blocks = [warning.message for warning in warnings if warning.blocks]
    if open_guards or blocks:
        return "wait", " ".join([*blocks, *_describe_missing(open_guards, span)])
    return "promote", f"The canary is proven no worse than its margin on {_names(holding)}."


def _describe_harm(guard: Measurement) -> str:
    result, unit = guard.result, guard.metric.unit
    return (
        f"{guard.metric.key} is proven worse on the canary ({format_value(result.canary, unit)} against "
        f"{format_value(result.control, unit)}), and the difference of "
        f"{format_value(result.difference, unit, signed=True)} is past its margin of "
        f"{format_value(result.margin, unit, signed=True).removeprefix('+')}."
    )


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
    tested = [guard for guard in guards if min(guard.users) >= FEWEST_USERS]
    if not tested:
        return sentences
    sentences.append(f"Not yet proven within the margin, nor past it: {_names(tested)}.")
    growths = [(guard.harm.growth, guard) for guard in tested if guard.harm and guard.harm.growth]
    # One harmful guard is enough for a rollback, and a promotion waits for the slowest.
    if harmful := [pair for pair in growths if _past_margin(pair[1])]:
        growth, guard = min(harmful, key=lambda pair: pair[0])
    elif len(growths) == len(tested):
        growth, guard = max(growths, key=lambda pair: pair[0])
    else:
        return [*sentences, "An estimate lies so near its margin that no date for a verdict can be given."]
    users = int(float(f"{max(1, guard.users[1] * (growth - 1)):.2g}"))
    sentences.append(
        f"If the estimates hold, a verdict needs about {users:,} more canary users, "
        f"or {humanize.naturaldelta(span * (growth - 1))} at the pace so far."
    )
    return sentences


def _past_margin(guard: Measurement) -> bool:
    return guard.harm is not None and guard.harm.margin is not None and guard.harm.difference > guard.harm.margin


def _names(guards: Sequence[Measurement]) -> str:
    return str(humanize.natural_list([guard.metric.key for guard in guards]))
