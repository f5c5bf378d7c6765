"""Draws the week's random sample of sessions that showed no sign of failure. Most unhappy users say nothing."""

from collections.abc import Callable
from contextlib import closing
from datetime import datetime, timedelta
from typing import Any

from canaryloop.analysis.sessions.environments import EXCLUDED
from canaryloop.analysis.sessions.settling.workspace import Workspace
from canaryloop.review.queue.exclusions import read_exclusions
from canaryloop.review.queue.failures import find_unflagged, short_id, stage_failures, stage_sessions, write_failures
from canaryloop.review.queue.items import FOUND_OR_FORMER, sum_up_items
from canaryloop.review.weeks import Week
from canaryloop.settings import Settings
from canaryloop.store.copying import copying
from canaryloop.store.database import Store

# Enough are read to find the unflagged among them, unless nearly all are flagged.
_READ_FOR_EACH_DRAWN = 20
_CUT = "{cut:DateTime64(6, 'UTC')}"

_LAST_DAYS = f"SELECT agent, max(day) FROM sessions WHERE day <= toDate({_CUT}) AND NOT {EXCLUDED} GROUP BY agent"
# The seven days up to the agent's latest session, so that an imported log is sampled too.
_CANDIDATES = f"agent = {{agent:String}} AND day > {{last_day:Date}} - 7 AND started <= {_CUT} AND NOT {EXCLUDED}"
_LOWEST_LOTS = f"""
    SELECT session_id
    FROM sessions
    WHERE {_CANDIDATES}
    GROUP BY session_id
    ORDER BY cityHash64({{week:String}}, session_id)
    LIMIT {{most:UInt32}}
"""

_DRAWN = """
    SELECT id, session_id, turn_id, id IN (SELECT item FROM reviews UNION ALL SELECT item FROM leases) AS seen
    FROM items FINAL
    WHERE agent = {agent:String} AND sample_week = {week:String} AND size > 0
"""

_EXCLUDED_AMONG = f"""
    SELECT session_id
    FROM sessions FINAL
    WHERE agent = {{agent:String}} AND session_id IN {{sessions:Array(String)}} AND {EXCLUDED}
"""


def draw_samples(store: Store, settings: Settings, now: datetime, stopping: Callable[[], bool] = lambda: False) -> int:
    """Draw or update this week's sample of each agent, and return the number of agents.

    A sample is the sessions with the lowest lots, which are hashes, so it does not favour those that arrived first.
    """
    week, cut = Week.at(now, settings.review_time_zone).name, now - timedelta(minutes=settings.maturity_minutes)
    with copying(store), store.connection() as connection:
        _, exclusions = read_exclusions(store, connection, settings)
        agents = connection.rows(_LAST_DAYS, cut=cut, **exclusions.parameters)
        for agent, last_day in agents:
            if stopping():
                break
            given = {"agent": agent, "week": week, "cut": cut, "last_day": last_day, **exclusions.parameters}
            with closing(Workspace(connection, settings)) as workspace:
                _draw(workspace, given, any_excluded=bool(exclusions.pairs))
    return len(agents)


def _draw(workspace: Workspace, given: dict[str, Any], *, any_excluded: bool) -> None:
    """Update one agent's sample. A session that a reviewer was shown stays, unless its environment is now left out."""
    connection, size, agent, week = (
        workspace.connection,
        workspace.settings.review_sample,
        given["agent"],
        given["week"],
    )
    drawn = connection.records(_DRAWN, **given)
    kept = {row["session_id"] for row in drawn if row["seen"]}
    if kept and any_excluded:
        kept -= {session for (session,) in connection.rows(_EXCLUDED_AMONG, sessions=sorted(kept), **given)}
    lowest = connection.rows(_LOWEST_LOTS, most=size * _READ_FOR_EACH_DRAWN, **given)
    lots = [session for (session,) in lowest if session not in kept]
    workspace.upload("lots", "session_id String", {"session_id": lots})
    stage_sessions(workspace, f"{_CANDIDATES} AND session_id IN lots", **given)
    unflagged = sorted(find_unflagged(workspace), key=lambda turn: lots.index(turn["session_id"]))
    wanted = [
        turn | {"group_id": short_id(agent, "sample", week, turn["session_id"]), "reasons": ["sample"]}
        for turn in unflagged[: max(0, size - len(kept))]
    ]
    former = [(row["id"], row["session_id"], row["turn_id"]) for row in drawn if row["session_id"] not in kept]
    if set(former) != {(turn["group_id"], turn["session_id"], turn["turn_id"]) for turn in wanted}:
        stage_failures(workspace, [turn | {"sample_week": week} for turn in wanted])
        columns = dict(zip(("group_id", "session_id", "turn_id"), zip(*former, strict=True), strict=False))
        structure = "agent String, group_id String, session_id String, turn_id String"
        workspace.upload("former", structure, columns | {"agent": [agent] * len(former)})
        write_failures(workspace)
        sum_up_items(workspace, FOUND_OR_FORMER)
