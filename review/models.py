"""What the review shows, and what a reviewer sends."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, StringConstraints, model_validator

from canaryloop.analysis.sessions.conversation import ConversationTurn
from canaryloop.analysis.sessions.conversation import Reaction as Reaction
from canaryloop.review.cases.models import Case, CaseEdit, Cause
from canaryloop.review.queue.reasons import Reason
from canaryloop.strict_model import StrictModel

Decision = Literal["confirmed", "dismissed", "unsure"]
ItemStatus = Literal["open", "confirmed", "dismissed", "withdrawn"]
ListedStatus = Literal["open", "confirmed", "dismissed"]
Reviewer = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]

# In the queue, this takes the place of a question that retention has removed.
EXPIRED = "(The text has expired.)"


class Filters(StrictModel):
    agent: str | None = None
    version: str | None = Field(None, description="Items with a failure on this version.")
    reason: Reason | None = Field(None, description="`sample` gives the week's random sessions, else left out.")
    scenario: str | None = None


class Wording(BaseModel):
    text: str
    count: int


class Item(BaseModel):
    """A failing question, with all the sessions that failed on it."""

    id: str
    agent: str
    session_id: str = Field(description="The session that shows the failure best.")
    turn_id: str = Field(description="The failing turn of that session.")
    version: str = Field(description="That turn's version.")
    question: str
    scenario: str | None
    user_role: str | None
    reasons: list[Reason] = Field(description="The reasons of all its sessions, the most severe first.")
    group_size: int = Field(description="How many sessions failed on it.")
    users: int
    wordings: list[Wording] = Field(description="The commonest wordings, up to 50.")
    versions: list[str]
    first_seen: datetime
    last_seen: datetime
    status: ItemStatus
    round: int = Field(description="The round that a decision now belongs to. It rises when the item opens again.")
    priority: float
    new_in_canary: bool = Field(description="It has failed on a canary and on no other version.")
    came_back: bool = Field(description="It was confirmed, and has since failed on a later version.")
    reopened: bool = Field(description="It was dismissed, and has since grown sharply.")
    second_review: bool = Field(description="One reviewer has decided it, and it waits for another.")


class ItemPage(BaseModel):
    items: list[Item]
    total: int


class Batch(BaseModel):
    week: str = Field(description="The ISO week, such as 2026-W38.")
    budget: int
    reviewed: int = Field(description="Items decided in this week. They count toward the budget.")
    items: list[Item] = Field(description="What is left of the batch, in the order in which to review it.")
    backlog: int = Field(description="All open items, in the batch or not.")


class Choices(BaseModel):
    """The values that the filters can be set to."""

    agents: list[str]
    versions: list[str]
    scenarios: list[str]
    reasons: list[Reason]


class ShownTurn(ConversationTurn):
    failing: bool


class Member(BaseModel):
    """One of an item's failing turns."""

    session_id: str
    turn_id: str
    time: datetime
    version: str
    question: str
    reasons: list[Reason]


class ReviewRequest(CaseEdit):
    """A decision, and any field of the case that is to differ from the item's `draft`."""

    reviewer: Reviewer
    decision: Decision
    note: Annotated[str, StringConstraints(max_length=4000)] = ""
    make_case: bool = Field(False, description="Make a case of a dismissed item too: a good answer, to be kept good.")
    session_id: str | None = Field(None, description="The session that was read, if not the item's own.")
    turn_id: str | None = None
    round: int | None = Field(
        None, ge=1, description="The item's `round` when it was read, so that a late copy cannot decide a later one."
    )

    @model_validator(mode="after")
    def _unsure_makes_no_case(self) -> Self:
        if self.make_case and self.decision == "unsure":
            raise ValueError("An unsure review makes no case. Confirm the item, or dismiss it with make_case")
        return self


class Review(BaseModel):
    id: str
    item: str
    round: int = Field(description="Counts from 1. A new round begins when a decided item opens again.")
    reviewer: str
    time: datetime
    decision: Decision
    cause: Cause | None
    note: str


class ItemDetail(BaseModel):
    item: Item
    shown: Member = Field(description="The failing turn whose conversation this is.")
    conversation: list[ShownTurn]
    earlier_turns: int = Field(0, description="The turns of a very long session that come before `conversation`.")
    later_turns: int = Field(0, description="The turns of a very long session that come after `conversation`.")
    outcome: bool | None = Field(description="The session's declared outcome.")
    members: list[Member] = Field(description="The latest failing turns, up to 50.")
    draft: Case = Field(description="The case that confirming would make unedited, or the item's existing case.")
    reviews: list[Review] = Field(description="The reviews in force. A page hides them from a second reviewer.")

    @property
    def failing_turn(self) -> ShownTurn:
        return next(turn for turn in self.conversation if turn.failing)


class Reviewed(BaseModel):
    item: Item
    review: Review | None = Field(description="This reviewer's review that is now in force, if any.")
    changed: bool = Field(description="False if the same had been sent before.")
    case: Case | None = Field(description="The item's case, unless it has none or that is retired.")
    misses_its_turn: bool = Field(
        False, description="The case passes the answer that was confirmed as wrong, or fails the one that was kept."
    )
    notes: list[str] = Field(description="What the reviewer should know, such as that another decided otherwise.")


class SplitRequest(StrictModel):
    reviewer: Reviewer
    wordings: list[str] = Field([], description="Every failure with one of these questions moves, now and later.")
    sessions: list[str] = Field([], description="These sessions move.")
