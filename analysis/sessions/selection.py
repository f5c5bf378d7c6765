"""Turns a `SessionFilter` into SQL, for the lists of sessions and for their exports."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any

from canaryloop.analysis.sessions.session_filter import AROUND, SessionFilter, Sort
from canaryloop.analysis.sessions.settling.history import MOST_TURNS
from canaryloop.analysis.sessions.text_search import has_text, search_pattern
from canaryloop.analysis.sessions.traffic_filter import TrafficFilter
from canaryloop.signals import BY_KEY, SIGNALS
from canaryloop.store.database import Connection

LONGEST_QUESTION = 1000
"""A list has this many characters of a session's first question."""

ORDER = "ORDER BY rank DESC, started_at DESC, session_id DESC"
# A larger set takes longer to match against an index than it can save.
SMALL_SETS_PRUNE = "use_index_for_in_with_subqueries_max_values = 50000"

# An unknown value comes last.
_RANKS: dict[Sort, str] = {
    "time": "0",
    "latency": "ifNull(slowest_ms, -1)",
    "cost": "ifNull(cost_usd, -1)",
    "steps": "steps",
    "low_score": "-scores[{score:String}]",
    "high_score": "scores[{score:String}]",
}
_FLAGS = ", ".join(f"ifNull({each.column}, false)" for each in SIGNALS)
_COLUMNS = f"""
    session_id, user_id, version, versions, started AS started_at, last_turn_time AS last_turn_at, turn_count,
    if(completed, 'completed', 'failed') AS result, toBool(outcome IS NOT NULL) AS declared,
    arrayFilter((key, holds) -> holds, {list(BY_KEY)}, [{_FLAGS}]) AS signals,
    called_tools AS tools, failed_tools AS failing_tools, slowest_ms AS latency_ms, cost_usd, steps,
    models, scenario, user_role, environment
"""

_AGENT = "agent = {agent:String}"
_DAYS = f"{_AGENT} AND day BETWEEN {{first_day:Date}} AND {{last_day:Date}}"
_OF_USER = """session_id IN (
    SELECT session_id FROM links WHERE key = cityHash64('user_id', {agent:String}, {user_id:String})
)"""
_NEAR = "time BETWEEN {near_from:DateTime64(6, 'UTC')} AND {near_to:DateTime64(6, 'UTC')}"
_NEAR_DAYS = "day BETWEEN toDate({near_from:DateTime64(6, 'UTC')}) AND toDate({near_to:DateTime64(6, 'UTC')})"
_CONDITIONS = {
    # `sessions` is in the order of days, and a user's few turns tell which of them to read.
    "user_id": f"""
        user_id = {{user_id:String}} AND {_OF_USER}
        AND day IN (SELECT DISTINCT toDate(time) FROM events WHERE {_AGENT} AND {_OF_USER} AND type = 'turn')
    """,
    "version": "has(versions, {version:String})",
    "since": "started >= {since:DateTime64(6, 'UTC')}",
    "until": "started < {until:DateTime64(6, 'UTC')}",
    "outcome": "completed = ({outcome:String} = 'completed')",
    "declared": "(outcome IS NOT NULL) = {declared:Bool}",
    "tool": "has(called_tools, {tool:String})",
    "failing_tool": "has(failed_tools, {failing_tool:String})",
    "score": "mapContains(scores, {score:String})",
    "without": """
        multiIf(
            {without:String} = 'scenario', scenario, {without:String} IN ('role', 'user_role'), user_role,
            {without:String} = 'model', model, attributes[replaceRegexpOne({without:String}, '^attributes[.]', '')]
        ) = ''
    """,
    "model": "has(models, {model:String})",
    "error_kind": "has(error_kinds, {error_kind:UInt64})",
}
_EDGE_DAY = f"SELECT day FROM sessions WHERE {_AGENT} ORDER BY agent {{way}}, day {{way}} LIMIT 1"
_FIRST_DAY_NEAR = f"""
    SELECT minOrNull(day) FROM sessions
    WHERE {_AGENT} AND day <= toDate({{near_to:DateTime64(6, 'UTC')}})
        AND (last_turn_time >= {{near_from:DateTime64(6, 'UTC')}} OR turn_count >= {MOST_TURNS})
"""


