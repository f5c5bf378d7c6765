"""Reads and appends to the log of reviews."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from canaryloop.review.cases.models import Case
from canaryloop.review.models import ItemDetail, Review, ReviewRequest
from canaryloop.review.queue.status import standing_among
from canaryloop.store.database import Connection

_OF_ITEM = standing_among("(SELECT * FROM reviews WHERE item = {item:String})")


@dataclass(frozen=True)
class StoredReview:
    review: Review
    agent: str
    request: str
    promoted: Case | None
    session_id: str
    """The session that the reviewer read."""

    @property
    def sent(self) -> ReviewRequest:
        return ReviewRequest.model_validate_json(self.request)


def request_text(request: ReviewRequest) -> str:
    """Return a request as canonical JSON, so that equal requests have equal texts."""
    return json.dumps(request.model_dump(mode="json", exclude_unset=True, exclude={"round"}), sort_keys=True)


def standing_reviews(connection: Connection, item_id: str) -> list[StoredReview]:
    """Return an item's reviews that were neither replaced nor undone, the oldest first."""
    return [
        StoredReview(
            Review.model_validate(
                row | {"cause": row["cause"] or None, "note": json.loads(row["request"]).get("note", "")}
            ),
            row["agent"],
            row["request"],
            Case.model_validate_json(row["promoted"]) if row["promoted"] else None,
            row["session_id"],
        )
        for row in connection.records(f"{_OF_ITEM} ORDER BY round, step, time, id", item=item_id)
    ]


def was_sent_before(connection: Connection, item_id: str, text: str, round_number: int) -> bool:
    """Tell whether an earlier round had this `request_text`, even if it was replaced or undone since."""
    sql = "SELECT request FROM reviews WHERE item = {item:String} AND round < {round:UInt32}"
    return any(request == text for (request,) in connection.rows(sql, item=item_id, round=round_number))


def is_opposite(connection: Connection, review: Review, other_id: str | None) -> bool:
    """Tell whether another review of the same round decided otherwise, even if it was replaced or undone since."""
    sql = "SELECT id, decision FROM reviews WHERE item = {item:String} AND round = {round:UInt32}"
    rows = connection.rows(sql, item=review.item, round=review.round)
    return any(each == other_id and decision not in (review.decision, "undone") for each, decision in rows)


def write_review(
    connection: Connection, review: Review, request: ReviewRequest, detail: ItemDetail, promoted: Case | None
) -> None:
    item = detail.item
    _append(
        connection,
        review.model_dump(exclude={"note"})
        | {
            "cause": review.cause or "",
            "request": request_text(request),
            "promoted": promoted.model_dump_json() if promoted else "",
            "agent": item.agent,
            "session_id": detail.shown.session_id,
            "turn_id": detail.shown.turn_id,
            "version": detail.shown.version,
            "versions": item.versions,
            "reasons": detail.shown.reasons,
            "size": item.group_size,
        },
    )


def write_undo(connection: Connection, undone: StoredReview, now: datetime) -> None:
    same = undone.review.model_dump(include={"item", "round", "reviewer", "id"})
    _append(connection, same | {"time": now, "decision": "undone", "agent": undone.agent})


def _append(connection: Connection, row: dict[str, Any]) -> None:
    step = connection.value("SELECT max(step) + 1 FROM reviews WHERE item = {item:String}", item=row["item"])
    connection.insert("reviews", {name: [value] for name, value in (row | {"step": step}).items()})
