"""Finds the turns that are left out because their sender's clock is ahead or behind, for the warning `clock_skew`.

A turn that is dated after now is certain proof. One that is dated before the span may as well be history, so its time
of arrival is checked. Where that cannot tell either, as in an import, what counts is whether those sessions fail more.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np

from canaryloop.analysis.comparison.report import ReportWarning
from canaryloop.analysis.comparison.samples import Samples, Selection
from canaryloop.analysis.comparison.warnings.failure_rates import FAILURES, read_failure_rates
from canaryloop.analysis.comparison.warnings.recent_traffic import FEWEST_LEFT_OUT, RecentTraffic, is_too_many
from canaryloop.analysis.rollouts.actions import read_starts
from canaryloop.analysis.statistics.arrays import Flags, Floats
from canaryloop.clock import EPOCH
from canaryloop.store.database import Connection

# A clock that is off by less than this loses next to nothing.
CLOCK_SLACK = timedelta(minutes=10)
# Time zones differ by up to 26 hours. What is older than this is history, unless its arrival proves otherwise.
_WIDEST_SKEW = timedelta(days=2)
# A slow clock's turns arrive equally late, to within this many seconds.
_STEADY_SECONDS = 120
_MOST_READ = 500
_FAR_MORE, _FEWEST_FOR_A_MEAN = 1.5, 50
_ADVICE = "Set that host's clock right, and check that its times carry their zone."


class _Early(NamedTuple):
    """A version's sessions that are dated before the span but arrived within it. The arrays hold a subset of them."""

    sessions: int
    started: Floats
    arrived: Floats


def clock_skew(
    connection: Connection, selection: Selection, samples: Samples, recent: RecentTraffic, now: datetime
) -> Iterator[ReportWarning]:
    """Yield one warning for clocks that are ahead and behind alike. It is a note where nothing can be hidden."""
    found = list(_ahead(connection, selection, samples, now))
    if selection.since and selection.since <= now:
        found += _behind(connection, selection, selection.since, samples, recent)
    if found:
        found.sort(key=lambda each: not each.blocks)
        yield found[0].model_copy(update={"message": " ".join(each.message for each in found)})


def _ahead(connection: Connection, selection: Selection, samples: Samples, now: datetime) -> Iterator[ReportWarning]:
    """Yield a warning if turns are dated in the future."""
    turns, limit = samples["turns"], int((now + CLOCK_SLACK).timestamp())
    if turns.seconds.max(initial=0) <= limit:
        return
    future = turns.seconds > limit
    counts, sizes = turns.estimate_count(future), turns.sizes
    if max(counts) < FEWEST_LEFT_OUT:
        return
    shares = [count / max(size, 1) for count, size in zip(counts, sizes, strict=True)]
    too_many = [is_too_many(count, size - count) for count, size in zip(counts, sizes, strict=True)]
    blocks = any(too_many) and min(shares) < max(shares) / 2
    if too_many[True] and not blocks:
        blocks = _canary_fails_more(
            connection, replace(selection, since=now + CLOCK_SLACK), replace(selection, until=now)
        )
    # Traffic may have ended a while ago, so the skew is measured from the latest turn of the sounder version.
    sound = (turns.rows.canary == (shares[True] < shares[False])) & (turns.seconds <= now.timestamp())
    present = int(turns.seconds.max(where=sound, initial=0)) or now.timestamp()
    versions = (selection.control, selection.canary)
    whose = " and ".join(f"{count:,} turns of {name!r}" for name, count in zip(versions, counts, strict=True) if count)
    yield ReportWarning(
        code="clock_skew",
        blocks=blocks,
        message=f"{whose} are dated in the future, so they are not tested: a sender's clock is about "
        f"{_hours(int(turns.seconds.max()) - present)} ahead. {_ADVICE}",
    )


