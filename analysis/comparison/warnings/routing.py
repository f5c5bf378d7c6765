"""Warns of traffic that does not reach the two versions as it should."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import pairwise

import humanize
import numpy as np

from canaryloop.analysis.comparison.measurements import Measurement
from canaryloop.analysis.comparison.report import ReportWarning
from canaryloop.analysis.comparison.samples import Sample, Samples, Selection, time_text
from canaryloop.analysis.statistics import checks
from canaryloop.analysis.statistics.arrays import Flags
from canaryloop.analysis.statistics.bounds import FEWEST_USERS
from canaryloop.analysis.statistics.classic import plain_value
from canaryloop.store.database import Connection

Shares = Sequence[tuple[datetime, float]]
"""The canary's declared share from each time on, in order."""

MOST_MIXED = 0.05
_MOST_UNTESTED = 0.02
_UNTESTED_ERRORS = 3
# A share is declared a little before or after the router takes it up, and one version's events may come a little late.
_SLACK_SECONDS = 120
# For a canary that has never been seen and has no declared share.
_LEAST_SHARE = 0.01


def no_overlap(samples: Samples, *, ignore_time: bool) -> Iterator[ReportWarning]:
    """Yield a block if the versions mostly ran at different times, or a note if time is ignored."""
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


def sample_ratio(sessions: Sample, shares: Shares) -> Iterator[ReportWarning]:
    """Yield a block if the canary has not had its declared share.

    A user's first session is a fair draw at the share of its time. Where routing is by session, so is every session.
    """
    rows, seconds = sessions.rows, sessions.seconds
    first = np.diff(rows.user, prepend=rows.user[:1] - 1) > 0
    # A rollout may start well before its canary is up.
    begun = seconds > seconds[rows.canary].min(initial=np.iinfo(seconds.dtype).max)
    for number, (start, end) in enumerate(pairwise([*(time.timestamp() for time, _ in shares), np.inf])):
        share = shares[number][1]
        stretch = begun & (seconds >= start + _SLACK_SECONDS * bool(number)) & (seconds < end - _SLACK_SECONDS)
        by_session = checks.routed_by_session(rows.where(stretch))
        drawn = rows.canary[stretch if by_session else stretch & first]
        if checks.split_differs(int(drawn.sum()), drawn.size, share, len(shares)):
            yield ReportWarning.block(
                "sample_ratio",
                f"The canary got {drawn.mean():.1%} of {drawn.size:,} {'sessions' if by_session else 'new users'} "
                f"while its declared share was {share * 100:g}%. "
                "Check the router, and whether one version loses events.",
            )
            return


def canary_silent(turns: Sample, shares: Shares, now: datetime | None = None) -> Iterator[ReportWarning]:
    """Yield a block if control has traffic and the canary has stopped, or never began."""
    # A canary that is declared to have no traffic has stopped all the same, and nothing is being learnt of it.
    if silence := _silence(turns, now, canary=True, share=shares[-1][1] if shares else None):
        visits, last = silence
        since = f"since {time_text(last)}" if last else "at all"
        yield ReportWarning.block(
            "canary_silent",
            f"Control has had {visits:,} more visits, and the canary none {since}. "
            "Check that it is up, gets traffic, and sends its turns under this version.",
        )


def untested_traffic(
    samples: Samples, guards: Sequence[Measurement], now: datetime, *, ignore_time: bool
) -> Iterator[ReportWarning]:
    """Yield warnings on the canary's traffic from times when control had none.

    That traffic cannot be tested. It holds a promotion if it did worse than the canary's other traffic.
    """
    last = np.inf
    if (silence := _silence(samples["turns"], now, canary=False, share=None)) and silence[1]:
        last = silence[1]
        worse = _worse_guards(samples, guards, {table: each.seconds > last for table, each in samples.items()}, 0)
        yield ReportWarning(
            code="control_silent",
            blocks=bool(worse),
            message=f"Control has had no turn since {time_text(silence[1])}, so nothing after that is tested"
            + (f", and the canary's {worse} got worse by more than the margin. " if worse else ". ")
            + "Keep some traffic on control, or close the rollout.",
        )
    parts = {}
    for table, sample in samples.items():
        untested = sample.trial(ignore_time=ignore_time).untested
        parts[table] = np.zeros_like(sample.rows.canary) if untested is None else untested & (sample.seconds <= last)
    sizes, count = samples["turns"].sizes, samples["turns"].estimate_count(parts["turns"])[1]
    if sizes[0] and count >= max(FEWEST_USERS, _MOST_UNTESTED * sizes[1]):
        worse = _worse_guards(samples, guards, parts, _UNTESTED_ERRORS)
        yield ReportWarning(
            code="untested_traffic",
            blocks=bool(worse),
            message=f"{count:,} of the canary's {sizes[1]:,} turns are from times when control had none, so they "
            + (f"are not tested, and their {worse} is worse by more than the margin. " if worse else "are not tested. ")
            + "If both versions were running then, check the clock and the time zone of each of the canary's hosts.",
        )


