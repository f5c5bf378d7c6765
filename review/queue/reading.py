"""Reads items with their state, open or decided, and their priority."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from canaryloop.analysis.rollouts.actions import read_logs
from canaryloop.errors import NotFoundError
from canaryloop.review.models import Choices, Filters, Item, ItemPage, ItemStatus
from canaryloop.review.queue.index import RANKING, ItemIndex
from canaryloop.review.queue.reasons import REASONS
from canaryloop.review.queue.status import Decided, ItemState, read_decided, state_of
from canaryloop.settings import Settings
from canaryloop.store.database import Connection
from canaryloop.store.follow import Sizes, TableCache, table_sizes

_LIST_OF = {"version": "versions", "reason": "reasons", "scenario": "scenarios"}

_CURRENT_ROWS = f"SELECT *, {RANKING} FROM items WHERE id IN {{ids:Array(String)}} ORDER BY settled DESC LIMIT 1 BY id"
_MOST_KEPT_ROWS = 5000

_Result = TypeVar("_Result")
Places = NDArray[np.intp]
Flags = NDArray[np.bool_]


def _priority(worth: Any, new_in_canary: Any, came_back: Any) -> Any:
    """Return the priority of one item, or of arrays of items."""
    return worth * (1 + new_in_canary) * (1 + came_back)


@dataclass(frozen=True)
class Listing:
    """All items, as a few numbers each, and which of them pass some filters. A place is an item's index in them."""

    table: pa.Table
    passing: Flags
    priority: NDArray[np.float64]
    reviewed: dict[int, ItemState]
    """The state of each decided item, by place. The other items that pass have no decision, and are open."""

    def column(self, name: str) -> NDArray[Any]:
        return self.table[name].to_numpy()

    def having(self, status: ItemStatus, *, samples: bool = False) -> Places:
        """Return the places of the failures, or else of the samples, that pass the filters and have this status."""
        wanted = np.full(self.table.num_rows, status == "open")
        wanted[list(self.reviewed)] = [state.status == status for state in self.reviewed.values()]
        return np.flatnonzero(wanted & self.passing & (_is_in(self.table["sample_week"], [""]) != samples))

    def ranked(self, places: Places) -> Places:
        """Sort places by priority, highest first, and then by the latest failure."""
        return places[np.argsort(-self.priority[places], kind="stable")]

    def ids(self, places: Places) -> list[str]:
        return [str(item_id) for item_id in self.table["id"].take(places).to_pylist()]


class Queue:
    """One request's view of the queue. `look_again` makes it see what was written since."""

    def __init__(
        self, connection: Connection, settings: Settings, week: str, index: ItemIndex, cache: TableCache
    ) -> None:
        self.connection = connection
        self._second_share = settings.second_review_share
        self._week = week
        self._index, self._cache = index, cache

    @cached_property
    def decided(self) -> dict[str, Decided]:
        return self.recall("decided", ("reviews",), partial(read_decided, self.connection))

    def look_again(self) -> None:
        vars(self).pop("decided", None)
        vars(self).pop("_sizes", None)

    def recall(self, key: Hashable, tables: tuple[str, ...], read: Callable[[], _Result]) -> _Result:
        """Return what `read` gave an earlier request if `tables` have not changed since, or else call it."""
        return self._cache.get({table: self._sizes[table] for table in tables}, read, key)

    def listing(self, filters: Filters) -> Listing:
        """List all items under these filters. Withdrawn items and earlier weeks' samples never pass."""
        table = self.recall("index", ("items",), partial(self._index.read, self.connection))
        passing = (table["size"].to_numpy() > 0) & _is_in(table["sample_week"], ["", self._week])
        if filters.agent is not None:
            passing &= _is_in(table["agent"], [filters.agent])
        for name, column in _LIST_OF.items():
            if (value := getattr(filters, name)) is not None:
                passing &= _contains(table[column], value)
        places = np.flatnonzero(passing & _is_in(table["id"], list(self.decided)))
        rows = table.select(["id", "size", "latest_version"]).take(places).to_pylist()
        reviewed = dict(zip(places.tolist(), map(self._state, rows), strict=True))
        new_in_canary, came_back = np.zeros_like(passing), np.zeros_like(passing)
        for agent, canary in self._canaries:
            new_in_canary |= _is_in(table["agent"], [agent]) & _is_in(table["only_version"], [canary])
        came_back[places] = [state.came_back for state in reviewed.values()]
        return Listing(table, passing, _priority(table["worth"].to_numpy(), new_in_canary, came_back), reviewed)

    def rows(self, ids: Sequence[str]) -> list[dict[str, Any]]:
        """Return the rows of these items with their state, in the order given. Unknown ids are left out."""
        rows = []
        for row in self._stored_rows(ids):
            state, new = self._state(row), (row["agent"], row["only_version"]) in self._canaries
            priority = _priority(row["worth"], new, state.came_back)
            rows.append(row | vars(state) | {"new_in_canary": new, "priority": priority})
        return rows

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
        return self.recall(("choices", agent), ("debuts", "items"), partial(self._read_choices, agent))

    def _stored_rows(self, ids: Sequence[str]) -> list[dict[str, Any]]:
        """Return rows of `items`. They lie all over the table and the next page needs most again, so they are kept."""
        kept: dict[str, dict[str, Any]] = self.recall("rows", ("items",), dict)
        found = {item_id: kept[item_id] for item_id in ids if item_id in kept}
        if missing := [item_id for item_id in ids if item_id not in found]:
            found |= {row["id"]: row for row in self.connection.records(_CURRENT_ROWS, ids=missing)}
            if len(kept) < _MOST_KEPT_ROWS:
                kept.update(found)
        return [found[item_id] for item_id in ids if item_id in found]

    def _read_choices(self, agent: str | None) -> Choices:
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
            reasons=list(REASONS),
        )

    def _state(self, row: dict[str, Any]) -> ItemState:
        return state_of(row, self.decided.get(row["id"]), self._second_share)

    @cached_property
    def _sizes(self) -> Sizes:
        return table_sizes(self.connection)

    @cached_property
    def _canaries(self) -> list[tuple[str, str]]:
        return self.recall("canaries", ("rollout_actions", "debuts"), self._read_canaries)

    def _read_canaries(self) -> list[tuple[str, str]]:
        """Return the agent and canary of each open rollout, or else the latest of an agent's several versions."""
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


def _is_in(column: Any, values: list[str]) -> Flags:
    found: Flags = pc.is_in(column, pa.array(values, pa.string())).to_numpy(zero_copy_only=False)
    return found


def _contains(lists: Any, value: str) -> Flags:
    found = np.zeros(len(lists), bool)
    found[np.asarray(pc.list_parent_indices(lists))[_is_in(pc.list_flatten(lists), [value])]] = True
    return found


def as_item(row: dict[str, Any]) -> Item:
    number = max(1, row["last_round"] + (row["came_back"] or row["reopened"]))
    labels = {name: row[name] or None for name in ("scenario", "user_role")}
    return Item.model_validate(row | labels | {"group_size": row["size"], "round": number})
