"""Signs that traffic is not reaching the two versions as it should. Each message says what to do."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import pairwise

import humanize
import numpy as np

from canaryloop.analysis.measure import Measurement
from canaryloop.analysis.report import ReportWarning
from canaryloop.analysis.samples import Sample, Samples, Selection
from canaryloop.analysis.statistics import checks
from canaryloop.analysis.statistics.classic import plain_value
from canaryloop.store.database import Connection

Shares = Sequence[tuple[datetime, float]]
"""The canary's declared share from each time on, in order."""

_MOST_MIXED = 0.05
# A share is declared a little before or after the router takes it up, and one version's events may come a little late.
_SLACK_SECONDS = 120
# For a canary that has never been seen and has no declared share.
_LEAST_SHARE = 0.01


def sample_ratio(sessions: Sample, shares: Shares) -> Iterator[ReportWarning]:
    """A user's first session is a fair draw at the share of its time. Where routing is by session, so is every one."""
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
    # A canary that is declared to have no traffic has stopped all the same, and nothing is being learnt of it.
    if silence := _silence(turns, now, canary=True, share=shares[-1][1] if shares else None):
        visits, last = silence
        since = f"since {_when(last)}" if last else "at all"
        yield ReportWarning.block(
            "canary_silent",
            f"Control has had {visits:,} more visits, and the canary none {since}. "
            "Check that it is up, gets traffic, and sends its turns under this version.",
        )


def control_silent(samples: Samples, guards: Sequence[Measurement], now: datetime) -> Iterator[ReportWarning]:
    """What the canary does after control has stopped cannot be tested, but must not be promoted unseen."""
    silence = _silence(samples["turns"], now, canary=False, share=None)
    if not silence or not silence[1]:
        return
    worse = []
    for guard in guards:
        metric, sample = guard.metric, samples[guard.metric.table]
        known = sample.known(metric.value) & sample.rows.canary
        values, sizes = sample.values(metric.value), sample.values(metric.per) if metric.per else None
        earlier, later = (
            plain_value(values[part], None if sizes is None else sizes[part], metric.quantile)
            for part in (known & (sample.seconds <= silence[1]), known & (sample.seconds > silence[1]))
        )
        if earlier is not None and later is not None and guard.harm.margin is not None:
            harm = earlier - later if metric.better == "higher" else later - earlier
            worse += [metric.key] if harm > guard.harm.margin else []
    yield ReportWarning(
        code="control_silent",
        blocks=bool(worse),
        message=f"Control has had no turn since {_when(silence[1])}, so nothing after that is tested"
        + (f", and the canary's {humanize.natural_list(worse)} got worse by more than the margin. " if worse else ". ")
        + "Keep some traffic on control, or close the rollout.",
    )


def _silence(turns: Sample, now: datetime | None, *, canary: bool, share: float | None) -> tuple[int, int] | None:
    """If this version has stopped while the other goes on: the other's visits since, and the second of its last turn.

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
    odds = [] if share is None else [share / max(1 - share, _LEAST_SHARE)]
    if own.size:
        odds.append(own.size / max(1, np.sum((other >= int(own.min()) - _SLACK_SECONDS) & (other <= last))))
    visits = int(np.sum(other > last + _SLACK_SECONDS))
    overdue = visits * np.clip(min(odds, default=0), _LEAST_SHARE, 1)
    return (visits, last) if overdue >= checks.OVERDUE_VISITS else None


def _when(second: int) -> str:
    return f"{datetime.fromtimestamp(second, UTC):%F %T} UTC"


def mixed_sessions(connection: Connection, selection: Selection, sessions: Sample) -> Iterator[ReportWarning]:
    # Without FINAL the count is much quicker, and can only be too high.
    both = "hasAll(versions, [{control:String}, {canary:String}])"
    at_most = connection.value(
        f"SELECT count() FROM sessions WHERE {selection.span('sessions')} AND {both}", **selection.parameters
    )
    if at_most <= _MOST_MIXED * sessions.rows.sizes[1]:
        return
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
