"""Signs that the data cannot be trusted as it stands. Each message says what to do."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

import humanize
import numpy as np
from numpy.typing import NDArray

from canaryloop.analysis.backlog import Lag
from canaryloop.analysis.report import ReportWarning
from canaryloop.analysis.samples import Sample, Samples, Selection
from canaryloop.analysis.statistics import checks
from canaryloop.analysis.statistics.arrays import Flags
from canaryloop.analysis.statistics.classic import plain_values
from canaryloop.analysis.statistics.design import USER_CORRELATION
from canaryloop.store.database import Connection

EXPRESSIONS = {"sessions": {"outcome", "cost_usd", "handoff"}, "turns": {"latency_ms"}}
"""What the samples must hold."""

_COVERED = (
    ("sessions", "outcome", "a declared outcome"),
    ("sessions", "cost_usd", "a known cost"),
    ("turns", "latency_ms", "a latency"),
)


def backlog(lag: Lag) -> Iterator[ReportWarning]:
    if lag.is_backlog:
        yield ReportWarning.block(
            "backlog",
            f"Events have waited {humanize.naturaldelta(lag.waited)} to be stored or settled, and the verdict does "
            "not move until they are. Check /readyz and the service's log.",
        )


def expired(connection: Connection, selection: Selection) -> Iterator[ReportWarning]:
    """The error rates hold for data that only grows. Over a span whose start moves, each day would be a new chance."""
    until = connection.value(
        "SELECT maxOrNull(until) FROM expiries WHERE agent = {agent:String} AND version IN {versions:Array(String)}",
        agent=selection.agent,
        versions=[selection.control, selection.canary],
    )
    if until is None or (selection.since and selection.since > until):
        return
    gone = f"Sessions up to {until:%Y-%m-%d %H:%M} UTC have expired, by number_retention_days"
    if selection.since:
        advice = (
            "Count from a later time, which for a rollout means closing it and starting another, or decide by hand."
        )
        yield ReportWarning.block("expired", f"{gone}, so part of what this verdict is to count is missing. {advice}")
    else:
        yield ReportWarning.note("expired", f"{gone}, and are not counted.")


def no_overlap(samples: Samples, *, ignore_time: bool) -> Iterator[ReportWarning]:
    if ignore_time:
        yield ReportWarning.note(
            "before_after",
            "Time is ignored, so whatever else changed between the versions' runs is counted as the canary's doing. "
            "Run them side by side to be sure.",
        )
    elif any(sample.trial(ignore_time=False).ran_apart for sample in samples.values()):
        yield ReportWarning.block(
            "no_overlap",
            "The versions mostly ran at different times, so drift cannot be told from harm. "
            "Run them side by side, or accept that risk with --before-after.",
        )


def missing_signal(samples: Samples, *, ignore_time: bool) -> Iterator[ReportWarning]:
    faults = []
    for table, expression, field in _COVERED:
        rows, has = samples[table].rows, samples[table].known(expression)
        if _coverage_differs(samples[table], has, ignore_time):
            control, canary = plain_values(rows, has)
            faults.append(f"{canary:.1%} of the canary's {table} have {field}, against {control:.1%} of control's.")
    sessions = samples["sessions"]
    rows, handed_off = sessions.trial("handoff", ignore_time=ignore_time).rows, sessions.known_values("handoff") > 0
    if (overdue := checks.overdue_handoffs(rows, handed_off)) >= checks.OVERDUE_HANDOFFS:
        silence = "has stopped handing off" if handed_off[rows.canary].any() else "has never handed off"
        faults.append(f"The canary {silence}, where about {overdue:,.0f} handoffs were due.")
    if faults:
        advice = "Check that both versions report the same things. If the difference is real, decide by hand."
        yield ReportWarning.block("missing_signal", " ".join([*faults, advice]))


def outcomes_stopped(connection: Connection, selection: Selection, sessions: Sample) -> Iterator[ReportWarning]:
    """When outcomes stop on both versions, failures are inferred to be completions, and any canary looks equal."""
    declared, seconds = sessions.known("outcome"), sessions.seconds
    tenth = declared.size // 10
    if tenth < checks.OVERDUE_OUTCOMES:
        return
    lately = _share_of_highest(declared, seconds, tenth)
    if lately >= checks.COLLAPSE:
        return
    usual = max(_share_of_highest(declared, seconds.max() - seconds, tenth), declared.mean())
    if selection.since:
        before = replace(selection, since=selection.since - timedelta(days=7), until=selection.since)
        sql = f"SELECT ifNotFinite(avg(outcome IS NOT NULL), 0) FROM sessions FINAL WHERE {before.span('sessions')}"
        usual = max(usual, connection.value(sql, **before.parameters))
    if usual * tenth >= checks.OVERDUE_OUTCOMES and lately < checks.COLLAPSE * usual:
        yield ReportWarning.block(
            "missing_signal",
            f"Only {lately:.1%} of both versions' latest sessions have a declared outcome, against "
            f"{usual:.1%} before. Check what sends them. If they are only late, lengthen the maturity.",
        )


def _share_of_highest(flags: Flags, keys: NDArray[np.uint32], count: int) -> float:
    """Among that many rows with the highest keys. Rows that tie at the edge share the places that are left."""
    edge = np.partition(keys, -count)[-count]
    inside = flags[keys > edge]
    return float(inside.sum() + (count - inside.size) * flags[keys == edge].mean()) / count


def only_canary_declares(sessions: Sample, *, ignore_time: bool) -> bool:
    """Whether the canary provably declares more outcomes. Its failures are then seen where control's are not."""
    has = sessions.known("outcome")
    control, canary = plain_values(sessions.rows, has)
    return (canary or 0) > (control or 0) and _coverage_differs(sessions, has, ignore_time)


def _coverage_differs(sample: Sample, has: Flags, ignore_time: bool) -> bool:
    if has.all() or not has.any():
        return False
    trial = sample.trial(ignore_time=ignore_time)
    design = trial.design(USER_CORRELATION)
    return design is not None and checks.coverage_differs(design, trial.tested(has))


def unpriced_model(models: str) -> Iterator[ReportWarning]:
    if models:
        yield ReportWarning.note(
            "unpriced_model",
            f"No price is known for {models}, so those sessions are left out of cost. "
            "Add it under [prices] in the settings, and rebuild.",
        )


def many_scores(left_out: int) -> Iterator[ReportWarning]:
    if left_out:
        yield ReportWarning.note(
            "many_scores", f"{left_out:,} rarer scores are not shown. Name a score for what it measures, with no id."
        )
