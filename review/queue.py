"""Reads items with their standing: open or decided, and how much each matters."""

from collections.abc import Sequence
from typing import Any

from canaryloop.analysis.rollouts.actions import read_logs
from canaryloop.errors import NotFoundError
from canaryloop.review.models import SEVERITY, Choices, Filters, Item, ItemPage
from canaryloop.settings import Settings
from canaryloop.store.database import Connection

STANDING_REVIEWS = """
    SELECT *
    FROM (SELECT * FROM reviews ORDER BY step DESC, time DESC, id LIMIT 1 BY item, round, reviewer)
    WHERE decision != 'undone'
"""

# Within a round, one reviewer's confirmation outweighs another's dismissal: a failure that was seen is not lost.
_DECIDED = f"""
    SELECT
        item,
        max(round) AS last_round,
        argMax(toString(decision), (round, decision = 'confirmed')) AS decided_as,
        argMin(size, (-toInt64(round), step)) AS decided_size,
        argMin(versions, (-toInt64(round), step)) AS decided_versions,
        max(decision = 'confirmed') AS ever_confirmed,
        arrayFilter((name, its_round) -> its_round = last_round, groupArray(reviewer), groupArray(round)) AS deciders
    FROM ({STANDING_REVIEWS})
    WHERE decision != 'unsure'
    GROUP BY item
"""

# A dismissed item reopens at this many times its size, and at least this many sessions more.
_REOPEN_TIMES, _REOPEN_MORE = 3, 4

STANDING_ITEMS = f"""
    SELECT
        items.*, last_round, deciders,
        toBool(ever_confirmed AND size > 0 AND NOT has(decided_versions, latest_version)) AS came_back,
        toBool(
            decided_as = 'dismissed' AND size >= greatest({_REOPEN_TIMES} * decided_size, decided_size + {_REOPEN_MORE})
        ) AS reopened,
        multiIf(size = 0, 'withdrawn', decided_as = '' OR came_back OR reopened, 'open', decided_as) AS status,
        toBool(
            status IN ('confirmed', 'dismissed') AND length(deciders) = 1
            AND cityHash64(id) % 10000 < {{second_share:Float64}} * 10000
        ) AS second_review,
        toBool(
            length(versions) = 1 AND sample_week = ''
            AND (agent, latest_version) IN {{canaries:Array(Tuple(String, String))}}
        ) AS new_in_canary,
        severity * log2(1 + users) * if(new_in_canary, 2, 1) * if(came_back, 2, 1) AS priority
    FROM items FINAL
    LEFT JOIN ({_DECIDED}) AS decided ON id = item
"""

_CONDITIONS = {
    "agent": "agent = {agent:String}",
    "version": "has(versions, {version:String})",
    "reason": "has(reasons, {reason:String})",
    "scenario": "has(scenarios, {scenario:String})",
}


class Queue:
    """One request's view of the queue."""

    def __init__(self, connection: Connection, settings: Settings, week: str) -> None:
        self.connection = connection
        self._parameters = {"week": week, "second_share": settings.second_review_share, "canaries": self._canaries()}

    def select(self, columns: str, filters: Filters, rest: str, **parameters: Any) -> list[dict[str, Any]]:
        """Query the items that pass the filters. `rest` goes on from their conditions. Old samples never pass."""
        given = {name: value for name, value in filters if name in _CONDITIONS and value is not None}
        conditions = " AND ".join(["sample_week IN ('', {week:String})", *(_CONDITIONS[name] for name in given)])
        sql = f"SELECT {columns} FROM ({STANDING_ITEMS}) WHERE {conditions} {rest}"
        return self.connection.records(sql, **self._parameters, **given, **parameters)

    def rows(self, ids: Sequence[str]) -> list[dict[str, Any]]:
        """In the order given, less those that do not exist."""
        sql = f"SELECT * FROM ({STANDING_ITEMS}) WHERE id IN {{ids:Array(String)}}"
        found = (
            {row["id"]: row for row in self.connection.records(sql, **self._parameters, ids=list(ids))} if ids else {}
        )
        return [found[item_id] for item_id in ids if item_id in found]

    def row(self, item_id: str) -> dict[str, Any]:
        if rows := self.rows([item_id]):
            return rows[0]
        raise NotFoundError(f"There is no review item {item_id!r}.")

    def items(self, ids: Sequence[str]) -> list[Item]:
        return [as_item(row) for row in self.rows(ids)]

    def page(self, filters: Filters, status: str, limit: int, offset: int) -> ItemPage:
        """The highest priority first."""
        order = "ORDER BY priority DESC, last_seen DESC, id LIMIT {limit:UInt32} OFFSET {offset:UInt64}"
        rows = self.select(
            "*", filters, f"{_having_status(filters)} {order}", status=status, limit=limit, offset=offset
        )
        return ItemPage(items=[as_item(row) for row in rows], total=self.count(filters, status))

    def count(self, filters: Filters, status: str) -> int:
        return int(self.select("count() AS total", filters, _having_status(filters), status=status)[0]["total"])

    def choices(self, agent: str | None) -> Choices:
        debuts = self.connection.rows(
            "SELECT agent, version FROM debuts GROUP BY agent, version ORDER BY min(debut) DESC"
        )
        scenarios = self.connection.rows(
            """
            SELECT DISTINCT scenario FROM items
            WHERE scenario != '' AND ({agent:String} = '' OR agent = {agent:String})
            ORDER BY scenario LIMIT 200
            """,
            agent=agent or "",
        )
        return Choices(
            agents=sorted({name for name, _ in debuts}),
            versions=list(dict.fromkeys(version for name, version in debuts if agent in (None, name)))[:200],
            scenarios=[scenario for (scenario,) in scenarios],
            reasons=list(SEVERITY),
        )

    def _canaries(self) -> list[tuple[str, str]]:
        """Those of open rollouts. For an agent with none, its latest version, if it has had another."""
        rollouts = [log.latest for log in read_logs(self.connection) if log.latest and not log.latest.closed_at]
        latest = self.connection.rows(
            """
            SELECT agent, argMax(version, (first, version))
            FROM (SELECT agent, version, min(debut) AS first FROM debuts GROUP BY agent, version)
            GROUP BY agent
            HAVING count() > 1
            """
        )
        watched = {rollout.agent for rollout in rollouts}
        return [
            *((rollout.agent, rollout.canary) for rollout in rollouts),
            *((agent, version) for agent, version in latest if agent not in watched),
        ]


def _having_status(filters: Filters) -> str:
    return "AND status = {status:String}" + ("" if filters.reason == "sample" else " AND sample_week = ''")


def as_item(row: dict[str, Any]) -> Item:
    return Item.model_validate(
        row | {"group_size": row["size"], "scenario": row["scenario"] or None, "user_role": row["user_role"] or None}
    )