@dataclass(frozen=True)
class Days:
    """The days in UTC from `first` to `last`, both included."""

    first: date
    last: date

    @property
    def parameters(self) -> dict[str, date]:
        return {"first_day": self.first, "last_day": self.last}


@dataclass(frozen=True)
class Selection:
    """The sessions of one agent that meet a filter."""

    agent: str
    chosen: SessionFilter
    traffic: TrafficFilter

    @property
    def rows(self) -> str:
        """SQL for the sessions in no order, each with its `rank`. It needs `parameters`, and those of some `Days`."""
        rank = f"toFloat64({_RANKS[self.chosen.sort]}) AS rank"
        return f"SELECT {_COLUMNS}, {rank} FROM sessions FINAL WHERE {self._condition}"

    @property
    def parameters(self) -> dict[str, Any]:
        chosen = self.chosen
        given = {name: value for name in _CONDITIONS if (value := getattr(chosen, name)) is not None}
        if chosen.error_kind:
            given["error_kind"] = int(chosen.error_kind, 16)
        if chosen.around:
            given |= {"near_from": chosen.around - AROUND, "near_to": chosen.around + AROUND}
        if chosen.q:
            given["pattern"] = search_pattern(chosen.q)
        return given | self.traffic.parameters | {"agent": self.agent}

    def days(self, connection: Connection, until: datetime | None = None) -> Days | None:
        """Return the days on which the sessions may have begun, no later than `until`, or None if there are none."""
        chosen = self.chosen
        edges = [connection.rows(_EDGE_DAY.replace("{way}", way), agent=self.agent) for way in ("ASC", "DESC")]
        if not all(edges):
            return None
        firsts, lasts = ([rows[0][0]] for rows in edges)
        if chosen.since:
            firsts.append(_day_of(chosen.since))
        if chosen.around and not chosen.user_id:
            firsts.append(connection.value(_FIRST_DAY_NEAR, **self.parameters) or date.max)
        ends = (until, chosen.until and chosen.until - timedelta.resolution, chosen.around and chosen.around + AROUND)
        lasts += [_day_of(end) for end in ends if end]
        return Days(max(firsts), min(lasts)) if max(firsts) <= min(lasts) else None

    @property
    def _condition(self) -> str:
        chosen = self.chosen
        narrowed = _OF_USER if chosen.user_id else "true"
        terms = [_DAYS, self.traffic.sql]
        terms += [sql for name, sql in _CONDITIONS.items() if getattr(chosen, name) is not None]
        terms += [f"ifNull({BY_KEY[key].column}, false)" for key in chosen.signal]
        if chosen.around:
            near = f"SELECT session_id FROM turns FINAL WHERE {_AGENT} AND {_NEAR_DAYS} AND {_NEAR} AND {narrowed}"
            terms.append(f"session_id IN ({near})")
        if chosen.q:
            terms.append(has_text(_DAYS, narrowed))
        return " AND ".join(f"({term})" for term in terms)


def first_questions(condition: str) -> str:
    """Return SQL for the first `question` of each session that meets `condition`, and whether it has `expired`.

    Revisions and turns are ordered as in settling. A session whose events have been removed has no row.
    """
    return f"""
        WITH argMin(current, (NOT current.1, current.2, lengthUTF8(turn_id), turn_id)) AS first
        SELECT session_id, first.3 AS question, first.4 AS expired
        FROM (
            SELECT
                session_id, turn_id,
                argMax(
                    (asked, time, substringUTF8(question, 1, {LONGEST_QUESTION}), expired), (revision, time, content)
                ) AS current
            FROM events
            WHERE {_AGENT} AND {condition} AND type = 'turn'
            GROUP BY session_id, turn_id
        )
        GROUP BY session_id
    """


def _day_of(time: datetime) -> date:
    return time.astimezone(UTC).date()