def _worse_guards(samples: Samples, guards: Sequence[Measurement], parts: Mapping[str, Flags], errors: float) -> str:
    """List the guards on which a part of the canary's rows is worse than its others, by more than the margin.

    The difference must also exceed `errors` standard errors.
    """
    worse = []
    for guard in guards:
        metric, sample = guard.metric, samples[guard.metric.table]
        known, part = sample.known(metric.value) & sample.rows.canary, parts[metric.table]
        values, sizes = sample.values(metric.value), sample.values(metric.per) if metric.per else None
        others, own = (
            plain_value(values[rows], None if sizes is None else sizes[rows], metric.quantile)
            for rows in (known & ~part, known & part)
        )
        if others is None or own is None or guard.harm.margin is None:
            continue
        compared = values > others if metric.quantile else values
        harm, rise = own - others, compared[known & part].mean() - compared[known & ~part].mean()
        harm, rise = (-harm, -rise) if metric.better == "higher" else (harm, rise)
        # Watched signs are many and often rare, so one of them would always look worse by chance.
        needed = errors if guard.holds_promotion else _UNTESTED_ERRORS
        noise = needed * compared[known].std() / np.sqrt(np.count_nonzero(known & part))
        if harm > guard.harm.margin and (not needed or rise > noise):
            worse.append(metric.key)
    return str(humanize.natural_list(worse)) if worse else ""


def _silence(turns: Sample, now: datetime | None, *, canary: bool, share: float | None) -> tuple[int, int] | None:
    """If a version has stopped while the other goes on, return the other's visits since, and the second it stopped.

    A visit is one user's turns within an hour, so that a chatty user is not taken for a crowd.
    """
    rows, seconds = turns.rows, turns.seconds
    # One turn from a clock that runs ahead must not hide a silence for hours.
    past = seconds <= (now.timestamp() + _SLACK_SECONDS if now else np.inf)
    its_own = past & (rows.canary == canary)
    if np.any(its_own & (seconds >= int(seconds.max(where=past, initial=0)) - _SLACK_SECONDS)):
        return None
    last = int(seconds[its_own].max(initial=0))
    arrives = np.any([np.diff(column, prepend=-1) != 0 for column in (rows.user, rows.canary, seconds // 3600)], axis=0)
    own, other = (seconds[past & arrives & (rows.canary == arm)] for arm in (canary, not canary))
    own_rate, other_rate = turns.rates[canary], turns.rates[not canary]
    odds = [] if share is None else [share / max(1 - share, _LEAST_SHARE) * own_rate / other_rate]
    if own.size:
        odds.append(own.size / max(1, np.sum((other >= int(own.min()) - _SLACK_SECONDS) & (other <= last))))
    visits = int(np.sum(other > last + _SLACK_SECONDS))
    overdue = visits * np.clip(min(odds, default=0), _LEAST_SHARE, 1)
    return (round(visits / other_rate), last) if overdue >= checks.OVERDUE_VISITS else None


def mixed_sessions(connection: Connection, selection: Selection, sessions: Sample) -> Iterator[ReportWarning]:
    """Yield a block if many of the canary's sessions also met control."""
    # Without FINAL the count is much quicker, and can only be too high.
    both = "hasAll(versions, [{control:String}, {canary:String}])"
    at_most = connection.value(
        f"SELECT count() FROM sessions WHERE {selection.span('sessions')} AND {both}", **selection.parameters
    )
    if at_most <= MOST_MIXED * sessions.sizes[1]:
        return
    touching, mixed = connection.rows(
        f"""
        SELECT count(), countIf(has(versions, {{control:String}}))
        FROM sessions FINAL
        WHERE {selection.span("sessions")} AND has(versions, {{canary:String}})
        """,
        **selection.parameters,
    )[0]
    if mixed > MOST_MIXED * touching:
        yield ReportWarning.block(
            "mixed_sessions",
            f"{mixed:,} of the {touching:,} sessions that touch the canary also touch control, which blurs any harm. "
            "Route by user or by session, not by request.",
        )
