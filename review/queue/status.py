"""Works out whether an item is open or decided, from its reviews and what has happened to it since."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from canaryloop.review.models import ItemStatus
from canaryloop.store.database import Connection


def standing_among(reviews: str) -> str:
    """Return SQL for each reviewer's latest review of a round, unless undone, in the table or subquery `reviews`."""
    return f"""
        SELECT *
        FROM (SELECT * FROM {reviews} ORDER BY step DESC, time DESC, id LIMIT 1 BY item, round, reviewer)
        WHERE decision != 'undone'
    """


STANDING_REVIEWS = standing_among("reviews")

# Within a round, one reviewer's confirmation outweighs another's dismissal: a failure that was seen is not lost.
_DECIDED = f"""
    SELECT
        item,
        max(round) AS last_round,
        argMax(toString(decision), (round, decision = 'confirmed')),
        argMin(size, (-toInt64(round), step)),
        argMin(versions, (-toInt64(round), step)),
        max(decision = 'confirmed'),
        arrayFilter((name, its_round) -> its_round = last_round, groupArray(reviewer), groupArray(round))
    FROM ({STANDING_REVIEWS})
    WHERE decision != 'unsure'
    GROUP BY item
"""

# A dismissed item reopens at this many times its size, and at least this many sessions more.
_REOPEN_TIMES, _REOPEN_MORE = 3, 4


class Decided(NamedTuple):
    """An item's last round of reviews, with its size and versions at the first of them."""

    round: int
    decision: ItemStatus
    size: int
    versions: list[str]
    ever_confirmed: bool
    reviewers: list[str]


@dataclass(frozen=True)
class ItemState:
    """An item's status, and why it is open again or waits for a second review."""

    status: ItemStatus = "open"
    came_back: bool = False
    reopened: bool = False
    second_review: bool = False
    last_round: int = 0


def read_decided(connection: Connection) -> dict[str, Decided]:
    return {item: Decided(*rest) for item, *rest in connection.rows(_DECIDED)}


def state_of(item: dict[str, Any], decided: Decided | None, second_share: float) -> ItemState:
    """Return the state of an item, whose row needs only `id`, `size` and `latest_version`."""
    if not item["size"]:
        return ItemState("withdrawn", last_round=decided.round if decided else 0)
    if decided is None:
        return ItemState()
    came_back = bool(decided.ever_confirmed) and item["latest_version"] not in decided.versions
    grown = item["size"] >= max(_REOPEN_TIMES * decided.size, decided.size + _REOPEN_MORE)
    reopened = decided.decision == "dismissed" and grown
    if came_back or reopened:
        return ItemState("open", came_back, reopened, last_round=decided.round)
    # An id is a hash, so it serves as the item's random draw.
    second_review = len(decided.reviewers) == 1 and int(item["id"], 16) / 16 ** len(item["id"]) < second_share
    return ItemState(decided.decision, second_review=second_review, last_round=decided.round)
