"""All that a reviewer can do. Pages, routes and commands come through here."""

from collections.abc import Iterator
from contextlib import contextmanager
from uuid import uuid4

from canaryloop.clock import Clock, utc_now
from canaryloop.errors import ConflictError
from canaryloop.review.cases.models import Case, Rubric, apply_edit
from canaryloop.review.decisions.details import read_detail
from canaryloop.review.decisions.leases import read_leases, write_lease
from canaryloop.review.decisions.notes import notes_for
from canaryloop.review.decisions.promotion import promote
from canaryloop.review.decisions.reviews import (
    StoredReview,
    request_text,
    standing_reviews,
    was_sent_before,
    write_review,
    write_undo,
)
from canaryloop.review.decisions.splits import split_item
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
from canaryloop.store.database import Store
from canaryloop.store.follow import TableCache


class ReviewService:
    """All state is in ClickHouse, so several processes may each have one. An unknown item raises NotFoundError."""

    def __init__(self, store: Store, settings: Settings, clock: Clock = utc_now) -> None:
        self.store, self.settings, self.clock = store, settings, clock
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
        """The reviewer's latest that stands."""
        with self.store.connection() as connection:
            own = [each for each in standing_reviews(connection, item_id) if each.review.reviewer == reviewer]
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
        """Raises ConflictError if the item has been withdrawn."""
        with self.queue() as queue:
            return read_detail(queue, self.settings, item_id, session_id, turn_id, version, reviewer)

    def next_item(self, reviewer: str, filters: Filters, *, past_budget: bool = False) -> Item | None:
        """`take_next`, with the item read."""
        item_id = self.take_next(reviewer, filters, past_budget=past_budget)
        with self.queue() as queue:
            return None if item_id is None else as_item(queue.row(item_id))

    def take_next(self, reviewer: str, filters: Filters, *, past_budget: bool = False) -> str | None:
        """The id of the first item of the batch that nobody else holds, which is then this reviewer's for a while.

        They get the same one until they review or skip it. None when the batch has nothing left for them.
        """
        now, budget = self.clock(), self.settings.review_budget
        with self._changing("leases") as queue:
            leases = read_leases(queue.connection, reviewer, now)
            passed = leases.skipped | {item for item, holder in leases.holders.items() if holder != reviewer}
            ids, _, _ = line_up(
                queue, filters, self.week, budget, reviewer=reviewer, without=passed, past_budget=past_budget
            )
            if not ids:
                return None
            item_id = min(ids, key=lambda each: each not in leases.holders)
            write_lease(queue.connection, reviewer, item_id, now)
            return item_id

    def skip(self, item_id: str, reviewer: str) -> None:
        """Leave it to others, and to this reviewer on another day."""
        with self.queue() as queue:
            queue.row(item_id)
            write_lease(queue.connection, reviewer, item_id, self.clock(), skipped=True)

    def review(self, item_id: str, request: ReviewRequest, detail: ItemDetail | None = None) -> Reviewed:
        """A reviewer's new decision replaces their own, and never another's. Sent twice, it changes nothing.

        A caller that has just read the `detail` for this reviewer and session passes it, to spare a second reading.
        Stores nothing, and raises InputError if the case would be invalid, or ConflictError if its round is over.
        """
        with self._changing() as queue:
            item, reviewer, text = as_item(queue.row(item_id)), request.reviewer, request_text(request)
            own = [each for each in standing_reviews(queue.connection, item_id) if each.review.reviewer == reviewer]
            current = next((each for each in own if each.review.round == item.round), None)
            if current and current.request == text:
                return self._finish(queue, item, reviewer, changed=False)
            resent = was_sent_before(queue.connection, item_id, text, item.round)
            is_late = resent if request.round is None else request.round < item.round
            if is_late:
                again = f"Read it, and to decide it anew give the round, which is now {item.round}."
                if not resent:
                    raise ConflictError(f"The item has opened again since round {request.round}. {again}")
                note = f"Nothing changed: this review was sent before the item opened again. {again}"
                return self._finish(queue, item, reviewer, changed=False).model_copy(update={"notes": [note]})
            # A split, say, may have come between the caller's reading and the claim.
            if detail is None or detail.item != item:
                read = detail.shown if detail else request
                detail = read_detail(queue, self.settings, item_id, read.session_id, read.turn_id, reviewer=reviewer)
            said = request.model_dump(include={"reviewer", "decision", "cause", "note"})
            review = Review(id=uuid4().hex, item=item_id, round=item.round, time=self.clock(), **said)
            if case := _case_of(detail, request, review):
                review.cause = case.cause
            changed = not (current and _says_the_same(current, review, case))
            if changed:
                write_review(queue.connection, review, request, detail, case)
            return self._finish(queue, item, reviewer, changed=changed)

    def undo(self, item_id: str, reviewer: str) -> Reviewed:
        """Withdraw this reviewer's review, and retire the case if it rested on that. With none, nothing changes."""
        with self._changing() as queue:
            item, now = as_item(queue.row(item_id)), self.clock()
            standing = standing_reviews(queue.connection, item_id)
            # Only in the latest round that anyone has reviewed, so that a repeated call does not reach further back.
            latest = queue.connection.value("SELECT max(round) FROM reviews WHERE item = {item:String}", item=item_id)
            own = [each for each in standing if (each.review.reviewer, each.review.round) == (reviewer, latest)]
            for each in own:
                write_undo(queue.connection, each, now)
            return self._finish(queue, item, reviewer, changed=bool(own), undone=True)

    def split(self, item_id: str, request: SplitRequest) -> tuple[Item, Item]:
        """What is left of the item, and the new one. Raises ConflictError if a reviewed session would move."""
        with self._changing() as queue:
            new_id = split_item(queue, self.settings, item_id, request, self.clock())
            queue.look_again()
            left, new = queue.items([item_id, new_id])
            return left, new

    @contextmanager
    def queue(self) -> Iterator[Queue]:
        with self.store.connection() as connection:
            yield Queue(connection, self.settings, self.week.name, self._index, self._cache)

    @contextmanager
    def _changing(self, subject: Subject = "reviews") -> Iterator[Queue]:
        with claimed(self.store, subject) as connection:
            yield Queue(connection, self.settings, self.week.name, self._index, self._cache)

    def _finish(self, queue: Queue, item: Item, reviewer: str, *, changed: bool, undone: bool = False) -> Reviewed:
        connection, now = queue.connection, self.clock()
        queue.look_again()
        stored = promote(connection, item.agent, item.id, reviewer, now)
        standing = standing_reviews(connection, item.id)
        own = next((each for each in reversed(standing) if each.review.reviewer == reviewer and not undone), None)
        if changed or undone:
            # An undone item is the reviewer's again. One that they are unsure of is left to others.
            write_lease(connection, reviewer, item.id, now, skipped=not undone)
        return Reviewed(
            item=as_item(queue.row(item.id)),
            review=own.review if own else None,
            changed=changed,
            case=stored.case if stored and not stored.retired else None,
            notes=notes_for(own, standing, stored) if own else [],
        )


def _says_the_same(earlier: StoredReview, review: Review, case: Case | None) -> bool:
    """A form that is posted twice makes two requests, because the second is read against the case of the first."""
    cases = [each and each.model_dump(exclude={"provenance": {"review"}}) for each in (earlier.promoted, case)]
    reviews = [each.model_dump(exclude={"id", "time"}) for each in (earlier.review, review)]
    return case is not None and cases[0] == cases[1] and reviews[0] == reviews[1]


def _case_of(detail: ItemDetail, request: ReviewRequest, review: Review) -> Case | None:
    if request.decision != "confirmed" and not request.make_case:
        return None
    draft, given = detail.draft, next(turn.answer for turn in detail.conversation if turn.failing)
    expects_the_given = isinstance(draft.expected, Rubric) and draft.expected.answer == given
    if "sample" in detail.shown.reasons and request.decision == "confirmed" and expects_the_given:
        # The draft of a random session expects the answer that was given, which has just been found wrong.
        draft = draft.model_copy(update={"expected": None})
    case = apply_edit(draft, request)
    origin = dict(case.provenance or {}) | {"item": review.item, "review": review.id, "reviewer": review.reviewer}
    return Case.model_validate(case.model_dump() | {"provenance": origin})
