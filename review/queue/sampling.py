"""The week's random sample of sessions that showed no sign of failure. Most unhappy users say nothing."""

from collections.abc import Callable
from contextlib import closing
from datetime import datetime, timedelta

from canaryloop.analysis.sessions.environments import EXCLUDED
from canaryloop.analysis.sessions.settling.workspace import Workspace
from canaryloop.review.queue.exclusions import read_exclusions
from canaryloop.review.queue.failures import find_unflagged, short_id, stage_failures, stage_sessions, write_failures
from canaryloop.review.queue.items import sum_up_items
from canaryloop.review.weeks import Week
from canaryloop.settings import Settings
from canaryloop.store.copying import copying
from canaryloop.store.database import Store

# Enough are read to find the unflagged among them, unless nearly all are flagged.
_READ_FOR_EACH_DRAWN = 20
_LOT = "cityHash64({week:String}, session_id)"
_ELIGIBLE = f"started <= {{cut:DateTime64(6, 'UTC')}} AND NOT {EXCLUDED}"

# The seven days up to the agent's latest session, so that an imported log is sampled too.
_LOWEST_LOTS = f"""
    SELECT session_id
    FROM sessions
    WHERE agent = {{agent:String}} AND {_ELIGIBLE} AND day > {{last_day:Date}} - 7
    GROUP BY session_id
    ORDER BY {_LOT}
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
    """Each agent's sample is the sessions with the lowest lots, so it does not favour those that arrived first.

    A session that a reviewer has been shown keeps its place, unless its environment has come to be left out.
    Returns the number of agents.
    """
    week, cut = Week.at(now, settings.review_time_zone).name, now - timedelta(minutes=settings.maturity_minutes)
    with copying(store), store.connection() as connection:
        _, exclusions = read_exclusions(store, connection, settings)
        eligible = f"day <= toDate({{cut:DateTime64(6, 'UTC')}}) AND NOT {EXCLUDED}"
        latest = f"SELECT agent, max(day) FROM sessions WHERE {eligible} GROUP BY agent"
        agents = connection.rows(latest, cut=cut, **exclusions.parameters)
        for agent, last_day in agents:
            if stopping():
                break
            given = {"agent": agent, "week": week, "cut": cut, "last_day": last_day, **exclusions.parameters}
            drawn = connection.records(_DRAWN, **given)
            kept = {row["session_id"] for row in drawn if row["seen"]}
            if kept and exclusions.pairs:
                kept -= {session for (session,) in connection.rows(_EXCLUDED_AMONG, sessions=sorted(kept), **given)}
            most = settings.review_sample * _READ_FOR_EACH_DRAWN
            lots = [session for (session,) in connection.rows(_LOWEST_LOTS, most=most, **given) if session not in kept]
            with closing(Workspace(connection, settings)) as workspace:
                workspace.upload("lots", "session_id String", {"session_id": lots})
                among_lots = "agent = {agent:String} AND day > {last_day:Date} - 7 AND session_id IN lots"
                stage_sessions(workspace, f"{among_lots} AND {_ELIGIBLE}", **given)
                unflagged = sorted(find_unflagged(workspace), key=lambda turn: lots.index(turn["session_id"]))
                wanted = [
                    turn | {"group_id": short_id(agent, "sample", week, turn["session_id"]), "reasons": ["sample"]}
                    for turn in unflagged[: max(0, settings.review_sample - len(kept))]
                ]
                former = [
                    (row["id"], row["session_id"], row["turn_id"]) for row in drawn if row["session_id"] not in kept
                ]
                if set(former) != {(turn["group_id"], turn["session_id"], turn["turn_id"]) for turn in wanted}:
                    stage_failures(workspace, [turn | {"sample_week": week} for turn in wanted])
                    columns = dict(zip(("group_id", "session_id", "turn_id"), zip(*former, strict=True), strict=False))
                    structure = "agent String, group_id String, session_id String, turn_id String"
                    workspace.upload("former", structure, columns | {"agent": [agent] * len(former)})
                    write_failures(workspace)
                    sum_up_items(workspace, "SELECT group_id FROM found UNION ALL SELECT group_id FROM former")
    return len(agents)
