"""The review service, through which pages, routes and commands do all that a reviewer can do."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from uuid import uuid4

from canaryloop.analysis.sessions.conversation import ConversationTurn, read_conversation
from canaryloop.clock import Clock, utc_now
from canaryloop.errors import ConflictError
from canaryloop.review.cases.models import Case
from canaryloop.review.cases.revisions import read_revisions
from canaryloop.review.decisions.details import read_detail
from canaryloop.review.decisions.leases import read_leases, write_lease
from canaryloop.review.decisions.notes import notes_for, trial_note
from canaryloop.review.decisions.promotion import promote
from canaryloop.review.decisions.proposals import propose_case
from canaryloop.review.decisions.reviews import (
    StoredReview,
    request_text,
    standing_reviews,
    was_sent_before,
    write_review,
    write_undo,
)
from canaryloop.review.decisions.splits import drop_moved_wordings, split_item
from canaryloop.review.digest.models import Digest
from canaryloop.review.digest.reading import build_digest
from canaryloop.review.models import (
    Batch,
    Choices,
    Filters,
    Item,
    ItemDetail,
    ItemPage,
    ItemStatus,
    Review,
    Reviewed,
    ReviewRequest,
    SplitRequest,
)
from canaryloop.review.queue.batch import count_decisions, line_up
from canaryloop.review.queue.index import ItemIndex
from canaryloop.review.queue.reading import Queue, as_item
from canaryloop.review.queue.workload import Workload, measure_workloads
from canaryloop.review.weeks import Week
from canaryloop.settings import Settings
from canaryloop.store.claims import Subject, claimed
from canaryloop.store.database import Connection, Store
from canaryloop.store.follow import TableCache

Trial = Callable[[Case, ConversationTurn, Settings], bool | None]
"""Tells whether a recorded turn passes a case, or returns None if it cannot tell."""


class ReviewService:
    """Lists, hands out and decides review items. An unknown item raises NotFoundError.

    All state is in ClickHouse, so several processes may each have a service.
    """

    def __init__(self, store: Store, settings: Settings, clock: Clock = utc_now, trial: Trial | None = None) -> None:
        self.store, self.settings, self.clock, self._trial = store, settings, clock, trial
        self._index, self._cache = ItemIndex(), TableCache()

    @property
    def week(self) -> Week:
        return Week.at(self.clock(), self.settings.review_time_zone)

    def items(self, filters: Filters, status: ItemStatus = "open", limit: int = 1000, offset: int = 0) -> ItemPage:
        with self.queue() as queue:
            return queue.page(filters, status, limit, offset)

    def batch(self, filters: Filters, reviewer: str | None = None) -> Batch:
        week, budget = self.week, self.settings.review_budget
        with self.queue() as queue:
            ids, reviewed, backlog = line_up(queue, filters, week, budget, reviewer=reviewer)
            return Batch(week=week.name, budget=budget, reviewed=reviewed, items=queue.items(ids), backlog=backlog)

    def decisions_this_week(self, agent: str | None) -> int:
        with self.queue() as queue:
            return count_decisions(queue, agent, self.week)

    def digest(self, week_name: str | None = None, agent: str | None = None) -> Digest:
        """Return the digest of an ISO week such as `2026-W38`, of the `last` week, or by default of this one."""
        week = self.week
        if week_name:
            week = week.plus(-1) if week_name.lower() == "last" else Week.named(week_name, week.zone)
        with self.queue() as queue:
            return build_digest(queue, self.settings, week, agent, self.clock())

    def own_review(self, item_id: str, reviewer: str) -> StoredReview | None:
        """Return the reviewer's latest review of an item that is still in force."""
        with self.store.connection() as connection:
            own = _reviews_by(connection, item_id, reviewer)
        return own[-1] if own else None

    def catch_up(self) -> None:
        """Read what has changed in the queue now, so that the next page need not."""
        with self.store.connection() as connection:
            self._index.read(connection)

    def workloads(self) -> list[Workload]:
        with self.queue() as queue:
            return measure_workloads(queue)

    def choices(self, agent: str | None = None) -> Choices:
        with self.queue() as queue:
            return queue.choices(agent)

    def detail(
        self,
        item_id: str,
        session_id: str | None = None,
        turn_id: str | None = None,
        version: str | None = None,
        reviewer: str | None = None,
    ) -> ItemDetail:
        """Return an item with its conversation and draft case, or raise ConflictError if it was withdrawn."""
        with self.queue() as queue:
            return read_detail(queue, self.settings, item_id, session_id, turn_id, version, reviewer)

    def next_item(self, reviewer: str, filters: Filters, *, past_budget: bool = False) -> Item | None:
        """Do what `take_next` does, and return the whole item."""
        item_id = self.take_next(reviewer, filters, past_budget=past_budget)
        with self.queue() as queue:
            return None if item_id is None else as_item(queue.row(item_id))

    def take_next(self, reviewer: str, filters: Filters, *, past_budget: bool = False) -> str | None:
        """Lease the batch's first item that nobody else holds, and return its id, or None if none is left.

        The reviewer gets the same item again until they review or skip it.
        """
        now, budget = self.clock(), self.settings.review_budget
        with self._claimed_queue("leases") as queue:
            leases = read_leases(queue.connection, reviewer, now)
            excluded = leases.skipped | {item for item, holder in leases.holders.items() if holder != reviewer}
            ids, _, _ = line_up(
                queue, filters, self.week, budget, reviewer=reviewer, without=excluded, past_budget=past_budget
            )
            if not ids:
                return None
            item_id = min(ids, key=lambda each: each not in leases.holders)
            write_lease(queue.connection, reviewer, item_id, now)
            return item_id

    def skip(self, item_id: str, reviewer: str) -> None:
        """Leave an item to other reviewers, and to this reviewer on another day."""
        with self.queue() as queue:
            queue.row(item_id)
            write_lease(queue.connection, reviewer, item_id, self.clock(), skipped=True)

    def review(self, item_id: str, request: ReviewRequest, detail: ItemDetail | None = None) -> Reviewed:
        """Record a decision, which replaces only the reviewer's own. The same request again changes nothing.

        A caller that has just read the `detail` for this reviewer and session may pass it, to spare a second reading.
        Nothing is stored if the case would be invalid (InputError) or the request's round is over (ConflictError).
        """
        with self._claimed_queue() as queue:
            item, reviewer, text = as_item(queue.row(item_id)), request.reviewer, request_text(request)
            own = _reviews_by(queue.connection, item_id, reviewer)
            current = next((each for each in own if each.review.round == item.round), None)
            if current and current.request == text:
                return self._update_case(queue, item, reviewer, changed=False)
            resent = was_sent_before(queue.connection, item_id, text, item.round)
            is_late = resent if request.round is None else request.round < item.round
            if is_late:
                remedy = f"Read it, and to decide it anew give the round, which is now {item.round}."
                if not resent:
                    raise ConflictError(f"The item has opened again since round {request.round}. {remedy}")
                note = f"Nothing changed: this review was sent before the item opened again. {remedy}"
                return self._update_case(queue, item, reviewer, changed=False).model_copy(update={"notes": [note]})
            # A split, say, may have come between the caller's reading and the claim.
            if detail is None or detail.item != item:
                read = detail.shown if detail else request
                detail = read_detail(queue, self.settings, item_id, read.session_id, read.turn_id, reviewer=reviewer)
            fields = request.model_dump(include={"reviewer", "decision", "cause", "note"})
            review = Review(id=uuid4().hex, item=item_id, round=item.round, time=self.clock(), **fields)
            if case := propose_case(detail, request, review, self.settings):
                review.cause = case.cause
            changed = not (current and _is_same_review(current, review, case))
            if changed:
                write_review(queue.connection, review, request, detail, case)
            reviewed = self._update_case(queue, item, reviewer, changed=changed)
        # The claim is over, since a pattern may take seconds.
        return self._with_trial(reviewed, detail.failing_turn)

    def undo(self, item_id: str, reviewer: str) -> Reviewed:
        """Withdraw this reviewer's review, if there is one, and retire a case that rested on it."""
        with self._claimed_queue() as queue:
            item, now = as_item(queue.row(item_id)), self.clock()
            # Only the latest reviewed round is undone, so that a repeated call does not reach further back.
            latest = queue.connection.value("SELECT max(round) FROM reviews WHERE item = {item:String}", item=item_id)
            own = [each for each in _reviews_by(queue.connection, item_id, reviewer) if each.review.round == latest]
            for each in own:
                write_undo(queue.connection, each, now)
            return self._update_case(queue, item, reviewer, changed=bool(own), undone=True)

    def split(self, item_id: str, request: SplitRequest) -> tuple[Item, Item]:
        """Return what is left of an item, and the new item. Raises ConflictError if a reviewed session would move."""
        with self._claimed_queue() as queue:
            new_id = split_item(queue, self.settings, item_id, request, self.clock())
            queue.look_again()
            left, new = queue.items([item_id, new_id])
            drop_moved_wordings(queue, item_id, request.reviewer, self.clock())
            return left, new

    def check_case(self, case: Case) -> str | None:
        """Return a warning if a case disagrees with its review about the turn that it was made from."""
        origin = case.provenance
        if not (self._trial and case.agent and origin and origin.item and origin.session_id and origin.turn_id):
            return None
        with self.store.connection() as connection:
            reviews = [each.review for each in standing_reviews(connection, origin.item)]
            turns = read_conversation(connection, case.agent, origin.session_id, origin.turn_id).turns
        review = next((each for each in reviews if each.id == origin.review), None)
        turn = next((each for each in turns if each.turn_id == origin.turn_id), None)
        # A later round may keep another session's answer, while the case still comes from the one that failed.
        if not (review and turn) or (review.decision != "confirmed" and review.round > 1):
            return None
        return trial_note(case, review.decision, self._trial(case, turn, self.settings))

    @contextmanager
    def queue(self) -> Iterator[Queue]:
        with self.store.connection() as connection:
            yield Queue(connection, self.settings, self.week.name, self._index, self._cache)

    @contextmanager
    def _claimed_queue(self, subject: Subject = "reviews") -> Iterator[Queue]:
        with claimed(self.store, subject) as connection:
            yield Queue(connection, self.settings, self.week.name, self._index, self._cache)

    def _update_case(self, queue: Queue, item: Item, reviewer: str, *, changed: bool, undone: bool = False) -> Reviewed:
        connection, now = queue.connection, self.clock()
        queue.look_again()
        if (stored := promote(connection, item.agent, item.id, reviewer, now)) and stored.case.variations:
            drop_moved_wordings(queue, item.id, reviewer, now)
        revisions = read_revisions(connection, stored.case.case_id) if stored else []
        reviews = standing_reviews(connection, item.id)
        own = next((each for each in reversed(reviews) if each.review.reviewer == reviewer and not undone), None)
        if changed or undone:
            # An undone item is the reviewer's again. One that they are unsure of is left to others.
            write_lease(connection, reviewer, item.id, now, skipped=not undone)
        return Reviewed(
            item=as_item(queue.row(item.id)),
            review=own.review if own else None,
            changed=changed,
            case=revisions[-1].case if stored and not stored.retired else None,
            notes=notes_for(own, reviews, revisions) if own else [],
        )

    def _with_trial(self, reviewed: Reviewed, turn: ConversationTurn) -> Reviewed:
        """Add a first note if the reviewer's case disagrees with them about the turn that they read."""
        case, review = reviewed.case, reviewed.review
        if not (self._trial and review and case and case.provenance and case.provenance.review == review.id):
            return reviewed
        if note := trial_note(case, review.decision, self._trial(case, turn, self.settings)):
            return reviewed.model_copy(update={"misses_its_turn": True, "notes": [note, *reviewed.notes]})
        return reviewed


def _reviews_by(connection: Connection, item_id: str, reviewer: str) -> list[StoredReview]:
    return [each for each in standing_reviews(connection, item_id) if each.review.reviewer == reviewer]


def _is_same_review(earlier: StoredReview, review: Review, case: Case | None) -> bool:
    """Tell whether a review repeats the earlier one. A form that is posted twice makes two different requests."""
    cases = [each and each.model_dump(exclude={"provenance": {"review"}}) for each in (earlier.promoted, case)]
    reviews = [each.model_dump(exclude={"id", "time"}) for each in (earlier.review, review)]
    return case is not None and cases[0] == cases[1] and reviews[0] == reviews[1]
