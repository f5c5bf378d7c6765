"""Measures how each agent's versions have done lately, in a rollout or not. These are plain values, with no test."""

from datetime import datetime, timedelta
from typing import Any, NamedTuple

from pydantic import BaseModel, Field

from canaryloop.analysis.comparison.one_sided_signals import ANSWERS, QUESTIONS, TOOLS
from canaryloop.analysis.metrics.aggregates import aggregate
from canaryloop.analysis.metrics.definitions import METRICS
from canaryloop.analysis.sessions.environments import EXCLUDED, Exclusions
from canaryloop.signals import BY_KEY
from canaryloop.store.database import Connection

WINDOWS = {"1h": timedelta(hours=1), "1d": timedelta(days=1), "7d": timedelta(days=7)}
MOST_VERSIONS = 10
LONGEST_NAME = 1000
_ACTIVE_WINDOW = "1d"
_END = "{end:DateTime64(6, 'UTC')}"
_LONGEST_WINDOW = max(WINDOWS, key=WINDOWS.__getitem__)
# The signals that are only ever found in a field of turns, each with SQL for whether a session has that field.
_FOUND_IN = {
    key: " OR ".join(channel.flags)
    for channel in (QUESTIONS, ANSWERS, TOOLS)
    for key in channel.metrics
    if key in BY_KEY and not BY_KEY[key].sent_as
}


class Window(BaseModel):
    sessions: int = Field(0, description="Those that became mature in the window.")
    turns: int = 0
    spend_usd: float | None = Field(None, description="Of the turns whose cost is known.")
    metrics: dict[str, float] = Field(
        {}, description="By key, in the metric's own unit. Unknown ones are left out, and latencies are approximate."
    )


class VersionQuality(BaseModel):
    version: str
    last_turn: datetime
    windows: dict[str, Window]
    immature_sessions: int = Field(0, description="Sessions that are too young to be in any window yet.")


class Versions(NamedTuple):
    """An agent's versions, each list with the busiest first."""

    active: list[VersionQuality]
    """Those with a turn in the last day."""
    earlier: list[VersionQuality]
    """The others with a turn in the last week."""


def measure_versions(
    connection: Connection, kinds: dict[str, set[str]], until: datetime, maturity: timedelta, excluded: Exclusions
) -> dict[str, Versions]:
    """Return each agent's versions. `kinds` has the kinds of event and field that each agent has sent."""
    agents = list(kinds)
    turns = _read(
        connection, "turns", "time", agents, excluded, until, "max(time) AS last_turn, sum(cost_usd) AS spend_usd"
    )
    shown = ", ".join(f"max({sent}) AS shows_{key}" for key, sent in _FOUND_IN.items())
    sessions = _read(connection, "sessions", "started", agents, excluded, until - maturity, shown)
    immature = _count_immature(connection, agents, excluded, until - maturity)

    def measure(agent: str, version: str) -> VersionQuality:
        # The longest window says which fields are sent, so a version that has just stopped answering gets its rate.
        longest = sessions.get((agent, version, _LONGEST_WINDOW), {})
        keys = [
            each.key for each in METRICS if each.is_measured(kinds[agent]) and longest.get(f"shows_{each.key}", True)
        ]
        windows = {
            each: _window(turns.get((agent, version, each)), sessions.get((agent, version, each)), keys)
            for each in WINDOWS
        }
        last_turn, young = turns[agent, version, _LONGEST_WINDOW]["last_turn"], immature.get((agent, version), 0)
        return VersionQuality(version=version, last_turn=last_turn, windows=windows, immature_sessions=young)

    found = {agent: Versions([], []) for agent in agents}
    for agent, version, window in turns:
        if window == _ACTIVE_WINDOW and len(found[agent].active) < MOST_VERSIONS:
            found[agent].active.append(measure(agent, version))
    for agent, version, window in turns:
        active, earlier = found[agent]
        if (
            window == _LONGEST_WINDOW
            and len(earlier) < MOST_VERSIONS
            and all(each.version != version for each in active)
        ):
            earlier.append(measure(agent, version))
    return found


def _count_immature(
    connection: Connection, agents: list[str], excluded: Exclusions, mature_before: datetime
) -> dict[tuple[str, str], int]:
    rows = connection.rows(
        f"""
        SELECT agent, version, count()
        FROM sessions FINAL
        WHERE agent IN {{agents:Array(String)}} AND day >= toDate({_END}) AND started > {_END} AND NOT {EXCLUDED}
        GROUP BY agent, version
        """,
        agents=agents,
        end=mature_before,
        **excluded.parameters,
    )
    return {(agent, version): count for agent, version, count in rows}


def _window(turns: dict[str, Any] | None, sessions: dict[str, Any] | None, keys: list[str]) -> Window:
    turns, sessions = turns or {}, sessions or {}
    values = {key: (turns | sessions).get(f"of_{key}") for key in keys}
    return Window(
        sessions=sessions.get("size", 0),
        turns=turns.get("size", 0),
        spend_usd=turns.get("spend_usd"),
        metrics={key: value for key, value in values.items() if value is not None},
    )


def _read(
    connection: Connection, table: str, time: str, agents: list[str], excluded: Exclusions, end: datetime, more: str
) -> dict[tuple[str, str, str], dict[str, Any]]:
    """Return a table's metrics and the aggregates in `more`, by agent, version and window."""
    values = (f"{aggregate(metric, exact=False)} AS of_{metric.key}" for metric in METRICS if metric.table == table)
    rows = connection.records(
        f"""
        SELECT agent, version, window, count() AS size, {more}, {", ".join(values)}
        FROM (
            SELECT * FROM {table} FINAL
            WHERE agent IN {{agents:Array(String)}} AND day >= toDate({_END} - {{longest:UInt32}}) AND {time} <= {_END}
                AND NOT {EXCLUDED}
        )
        ARRAY JOIN {{names:Array(String)}} AS window, {{seconds:Array(UInt32)}} AS seconds
        WHERE {time} > {_END} - toIntervalSecond(seconds) AND length(version) <= {LONGEST_NAME}
        GROUP BY agent, version, window
        ORDER BY size DESC, version
        """,
        agents=agents,
        end=end,
        names=list(WINDOWS),
        seconds=[int(span.total_seconds()) for span in WINDOWS.values()],
        longest=int(WINDOWS[_LONGEST_WINDOW].total_seconds()),
        **excluded.parameters,
    )
    return {(row["agent"], row["version"], row["window"]): row for row in rows}