def _behind(
    connection: Connection, selection: Selection, since: datetime, samples: Samples, recent: RecentTraffic
) -> Iterator[ReportWarning]:
    """Yield a warning for each version with many sessions that arrived after the start but are dated before it."""
    before = replace(selection, since=None, until=since - CLOCK_SLACK)
    # `received` is that of a session's last change, and its index spares the history that has not changed since.
    changed = connection.rows(
        f"""
        SELECT version, count()
        {before.rows("sessions", final=False)} AND received >= {{start:DateTime64(6, 'UTC')}} AND NOT deleted
            AND (version = {{canary:String}} OR day >= toDate({{start:DateTime64(6, 'UTC')}}) - {_WIDEST_SKEW.days})
        GROUP BY version
        """,
        start=since,
        **before.parameters,
    )
    counted = dict(zip((selection.control, selection.canary), samples["sessions"].sizes, strict=True))
    suspects = [version for version, count in changed if is_too_many(count, counted[version])]
    # Where control's history came in one import, only a clock that runs live could be told from it.
    live = _usual_delay(connection, selection, samples) if suspects else None
    if selection.canary not in suspects and live is None:
        return
    early = {version: _read_early(connection, selection, since, version) for version in suspects}
    recent_start = (recent.selection.since or since).timestamp()
    nearby = replace(before, since=since - _WIDEST_SKEW)
    slow = {version: each for version, each in early.items() if live is not None and _runs_slow(each, live)}
    for version, each in sorted(early.items()):
        ongoing = each.sessions * float(np.mean(each.arrived >= recent_start)) if each.arrived.size else 0
        matters = is_too_many(ongoing, recent.count("sessions", version))
        if version in slow and live is not None:
            is_canary = version == selection.canary
            alike = len(slow) > 1 and not (is_canary and _canary_fails_more(connection, nearby, selection))
            yield ReportWarning(
                code="clock_skew",
                blocks=matters and not alike,
                message=f"{each.sessions:,} sessions of {version!r} arrived after the start but are dated before it, "
                f"so they are left out: a sender's clock is about "
                f"{_hours(float(np.median(each.arrived - each.started)) - live)} behind. {_ADVICE}",
            )
        elif version == selection.canary:
            yield from _history_or_skew(connection, selection, nearby, each, matters=matters)


def _history_or_skew(
    connection: Connection, selection: Selection, nearby: Selection, early: _Early, *, matters: bool
) -> Iterator[ReportWarning]:
    """Yield a warning on early sessions that may be history or come from a slow clock. It blocks if they do worse."""
    assert selection.since and nearby.since
    near = early.started[early.started >= nearby.since.timestamp()]
    if (sessions := round(early.sessions * near.size / max(early.started.size, 1))) < FEWEST_LEFT_OUT:
        return
    count = (
        f"{sessions:,} sessions of {selection.canary!r} are dated up to about "
        f"{_hours(selection.since.timestamp() - near.min())} before the start, and are left out."
    )
    first = datetime.fromtimestamp(int(near.min()), UTC)
    if matters and _canary_fails_more(connection, replace(nearby, since=first), selection):
        yield ReportWarning.block(
            "clock_skew",
            f"{count} They do clearly worse than those that count, and they arrived after the start, as they would "
            f"from a host whose clock is behind. {_ADVICE} To judge them too, count from {first:%Y-%m-%d %H:%M} UTC. "
            "If they are a bad beginning that you mean to discard, decide by hand.",
        )
    else:
        yield ReportWarning.note(
            "clock_skew", f"{count} Either the canary ran before the start, or a sender's clock is behind."
        )


def _runs_slow(early: _Early, usual_delay: float) -> bool:
    """Return whether the sessions came one by one, each equally late, where an import's would have come at once."""
    if early.sessions < FEWEST_LEFT_OUT:
        return False
    low, middle, high = np.quantile(early.arrived - early.started, [0.25, 0.5, 0.75])
    return bool(high - low <= _STEADY_SECONDS and middle - usual_delay >= CLOCK_SLACK.total_seconds())


def _usual_delay(connection: Connection, selection: Selection, samples: Samples) -> float | None:
    """Return how many seconds the latest counted turns took to arrive, or None if they did not arrive as they ran."""
    seconds = samples["turns"].seconds
    latest = int(seconds.max(where=seconds <= connection.now().timestamp(), initial=0))
    last_minutes = replace(
        selection, since=max(EPOCH + timedelta(seconds=latest) - CLOCK_SLACK, selection.since or EPOCH)
    )
    delay = connection.value(
        f"""
        SELECT quantileExactOrNull(0.5)(dateDiff('second', time, received))
        FROM events
        WHERE agent = {{agent:String}} AND type = 'turn' AND time >= fromUnixTimestamp64Micro({{since:Int64}})
            AND session_id IN (
                SELECT session_id {last_minutes.rows("turns", final=False)} ORDER BY time, session_id LIMIT 100
            )
        """,
        **last_minutes.parameters,
    )
    return None if delay is None or abs(delay) > 3 * CLOCK_SLACK.total_seconds() else float(delay)


