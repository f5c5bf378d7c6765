"""Keeps an item's case in step with the reviews that stand. Doing so twice changes nothing."""

from datetime import datetime

from canaryloop.review.cases.models import Case
from canaryloop.review.cases.revisions import read_case, retire_case, write_case
from canaryloop.review.drafts import case_id_of
from canaryloop.review.reviews import standing_reviews
from canaryloop.store.database import Connection


def promote(connection: Connection, agent: str, item_id: str, by: str, now: datetime) -> Case | None:
    """Returns the case as it then stands. Edits by hand stay until another review takes the place of the case's own."""
    promoting = [each for each in standing_reviews(connection, item_id) if each.promoted]
    # The first in the latest round, so that nobody overwrites another, unless that left a draft to be filled.
    chosen = min(
        promoting, key=lambda each: (-each.review.round, not (each.promoted and each.promoted.expected)), default=None
    )
    stored = read_case(connection, case_id_of(agent, item_id))
    origin = stored.case.provenance if stored else None
    if chosen is None or chosen.promoted is None:
        if stored and not stored.retired and origin and origin.review:
            retire_case(connection, stored.case.case_id, by=by, reason="Its review was undone.", now=now)
            return None
    elif origin is None or origin.review != chosen.review.id:
        write_case(connection, chosen.promoted, by=chosen.review.reviewer, note="Promoted by a review.", now=now)
        return chosen.promoted
    return stored.case if stored and not stored.retired else None


def promote_interrupted(connection: Connection, now: datetime) -> None:
    """Finish what a crash left between a review and its case."""
    for agent, item_id, by, reviewed in connection.rows(
        """
        SELECT any(agent), item, argMax(reviewer, step), max(time)
        FROM reviews
        GROUP BY item
        HAVING max(promoted != '')
        """
    ):
        stored = read_case(connection, case_id_of(agent, item_id))
        if stored is None or stored.revised_at < reviewed:
            promote(connection, agent, item_id, by, now)
