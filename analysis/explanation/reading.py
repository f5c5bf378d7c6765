"""Reads a bounded sample of the sessions and turns of an explanation's two sides."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from operator import mul
from typing import Any

import pyarrow as pa

from canaryloop.analysis.comparison.samples import TIME_COLUMNS, lot_sql
from canaryloop.analysis.metrics.definitions import Metric
from canaryloop.analysis.sessions.traffic_filter import ALL_TRAFFIC, TrafficFilter
from canaryloop.clock import EPOCH, microseconds_of
from canaryloop.store.database import Connection

MOST_TURNS = 60_000
"""About how many turns of each side are searched."""

_FEWEST_USERS = 2_000
# The heaviest user is estimated from one in this many turns.
_ONE_IN = 64
_MOST_TURNS_OF_SESSION = 1_000
# Longer values are texts, and name no group of sessions.
_LONGEST_ATTRIBUTE = 200
# A session that began within a span may go on after it.
_OVERRUN = timedelta(hours=1)
_END_OF_TIME = datetime(2105, 1, 1, tzinfo=EPOCH.tzinfo)
# The rest of the machine stays free for settling and verdicts.
_FEW_THREADS = "SETTINGS max_threads = 2"
_SESSION_IS_DRAWN = f"{lot_sql('session_id')} < {{session_rate:Float64}}"
_ATTRIBUTES = f"mapFilter((key, value) -> length(value) BETWEEN 1 AND {_LONGEST_ATTRIBUTE}, attributes)"
_SHARED = f"""
    cityHash64(session_id) AS session, unit, toString(scenario) AS scenario_name, toString(user_role) AS role_name,
    mapKeys({_ATTRIBUTES}) AS attribute_names, mapValues({_ATTRIBUTES}) AS attribute_values
"""
_OWN = {
    "sessions": """
        toString(model) AS model_name, turn_count, toBool(toUnixTimestamp64Micro(started) <= {mature:Int64}) AS mature
    """,
    "turns": """
        toString(model) AS model_name, CAST(tool_names, 'Array(String)') AS tools, tool_errors, error_kind,
        arrayResize(tool_latencies_ms, length(tool_names)) AS tool_ms, latency_ms, cost_usd,
        input_tokens, cached_input_tokens, output_tokens
    """,
}


@dataclass(frozen=True)
class Side:
    """The traffic of one version, or of all, in a span of time."""

    version: str | None
    since: datetime | None = None
    until: datetime | None = None


@dataclass(frozen=True)
class Scope:
    """The traffic that an explanation is about."""

    agent: str
    control: Side
    canary: Side
    mature_before: datetime
    traffic: TrafficFilter = ALL_TRAFFIC
    side_by_side: bool = True
    """Whether the sides ran at the same time on users that a router drew, so that their mix is the same."""

    @property
    def is_over_time(self) -> bool:
        return self.control.version == self.canary.version

    @property
    def parameters(self) -> dict[str, Any]:
        """The parameters of `on_side` and `rows`, with every row drawn."""
        parameters = {"agent": self.agent, "mature": microseconds_of(self.mature_before), "session_rate": 1.0}
        for number, side in enumerate((self.control, self.canary)):
            parameters |= {
                f"version_{number}": side.version or "",
                f"since_{number}": microseconds_of(min(side.since or EPOCH, _END_OF_TIME)),
                f"until_{number}": microseconds_of(min(side.until or _END_OF_TIME, _END_OF_TIME)),
                f"user_rate_{number}": 1.0,
            }
        return parameters | self.traffic.parameters

    def on_side(self, number: int, table: str, overrun: timedelta = timedelta(0)) -> str:
        """Return SQL for whether a row is of control (0) or of the canary (1)."""
        time, extra = TIME_COLUMNS[table], overrun // timedelta(microseconds=1)
        since = f"fromUnixTimestamp64Micro({{since_{number}:Int64}}, 'UTC')"
        until = f"fromUnixTimestamp64Micro({{until_{number}:Int64}} + {extra}, 'UTC')"
        version = f"version = {{version_{number}:String}}" if self.canary.version else "true"
        days = f"day BETWEEN toDate({since}) AND toDate({until})"
        return f"({days} AND {time} >= {since} AND {time} < {until} AND {version})"

    def rows(self, table: str, condition: str, *, final: bool = True) -> str:
        """Return the FROM and WHERE of the agent's rows that count and meet a condition."""
        source = f"{table} FINAL" if final else table
        return f"FROM {source} WHERE agent = {{agent:String}} AND {self.traffic.sql} AND ({condition})"


