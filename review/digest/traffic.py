"""The digest's figures on traffic. A failure counts in the week in which its session began."""

from collections import Counter
from datetime import datetime, timedelta

from canaryloop.analysis.metrics.definitions import SCORE_PREFIX
from canaryloop.analysis.sessions.environments import EXCLUDED, find_exclusions
from canaryloop.analysis.sessions.settling.history import SESSION_KEY
from canaryloop.review.digest.models import Comeback, Group, Volume
from canaryloop.review.queue.items import members_of
from canaryloop.review.queue.reading import Queue
from canaryloop.review.queue.reasons import BY_HAND, REASONS
from canaryloop.review.queue.status import STANDING_REVIEWS
from canaryloop.review.weeks import Week
from canaryloop.settings import Settings

_MAX_GROUPS = 10
_START, _END = "{start:DateTime64(6, 'UTC')}", "{end:DateTime64(6, 'UTC')}"
_OF_AGENT = "{agent:String} IN ('', agent)"

_SESSIONS = f"""
    SELECT agent, session_id
    FROM sessions FINAL
    WHERE {_OF_AGENT} AND day BETWEEN toDate({_START}) AND toDate({_END})
        AND started >= {_START} AND started < {_END} AND started <= {{mature:DateTime64(6, 'UTC')}} AND NOT {EXCLUDED}
"""
_IN_WEEK = f"""
    sample_week = '' AND NOT has(reasons, '{BY_HAND}')
    AND time >= {_START} AND {SESSION_KEY} IN (SELECT {SESSION_KEY} FROM ({_SESSIONS}))
"""

# A session's reasons are merged as the bits of one number, which is several times quicker than as a set of names.
_BITS = {reason: 1 << place for place, reason in enumerate(REASONS)}
_REASON_BITS = f"arrayMap(reason -> transform(reason, {list(_BITS)}, {list(_BITS.values())}, 0), reasons)"
_FLAGGED = f"""
    SELECT its_agent, bits, count()
    FROM (
        SELECT any(agent) AS its_agent, groupBitOrArray({_REASON_BITS}) AS bits
        FROM failures FINAL
        WHERE {_IN_WEEK}
        GROUP BY {SESSION_KEY}
    )
    GROUP BY its_agent, bits
"""

# Few groups have been split, and only those need the joins that find a failure's item.
_SPLIT = "SELECT group_id FROM splits"
_MEMBER = "agent, session_id, unit, time, sample_week, reasons"
_LARGEST = f"""
    SELECT item, uniqExact({SESSION_KEY}) AS sessions, uniqExact(unit) AS users
    FROM (
        SELECT item, {_MEMBER} FROM ({members_of(_SPLIT)})
        UNION ALL
        SELECT group_id AS item, {_MEMBER} FROM failures FINAL WHERE group_id NOT IN ({_SPLIT})
    )
    WHERE {_IN_WEEK}
    GROUP BY item
    HAVING sessions > 1
    ORDER BY sessions DESC, users DESC, item
    LIMIT {_MAX_GROUPS}
"""

# An item comes back on a version later than any that it had failed on when first confirmed. Each version counts once.
_CAME_BACK = f"""
    WITH
        debut AS (SELECT agent, version, min(debut) AS began FROM debuts GROUP BY agent, version),
        confirmed AS (
            SELECT item, agent, argMin(versions, (round, step)) AS known
            FROM ({STANDING_REVIEWS})
            WHERE decision = 'confirmed' AND {_OF_AGENT}
            GROUP BY item, agent
        ),
        latest AS (
            SELECT item, max((began, version)) AS latest_known
            FROM (SELECT item, agent, arrayJoin(known) AS version FROM confirmed) AS known_versions
            JOIN debut USING (agent, version)
            GROUP BY item
        )
    SELECT item, version, uniqExactIf(session_id, in_week) AS sessions, uniqExactIf(unit, in_week) AS users
    FROM (
        SELECT *, {_IN_WEEK} AS in_week
        FROM ({members_of("SELECT group_id FROM items WHERE id IN (SELECT item FROM confirmed)")}) AS member
        JOIN debut USING (agent, version)
    ) AS failure
    JOIN latest USING item
    WHERE (began, version) > latest_known
    GROUP BY item, version
    HAVING argMin(in_week, time)
    ORDER BY sessions DESC, item, version
"""


class WeekTraffic:
    """A week's mature sessions outside the excluded environments, since no others can have been flagged."""

    def __init__(self, queue: Queue, settings: Settings, week: Week, agent: str | None, now: datetime) -> None:
        self._queue, self._settings, self._agent = queue, settings, agent or ""
        mature = now - timedelta(minutes=settings.maturity_minutes)
        self._parameters = {"agent": self._agent, "start": week.start, "end": week.end, "mature": mature}
        self._parameters |= find_exclusions(queue.connection, settings).parameters
        by_agent = f"SELECT agent, count() FROM ({_SESSIONS}) GROUP BY agent"
        self._sessions = {row[0]: row[1] for row in queue.connection.rows(by_agent, **self._parameters)}
        self._flagged: Counter[str] = Counter()
        self._reasons: Counter[str] = Counter()
        for name, bits, sessions in queue.connection.rows(_FLAGGED, **self._parameters):
            self._flagged[name] += sessions
            self._reasons.update({reason: sessions for reason, bit in _BITS.items() if bits & bit})

    def volume(self) -> Volume:
        seen = self._queue.connection.rows(f"SELECT DISTINCT kind FROM seen WHERE {_OF_AGENT}", agent=self._agent)
        kinds = {kind for (kind,) in seen}
        shown_by = {key: reason.shown_by for key, reason in REASONS.items() if key not in ("sample", BY_HAND)}
        shown_by["low_score"] = frozenset(SCORE_PREFIX + name for name in self._settings.score_thresholds)
        return Volume(
            sessions=sum(self._sessions.values()),
            flagged=self._flagged.total(),
            reasons={
                reason: self._reasons[reason] if self._reasons[reason] or kinds & signs else None
                for reason, signs in shown_by.items()
            },
        )

    def unflagged(self) -> dict[str, int]:
        """Return the number of sessions with no reason for review, by agent."""
        return {agent: max(0, sessions - self._flagged[agent]) for agent, sessions in self._sessions.items()}

    def largest_groups(self) -> list[Group]:
        return [Group.model_validate(row) for row in self._with_items(_LARGEST)]

    def came_back(self) -> list[Comeback]:
        return [Comeback.model_validate(row) for row in self._with_items(_CAME_BACK)]

    def _with_items(self, sql: str) -> list[dict[str, object]]:
        rows = self._queue.connection.records(sql, **self._parameters)
        items = {item.id: dict(item) for item in self._queue.items([row["item"] for row in rows])}
        # A failure is written a moment before its item.
        return [items[row["item"]] | row for row in rows if row["item"] in items]
