"""Keeps an item's case in step with its current reviews. Doing so twice changes nothing."""

from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise
from typing import Any

from canaryloop.clock import Clock
from canaryloop.errors import InputError
from canaryloop.failure_log import FailureLog
from canaryloop.review.cases.erased import ERASED_NOTE
from canaryloop.review.cases.merging import merge
from canaryloop.review.cases.models import Case, Provenance, make_case
from canaryloop.review.cases.revisions import StoredCase, read_revisions, retire_case, write_case
from canaryloop.review.decisions.drafts import case_id_of
from canaryloop.review.decisions.proposals import LABELS
from canaryloop.review.decisions.reviews import StoredReview, is_opposite, standing_reviews
from canaryloop.review.models import Decision
from canaryloop.store.claims import claimed
from canaryloop.store.database import Connection, Store
from canaryloop.store.follow import TableCache, table_sizes

_UNDONE = "Its review was undone."
_TOOL_RULES = ("expected_tools", "forbidden_tools", "expected_tool_args")

_UNCHECKED = """
    SELECT any(agent), item, argMax(reviewer, step), count() AS steps
    FROM reviews
    GROUP BY item
    HAVING max(promoted != '') AND (item, steps) NOT IN (SELECT item, steps FROM promotions)
"""


def promote(connection: Connection, agent: str, item_id: str, by: str, now: datetime) -> StoredCase | None:
    """Write, revise or retire the item's case as its reviews say, and return the case. The caller holds a claim.

    A field that was edited by hand changes only if a later review names it, or if it is an expectation and that review
    reverses the decision. A case retired by hand stays retired.
    """
    revisions = read_revisions(connection, case_id_of(agent, item_id))
    stored = revisions[-1] if revisions else None
    if stored and retired_by_hand(stored):
        return stored
    reviews = standing_reviews(connection, item_id)
    chosen = _prevailing(reviews, stored)
    if chosen is None or chosen.promoted is None:
        origin = origin_of(stored).review
        restored_by_hand = any(each.note == _UNDONE and origin_of(each).review == origin for each in revisions)
        if stored and origin and not restored_by_hand:
            return retire_case(connection, stored.case.case_id, by=by, reason=_UNDONE, now=now)
        return stored
    if stored and origin_of(stored).review == chosen.review.id:
        return stored
    edits = _edits_by_hand(revisions)
    if earlier := [each for each in revisions if origin_of(each).review == chosen.review.id]:
        case, note = earlier[-1].case, "A later review was withdrawn."
    else:
        case, note, by = chosen.promoted, "Promoted by a review.", chosen.review.reviewer
        if stored and stored.revised_at <= chosen.review.time:
            edits = {name: value for name, value in edits.items() if name not in chosen.sent.model_fields_set}
        if is_opposite(connection, chosen.review, origin_of(stored).review):
            # Those edits were made for an answer that is now judged the other way.
            edits = {name: value for name, value in edits.items() if name not in ("expected", *_TOOL_RULES)}
        former = next((each for each in reviews if each.review.id == origin_of(stored).review), None)
        if stored and former and former.review.round == chosen.review.round:
            case = _with_choices_of(former, stored.case, case, chosen.review.decision)
    return write_case(connection, _with_edits(case, edits), by=by, note=note, now=now)


class Promoter:
    """Writes the cases that a failure, in any process, left unwritten after their review. One thread may use it."""

    def __init__(self, store: Store, clock: Clock) -> None:
        self._store, self._clock = store, clock
        self._unchecked, self._failures = TableCache(), FailureLog()

    def finish(self) -> None:
        """Promote each item whose reviews have changed since its last check. One that fails is tried at each call."""
        with self._store.connection() as connection:
            sizes = table_sizes(connection, "reviews", "promotions")
            unchecked = self._unchecked.get(sizes, lambda: connection.rows(_UNCHECKED))
        for agent, item_id, by, steps in unchecked:
            task = f"Writing the case of the item {item_id}"
            with claimed(self._store, "reviews") as connection, self._failures.attempt(task):
                promote(connection, agent, item_id, by, self._clock())
                connection.insert("promotions", {"item": [item_id], "steps": [steps]})


def origin_of(stored: StoredCase | None) -> Provenance:
    return (stored and stored.case.provenance) or Provenance()


def retired_by_hand(stored: StoredCase) -> bool:
    return stored.retired and stored.note not in (_UNDONE, ERASED_NOTE)


def _prevailing(reviews: Sequence[StoredReview], stored: StoredCase | None) -> StoredReview | None:
    """Return the review that the case follows.

    That is the first confirmation of the latest round, so that nobody overwrites another, unless it left only a draft.
    A kept answer counts only in a round with no confirmation.
    """
    origin = origin_of(stored)

    def rank(each: StoredReview) -> tuple[int, bool, bool, bool]:
        case = stored.case if stored and each.review.id == origin.review else each.promoted
        is_kept, is_draft = each.review.decision != "confirmed", not (case and case.expected)
        return -each.review.round, is_kept, is_draft, each.review.reviewer != origin.reviewer

    return min((each for each in reviews if each.promoted), key=rank, default=None)


def _with_choices_of(former: StoredReview, stored: Case, case: Case, decision: Decision) -> Case:
    """Return the case that takes over from another reviewer's, with what they chose. Lists have the items of both."""
    names = {"cause", "tags", "variations", *former.sent.changes()} - {"expected"}
    names = names | set(_TOOL_RULES) if former.review.decision == decision else names & set(LABELS)
    blank = case.model_copy(update={name: Case.model_fields[name].default for name in names - {"question"}})
    return merge(blank, case.model_copy(update={name: getattr(stored, name) for name in names}), case).case


def _with_edits(case: Case, edits: dict[str, Any]) -> Case:
    """Return a review's case with the edits by hand. If they contradict it about a tool, the review has its way."""
    try:
        return make_case(dict(case) | edits)
    except InputError:
        return make_case(dict(case) | {name: value for name, value in edits.items() if name not in _TOOL_RULES})


def _edits_by_hand(revisions: Sequence[StoredCase]) -> dict[str, Any]:
    """Return the fields edited by hand that the last revision still has. Only a promotion changes the provenance."""
    edits: dict[str, Any] = {}
    for before, after in pairwise(each.case for each in revisions):
        if before.provenance == after.provenance:
            edits |= {name: value for name, value in after if value != getattr(before, name)}
    return {name: value for name, value in edits.items() if value == getattr(revisions[-1].case, name)}
