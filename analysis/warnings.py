"""Signs that the data cannot be trusted as it stands. Each message says what to do."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import pairwise

import humanize
import numpy as np

from canaryloop.analysis.backlog import Lag
from canaryloop.analysis.measure import tested_design
from canaryloop.analysis.report import ReportWarning
from canaryloop.analysis.samples import Sample, Samples, Selection
from canaryloop.analysis.statistics import checks
from canaryloop.analysis.statistics.design import USER_CORRELATION
from canaryloop.analysis.statistics.overlap import mostly_apart, side_by_side
from canaryloop.store.database import Connection

Shares = Sequence[tuple[datetime, float]]
"""The canary's declared share from each time on, in order."""

EXPRESSIONS = {"sessions": {"outcome", "cost_usd", "handoff"}, "turns": {"latency_ms"}}
"""What the samples must hold."""

_COVERED = (
    ("sessions", "outcome", "a declared outcome"),
    ("sessions", "cost_usd", "a known cost"),
    ("turns", "latency_ms", "a latency"),
)
_MOST_MIXED = 0.05
# A share is declared a little before or after the router takes it up, and one version's events may come a little late.
_SLACK_SECONDS = 120
# For a canary that has never been seen and has no declared share.
_LEAST_SHARE = 0.01


def backlog(lag: Lag) -> Iterator[ReportWarning]:
    if lag.is_backlog:
        yield ReportWarning.block(
            "backlog",
            f"Events have waited {humanize.naturaldelta(lag.waited)} to be stored or settled, and the verdict does "
            "not move until they are. Check /readyz and the service's log.",
        )


def no_overlap(samples: Samples, *, ignore_time: bool) -> Iterator[ReportWarning]:
    if ignore_time:
        yield ReportWarning.note(
            "before_after",
            "Time is ignored, so whatever else changed between the versions' runs is counted as the canary's doing. "
            "Run them side by side to be sure.",
        )
    elif any(mostly_apart(sample.rows, side_by_side(sample.rows)) for sample in samples.values()):
        yield ReportWarning.block(
            "no_overlap",
            "The versions mostly ran at different times, so drift cannot be told from harm. "
            "Run them side by side, or accept that risk with --before-after.",
        )


def missing_signal(samples: Samples, *, ignore_time: bool) -> Iterator[ReportWarning]:
    faults = []
    for table, expression, field in _COVERED:
        rows, has = samples[table].rows, samples[table].known(expression)
        if has.all() or not has.any():
            continue
        tested, design = tested_design(rows, np.ones_like(has), USER_CORRELATION, ignore_time=ignore_time)
        if design and checks.coverage_differs(design, has[tested]):
            faults.append(
                f"{has[rows.canary].mean():.1%} of the canary's {table} have {field}, "
                f"against {has[~rows.canary].mean():.1%} of control's."
            )
    known = samples["sessions"].known("handoff")
    rows, handed_off = samples["sessions"].rows.where(known), samples["sessions"].values("handoff")[known] > 0
    if (overdue := checks.overdue_handoffs(rows, handed_off)) >= checks.OVERDUE_HANDOFFS:
        silence = "has stopped handing off" if handed_off[rows.canary].any() else "has never handed off"
        faults.append(f"The canary {silence}, where about {overdue:,.0f} handoffs were due.")
    if faults:
        advice = "Check that both versions report the same things. If the difference is real, decide by hand."
        yield ReportWarning.block("missing_signal", " ".join([*faults, advice]))


def sample_ratio(sessions: Sample, shares: Shares) -> Iterator[ReportWarning]:
    """A user's first session is a fair draw at the share of its time, whether routing is by user or by session."""
    first = np.diff(sessions.rows.user, prepend=-1) > 0
    # A rollout may start well before its canary is up.
    first &= sessions.seconds > sessions.seconds[sessions.rows.canary].min(initial=np.iinfo(np.intp).max)
    seconds, on_canary = sessions.seconds[first], sessions.rows.canary[first]
    starts = [time.timestamp() for time, _ in shares]
    for number, (start, end) in enumerate(pairwise([*starts, np.inf])):
        share = shares[number][1]
        drawn = on_canary[(seconds >= start + _SLACK_SECONDS * bool(number)) & (seconds < end - _SLACK_SECONDS)]
        if 0 < share < 1 and checks.split_differs(int(drawn.sum()), drawn.size, share, len(shares)):
            yield ReportWarning.block(
                "sample_ratio",
                f"The canary got {drawn.mean():.1%} of {drawn.size:,} new users while its declared share was "
                f"{share * 100:g}%. Check the router, and whether one version loses events.",
            )
            return


def canary_silent(turns: Sample, shares: Shares) -> Iterator[ReportWarning]:
    """Traffic is counted in visits, one user's turns within an hour, so that a chatty user is not taken for a crowd."""
    rows, seconds = turns.rows, turns.seconds
    arrives = np.any([np.diff(column, prepend=-1) != 0 for column in (rows.user, rows.canary, seconds // 3600)], axis=0)
    control, canary = seconds[arrives & ~rows.canary], seconds[arrives & rows.canary]
    odds = [share / max(1 - share, _LEAST_SHARE) for _, share in shares[-1:]]
    last = int(seconds[rows.canary].max(initial=0))
    if canary.size:
        odds.append(canary.size / max(1, np.sum((control >= canary.min() - _SLACK_SECONDS) & (control <= last))))
    since = int(np.sum(control > last + _SLACK_SECONDS))
    # A canary that is declared to have no traffic has stopped all the same, and nothing is being learnt of it.
    if since * max(min(odds, default=0), _LEAST_SHARE) >= checks.OVERDUE_VISITS:
        silence = f"none since {datetime.fromtimestamp(last, UTC):%F %T} UTC" if canary.size else "none at all"
        yield ReportWarning.block(
            "canary_silent",
            f"Control has had {since:,} more visits, and the canary {silence}. "
            "Check that it is up, gets traffic, and sends its turns under this version.",
        )


def mixed_sessions(connection: Connection, selection: Selection) -> Iterator[ReportWarning]:
    touching, mixed = connection.rows(
        f"""
        SELECT count(), countIf(has(versions, {{control:String}}))
        FROM sessions FINAL
        WHERE {selection.span("sessions")} AND has(versions, {{canary:String}})
        """,
        **selection.parameters,
    )[0]
    if mixed > _MOST_MIXED * touching:
        yield ReportWarning.block(
            "mixed_sessions",
            f"{mixed:,} of the {touching:,} sessions that touch the canary also touch control, which blurs any harm. "
            "Route by user or by session, not by request.",
        )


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
