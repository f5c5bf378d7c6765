"""Reads items with their standing: open or decided, and how much each matters."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from canaryloop.analysis.rollouts.actions import read_logs
from canaryloop.errors import NotFoundError
from canaryloop.review.models import SEVERITY, Choices, Filters, Item, ItemPage, ItemStatus
from canaryloop.review.standing import Decided, Standing, read_decided, standing_of
from canaryloop.settings import Settings
from canaryloop.store.database import Connection

_COMEBACK_WEIGHT = 2
_PRIORITY = """
    toBool(
        length(versions) = 1 AND sample_week = '' AND (agent, latest_version) IN {canaries:Array(Tuple(String, String))}
    ) AS new_in_canary,
    severity * log2(1 + users) * if(new_in_canary, 2, 1) AS priority
"""

_CONDITIONS = {
    "agent": "agent = {agent:String}",
    "version": "has(versions, {version:String})",
    "reason": "has(reasons, {reason:String})",
    "scenario": "has(scenarios, {scenario:String})",
}

Places = NDArray[np.intp]


@dataclass(frozen=True)
class Listing:
    """All items that pass some filters, as a few numbers each. A place is an item's index in them."""

    table: pa.Table
    reviewed: dict[int, Standing]
    """By place. The other items have no decision, and are open."""

    def column(self, name: str) -> NDArray[Any]:
        return self.table[name].to_numpy()

    @cached_property
    def priority(self) -> NDArray[np.float64]:
        priority = self.column("priority").copy()
        priority[[place for place, standing in self.reviewed.items() if standing.came_back]] *= _COMEBACK_WEIGHT
        return priority

    def having(self, status: ItemStatus, *, samples: bool = False) -> Places:
        """The places of the failures, or else of the samples, that have this status."""
        wanted = np.full(self.table.num_rows, status == "open")
        wanted[list(self.reviewed)] = [standing.status == status for standing in self.reviewed.values()]
        return np.flatnonzero(wanted & (self.column("sample") == samples))

    def ranked(self, places: Places) -> Places:
        """The highest priority first, then the latest."""
        return places[np.lexsort((self.column("recency")[places], -self.priority[places]))]

    def ids(self, places: Places) -> list[str]:
        return [str(item_id) for item_id in self.table["id"].take(places).to_pylist()]


class Queue:
    """One request's view of the queue. `forget_reviews` makes it see those that were written since."""

    def __init__(self, connection: Connection, settings: Settings, week: str) -> None:
        self.connection = connection
        self._second_share = settings.second_review_share
        self._week = week

    @cached_property
    def decided(self) -> dict[str, Decided]:
        return read_decided(self.connection)

    def forget_reviews(self) -> None:
        vars(self).pop("decided", None)

    def listing(self, filters: Filters) -> Listing:
        """Withdrawn items and earlier weeks' samples never pass."""
        given = {name: value for name, value in filters if name in _CONDITIONS and value is not None}
        table = self.connection.table(
            f"""
            SELECT
                id, size, first_seen, toBool(sample_week != '') AS sample, {_PRIORITY},
                -- The id's hash settles ties, so that the order is the same at every reading.
                bitNot(toUInt64(toUInt32(last_seen)) * 0x100000000 + cityHash64(id) % 0x100000000) AS recency,
                cityHash64(agent, scenario) AS stratum,
                toBool(id IN (SELECT item FROM reviews)) AS reviewed,
                if(reviewed, latest_version, '') AS reviewed_version
            FROM items FINAL
            WHERE size > 0 AND sample_week IN ('', {{week:String}})
                {"".join(f" AND {_CONDITIONS[name]}" for name in given)}
            """,
            week=self._week,
            canaries=self._canaries,
            **given,
        )
        places = np.flatnonzero(table["reviewed"].to_numpy())
        rows = table.select(["id", "size", "reviewed_version"]).rename_columns(["id", "size", "latest_version"])
        return Listing(
            table, dict(zip(places.tolist(), map(self._standing, rows.take(places).to_pylist()), strict=True))
        )

    def rows(self, ids: Sequence[str]) -> list[dict[str, Any]]:
        """With their standing. In the order given, less those that do not exist."""
        sql = f"SELECT *, {_PRIORITY} FROM items FINAL WHERE id IN {{ids:Array(String)}}"
        found = {}
        for row in self.connection.records(sql, canaries=self._canaries, ids=list(ids)) if ids else ():
            standing = self._standing(row)
            weight = _COMEBACK_WEIGHT if standing.came_back else 1
            found[row["id"]] = row | vars(standing) | {"priority": row["priority"] * weight}
        return [found[item_id] for item_id in ids if item_id in found]

    def row(self, item_id: str) -> dict[str, Any]:
        if rows := self.rows([item_id]):
            return rows[0]
        raise NotFoundError(f"There is no review item {item_id!r}.")

    def items(self, ids: Sequence[str]) -> list[Item]:
        return [as_item(row) for row in self.rows(ids)]

    def page(self, filters: Filters, status: ItemStatus, limit: int, offset: int) -> ItemPage:
        listing = self.listing(filters)
        places = listing.ranked(listing.having(status, samples=filters.reason == "sample"))
        return ItemPage(items=self.items(listing.ids(places[offset : offset + limit])), total=places.size)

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

    def _standing(self, row: dict[str, Any]) -> Standing:
        return standing_of(row, self.decided.get(row["id"]), self._second_share)

    @cached_property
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


def as_item(row: dict[str, Any]) -> Item:
    return Item.model_validate(
        row | {"group_size": row["size"], "scenario": row["scenario"] or None, "user_role": row["user_role"] or None}
    )
