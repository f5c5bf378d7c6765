"""Draws the live sessions that the judge scores.

The daily cap is released evenly over the day. Each draw takes, of the sessions that matured since the last draw, those
whose ids have the lowest hashes. So sessions that began together have the same chance whatever their version, even if
only the first part of a draw is judged.
"""

from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Literal, NamedTuple

import pyarrow as pa

from canaryloop.analysis.sessions.environments import EXCLUDED, find_exclusions
from canaryloop.regression.judge.turns import sends_answers
from canaryloop.settings import Settings
from canaryloop.store.database import Connection

_SLOT_MINUTES = 10
_SLOTS_A_DAY = 24 * 60 // _SLOT_MINUTES
_LOOK_BACK = timedelta(days=1)

_STARTED = """
    day BETWEEN toDate({since:DateTime64(6, 'UTC')}) AND toDate({until:DateTime64(6, 'UTC')})
    AND started > {since:DateTime64(6, 'UTC')} AND started <= {until:DateTime64(6, 'UTC')}
"""
_LOWEST_HASHES = f"""
    WITH sipHash64('judge', agent, session_id) / exp2(64) AS lot
    SELECT agent, session_id, version
    FROM sessions FINAL
    WHERE agent IN {{agents:Array(String)}} AND {_STARTED} AND lot <= {{share:Float64}}
        AND NOT {EXCLUDED}
        AND (agent, session_id) NOT IN (SELECT agent, session_id FROM judgements WHERE day >= {{today:Date}} - 2)
    ORDER BY lot
    LIMIT {{most:UInt64}}
"""


class Slot(NamedTuple):
    """A period of ten minutes with one draw. Sessions that began up to `until` are mature."""

    day: date
    until: datetime
    released: int

    @classmethod
    def at(cls, now: datetime, settings: Settings) -> "Slot":
        local = now.astimezone(settings.budget_time_zone)
        began = local.replace(minute=local.minute - local.minute % _SLOT_MINUTES, second=0, microsecond=0)
        slots = (began.hour * 60 + began.minute) // _SLOT_MINUTES + 1
        until = began.astimezone(UTC) - timedelta(minutes=settings.maturity_minutes)
        return cls(local.date(), until, -(-settings.judge_daily_cap * slots // _SLOTS_A_DAY))


class Drawn(NamedTuple):
    day: date
    place: int
    until: datetime
    agent: str
    session_id: str
    version: str
    state: Literal["drawn", "begun", "not_judged", "judged"] = "drawn"
    cost_usd: float | None = None


def draw(connection: Connection, settings: Settings, slot: Slot) -> None:
    """Draw the slot's sessions, once however often it is called. An empty draw leaves its sessions to the next."""
    drawn_so_far = "SELECT max(until), maxIf(place + 1, day = {day:Date}) FROM judgements"
    last, used = connection.rows(drawn_so_far, day=slot.day)[0]
    span = {"since": max(last.replace(tzinfo=UTC), slot.until - _LOOK_BACK), "until": slot.until}
    if used >= slot.released or span["since"] >= slot.until:
        return
    active = [agent for (agent,) in connection.rows(f"SELECT DISTINCT agent FROM sessions WHERE {_STARTED}", **span)]
    agents = [each for each in active if each in (settings.judge_agents or active) and sends_answers(connection, each)]
    share, most = settings.judge_sample_share, slot.released - used
    excluded = find_exclusions(connection, settings).parameters
    sessions = connection.rows(
        _LOWEST_HASHES, agents=agents, share=share, most=most, today=slot.day, **span, **excluded
    )
    record(connection, [Drawn(slot.day, place, slot.until, *row) for place, row in enumerate(sessions, used)])


def waiting(connection: Connection, settings: Settings, day: date) -> list[Drawn]:
    """Return the next few drawn sessions to judge. Those of an earlier day lapse, as they would exceed today's cap."""
    rows = connection.rows(
        """
        SELECT day, place, until, agent, session_id, version
        FROM judgements FINAL
        WHERE day = {day:Date} AND state = 'drawn' AND place < {cap:UInt64}
            AND (empty({agents:Array(String)}) OR has({agents:Array(String)}, agent))
        ORDER BY place
        LIMIT {most:UInt32}
        """,
        day=day,
        cap=settings.judge_daily_cap,
        agents=list(settings.judge_agents),
        most=settings.judge_concurrency,
    )
    return [Drawn(*row) for row in rows]


def record(connection: Connection, rows: Sequence[Drawn]) -> None:
    columns = {name: [getattr(row, name) for row in rows] for name in Drawn._fields}
    connection.insert("judgements", {**columns, "cost_usd": pa.array(columns["cost_usd"], pa.float64())})