def _read_early(connection: Connection, selection: Selection, since: datetime, version: str) -> _Early:
    oldest = None if version == selection.canary else since - _WIDEST_SKEW
    before = replace(selection, since=oldest, until=since - CLOCK_SLACK)
    changed = f"""
        SELECT DISTINCT session_id {before.rows("sessions", final=False)}
            AND version = {{version:String}} AND received >= {{start:DateTime64(6, 'UTC')}} AND NOT deleted
    """
    parameters = before.parameters | {"version": version, "start": since}
    total = connection.value(f"SELECT count() FROM ({changed})", **parameters)
    # Every so many ids by their hash, so that the choice depends on nothing but the sessions.
    step = max(total // _MOST_READ, 1)
    rows = connection.rows(
        f"""
        SELECT toFloat64(min(time)), toFloat64(argMin(received, (time, received)))
        FROM events
        WHERE agent = {{agent:String}} AND type = 'turn'
            AND session_id IN ({changed} AND cityHash64(session_id) % {{step:UInt64}} = 0)
        GROUP BY session_id
        """,
        step=step,
        **parameters,
    )
    started, arrived = np.array(rows, float).reshape(-1, 2).T
    kept = (arrived >= since.timestamp()) & ~_is_discarded(connection, selection, started, arrived)
    return _Early(round(total * kept.mean()) if rows else 0, started[kept], arrived[kept])


def _is_discarded(connection: Connection, selection: Selection, started: Floats, arrived: Floats) -> Flags:
    """Return a mask of the sessions that were stored before the rollout was started, and were left out on purpose.

    That is so if an earlier rollout of this canary counted them, or if none of the traffic that counts had come yet.
    """
    starts = read_starts(connection, selection.agent, selection.canary)
    created = max((stored for stored, start in starts if start.started_at == selection.since), default=None)
    if created is None or not np.any(arrived < created.timestamp()):
        return np.zeros(started.size, bool)
    earlier = [start.started_at.timestamp() for stored, start in starts if stored < created]
    had_traffic = connection.rows(
        """
        SELECT 1 FROM events
        WHERE agent = {agent:String} AND type = 'turn' AND received < {created:DateTime64(6, 'UTC')}
            AND time >= fromUnixTimestamp64Micro({since:Int64}) AND version = {canary:String}
        LIMIT 1
        """,
        created=created,
        **selection.parameters,
    )
    return (arrived < created.timestamp()) & (not had_traffic or started >= min(earlier, default=np.inf))


def _canary_fails_more(connection: Connection, left_out: Selection, counted: Selection) -> bool:
    """Return whether the canary's rows that are left out fail, last or cost clearly more than its counted ones.

    Where control fails as much at those times, the times are to blame.
    """
    if _canary_takes_more(connection, left_out, counted):
        return True
    for table in FAILURES:
        canary = read_failure_rates(connection, left_out, table, counted.canary)
        if not canary.failed.any():
            continue
        if (worse := canary.exceed(read_failure_rates(connection, counted, table, counted.canary))).any():
            control = read_failure_rates(connection, left_out, table, counted.control)
            if control.known.max() < canary.known.max() / 10 + FEWEST_LEFT_OUT or np.any(
                worse & canary.exceed(control)
            ):
                return True
    return False


def _canary_takes_more(connection: Connection, left_out: Selection, counted: Selection) -> bool:
    """Return whether the canary's turns that are left out take far more time or money than its others and control's."""

    def means(selection: Selection, version: str) -> Floats:
        turns, *found = connection.rows(
            f"""
            SELECT count(), ifNull(avg(latency_ms), nan), ifNull(avg(cost_usd), nan)
            {selection.rows("turns")} AND version = {{version:String}}
            """,
            version=version,
            **selection.parameters,
        )[0]
        return np.array(found if turns >= _FEWEST_FOR_A_MEAN else [np.nan, np.nan], float)

    own = means(left_out, counted.canary)
    if np.isnan(own).all():
        return False
    usual = np.fmax(means(counted, counted.canary), means(left_out, counted.control))
    return bool(np.any(own > _FAR_MORE * usual))


def _hours(seconds: float) -> str:
    if seconds < 3000:
        return f"{seconds / 60:.0f} minutes"
    hours = round(seconds / 3600)
    return f"{hours:,} hour{'s' * (hours > 1)}"
