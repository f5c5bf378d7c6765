"""Finds the control of a rollout that names none, since a controller knows only the version that it ships."""

from datetime import datetime, timedelta

from canaryloop.analysis.rollouts.models import Rollout
from canaryloop.analysis.sessions.traffic_filter import TrafficFilter
from canaryloop.analysis.sessions.where import describe_where
from canaryloop.errors import InputError
from canaryloop.events import EARLIEST
from canaryloop.store.database import Connection

_LATEST_TURNS = 200
# A turn that is dated further ahead than this would be among the latest for too long.
_CLOCK_SKEW = timedelta(minutes=5)
# A version with less of the latest turns than this is serving only stragglers.
_STILL_SERVING = 0.05


def find_control(
    connection: Connection, agent: str, canary: str, traffic: TrafficFilter, previous: Rollout | None, now: datetime
) -> str:
    """Return the version that is serving `traffic`. `previous` is the latest rollout of the same name, if any."""
    if previous and previous.agent != agent:
        previous = None
    since = previous.closed_at if previous and previous.closed_at else EARLIEST
    turns = _latest_turns(connection, agent, canary, traffic, since, now + _CLOCK_SKEW)
    left_serving = _left_serving(previous) if previous else None
    # A release that is cut short half way may have the most turns, but its traffic goes back to its control.
    cut_short = previous is not None and previous.closed_at is None
    if cut_short and left_serving in turns and turns[left_serving] >= _STILL_SERVING * sum(turns.values()):
        return left_serving
    if turns:
        return next(iter(turns))
    if left_serving is not None and left_serving != canary:
        return left_serving
    when = " since the last rollout of this name closed" if since != EARLIEST else ""
    which = f" where {describe_where(traffic.where)}" if traffic.where else ""
    which += " outside its test environments" if traffic.excluded else ""
    raise InputError(
        f"The control cannot be told: no version of the agent {agent!r} but the canary has served a turn{which}{when}. "
        f"Check the agent's name{' and the filter' if traffic.where else ''}, or give `control`."
    )


def find_serving(connection: Connection, latest: Rollout, traffic: TrafficFilter, now: datetime) -> str | None:
    """Return the version with most of the latest turns since a rollout closed, or else the one that it left serving."""
    turns = _latest_turns(connection, latest.agent, "", traffic, latest.closed_at or now, now + _CLOCK_SKEW)
    return next(iter(turns), _left_serving(latest))


def _left_serving(rollout: Rollout) -> str | None:
    """Return the version that a rollout left serving, or None if whoever closed it did not say."""
    if rollout.closed_at and rollout.promoted is None:
        return None
    return rollout.canary if rollout.promoted else rollout.control


def _latest_turns(
    connection: Connection, agent: str, canary: str, traffic: TrafficFilter, since: datetime, until: datetime
) -> dict[str, int]:
    """Return how many of the latest turns each version served, the most first."""
    rows = connection.rows(
        f"""
        SELECT version, count() AS served
        FROM (
            SELECT version, time
            FROM turns FINAL
            WHERE agent = {{agent:String}} AND version != {{canary:String}} AND {traffic.sql}
                AND day >= toDate({{since:DateTime64(6, 'UTC')}})
                AND time BETWEEN {{since:DateTime64(6, 'UTC')}} AND {{until:DateTime64(6, 'UTC')}}
            ORDER BY time DESC, version
            LIMIT {{turns:UInt32}}
        )
        GROUP BY version
        ORDER BY served DESC, max(time) DESC, version
        """,
        agent=agent,
        canary=canary,
        since=since,
        until=until,
        turns=_LATEST_TURNS,
        **traffic.parameters,
    )
    return {version: served for version, served in rows}  # noqa: C416 (a row is not typed as a pair)