@dataclass(frozen=True)
class Reading:
    """The rows that were drawn. Their column `side` is 0, 1, or -1 for a turn that only adds to its session."""

    sessions: pa.Table
    turns: pa.Table
    is_sample: bool = False
    user_sessions: pa.Table | None = None
    """Each user's number of sessions on both sides, where the rows cannot tell since one side lacks some users."""


def read_sides(connection: Connection, scope: Scope, metrics: Sequence[Metric]) -> Reading:
    """Read both sides, with the columns `value: KEY` and `per: KEY` for each of the metrics."""
    rates = _choose_rates(connection, scope)
    parameters = scope.parameters | rates
    sessions, turns = (_read_table(connection, scope, table, metrics, parameters) for table in ("sessions", "turns"))
    user_sessions = None
    if min(rates["user_rate_0"], rates["user_rate_1"]) < 1:
        either = f"({scope.on_side(0, 'sessions')} OR {scope.on_side(1, 'sessions')}) AND {_SESSION_IS_DRAWN}"
        drawn = f"SELECT unit {scope.rows('sessions', _drawn(scope, 'sessions'))}"
        source = scope.rows("sessions", f"{either} AND unit IN ({drawn})")
        sql = f"SELECT unit, count() AS sessions {source} GROUP BY unit {_FEW_THREADS}"
        user_sessions = connection.table(sql, **parameters)
    return Reading(sessions, turns, min(rates.values()) < 1, user_sessions)


def _choose_rates(connection: Connection, scope: Scope) -> dict[str, float]:
    """Return the share of sessions to draw, and the share of each side's users.

    Sessions are drawn at one rate, so that a user looks the same on either side. The larger side then sheds whole
    users, which lets a small canary keep all its rows. A robot that is drawn must not exceed the bound by itself.
    """
    sides = [scope.on_side(number, "turns") for number in (0, 1)]
    counts = ", ".join(f"countIf({side}), uniqIf(unit, {side})" for side in sides)
    heaviest = f"arraySum(top -> top.2 - top.3, approx_top_kIf(1, 100)(unit, content % {_ONE_IN} = 0)) * {_ONE_IN}"
    sql = f"SELECT {counts}, {heaviest} {scope.rows('turns', ' OR '.join(sides), final=False)} {_FEW_THREADS}"
    *row, of_one_user = [max(count, 1) for count in connection.rows(sql, **scope.parameters)[0]]
    turns, users = row[::2], row[1::2]
    least_rates = [min(1, _FEWEST_USERS / count) for count in users]
    session_rate = min(1.0, *(MOST_TURNS / count for count in (min(turns), of_one_user, *map(mul, turns, least_rates))))
    user_rates = {f"user_rate_{side}": min(1.0, MOST_TURNS / (turns[side] * session_rate)) for side in (0, 1)}
    return {"session_rate": session_rate} | {name: round(rate, 9) for name, rate in user_rates.items()}


def _drawn_on(scope: Scope, number: int, table: str, overrun: timedelta = timedelta(0)) -> str:
    return f"({scope.on_side(number, table, overrun)} AND {lot_sql('unit')} < {{user_rate_{number}:Float64}})"


def _drawn(scope: Scope, table: str) -> str:
    overrun = _OVERRUN if table == "turns" else timedelta(0)
    either = " OR ".join(_drawn_on(scope, number, table, overrun) for number in (0, 1))
    early = f" AND position <= {_MOST_TURNS_OF_SESSION}" if table == "turns" else ""
    return f"({either}) AND {_SESSION_IS_DRAWN}{early}"


def _read_table(
    connection: Connection, scope: Scope, table: str, metrics: Sequence[Metric], parameters: dict[str, Any]
) -> pa.Table:
    values = {
        f"{role}: {metric.key}": sql
        for metric in metrics
        for role, sql in (("value", metric.value), ("per", metric.per))
        if sql and metric.table == table
    }
    listed = "".join(f"toFloat64({sql}) AS value_{number}, " for number, sql in enumerate(values.values()))
    rows = connection.table(
        f"""
        SELECT
            {listed}{_SHARED}, {_OWN[table]}, toUInt32({TIME_COLUMNS[table]}) AS second,
            toInt8(multiIf({_drawn_on(scope, 1, table)}, 1, {_drawn_on(scope, 0, table)}, 0, -1)) AS side
        {scope.rows(table, _drawn(scope, table))}
        {_FEW_THREADS}
        """,
        **parameters,
    )
    return rows.rename_columns([*values, *rows.column_names[len(values) :]])
