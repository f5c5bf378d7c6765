"""The models of a week's digest, which the page, the Markdown and the JSON all show. Unknown is None, never zero."""

from datetime import date, datetime

from pydantic import BaseModel, Field

from canaryloop.review.cases.models import Cause
from canaryloop.review.models import ItemStatus
from canaryloop.review.queue.reasons import Reason


class Rate(BaseModel):
    confirmed: int
    decided: int = Field(description="Confirmed or dismissed.")
    share: float | None
    interval: tuple[float, float] | None = Field(description="Wilson's 95% interval.")


class Volume(BaseModel):
    """The mature sessions that began in a week."""

    sessions: int
    flagged: int = Field(description="The sessions with any reason for review.")
    reasons: dict[Reason, int | None] = Field(description="Sessions with each reason; null if it is unmeasured.")


class CauseCount(BaseModel):
    cause: Cause | None
    items: int
    sessions: int = Field(description="The size of those items when they were confirmed.")


class VersionCount(BaseModel):
    agent: str
    version: str
    items: int = Field(description="Confirmed items that had failed on it.")
    only_here: int = Field(description="Of those, the ones that had failed on no other version.")


class Decisions(BaseModel):
    """The items decided in a week. An item counts once, however many reviewers saw it."""

    confirmed: int
    dismissed: int
    unsure: int = Field(description="Seen in the week, and not decided by its end.")
    by_cause: list[CauseCount]
    by_version: list[VersionCount]


class Group(BaseModel):
    item: str
    agent: str
    question: str
    user_role: str | None = Field(None, description="The same question from another role is another item.")
    sessions: int = Field(description="Its sessions in this week.")
    users: int
    status: ItemStatus = Field(description="The item's status now.")


class Comeback(Group):
    version: str = Field(description="The later version, on which it first failed in this week.")


class Draft(BaseModel):
    case_id: str
    question: str


class CaseCounts(BaseModel):
    added: int = Field(description="First written in this week, and not retired by its end.")
    from_reviews: int
    drafts: int = Field(description="Cases of any week that have no expectation now.")
    oldest_drafts: list[Draft]


class OldestItem(BaseModel):
    item: str
    agent: str
    question: str
    first_seen: datetime


class Backlog(BaseModel):
    """The items that are open now, whatever the digest's week."""

    items: int
    sessions: int
    came_back: int
    oldest: OldestItem | None


class SignalRate(BaseModel):
    """How often a reason's items were confirmed. Items are reviewed by rank, so this is not the signal's precision."""

    reason: Reason
    week: Rate
    pooled: Rate


class Missed(BaseModel):
    """One agent's failures that no signal flagged. Each agent's sample has the same size, whatever its traffic."""

    agent: str
    sample: Rate = Field(description="Random unflagged sessions, over the pooled weeks.")
    unflagged: int = Field(description="This week's sessions with no reason for review.")
    sessions: int | None = Field(description="How many of those failed, at the sample's share.")
    interval: tuple[int, int] | None


class Agreement(BaseModel):
    """The agreement between an item's first two reviewers, where the second decided in this week."""

    pairs: int
    agreed: int
    share: float
    kappa: float | None = Field(description="Cohen's kappa. Null if every decision was the same one.")


class Digest(BaseModel):
    week: str
    monday: date
    time_zone: str
    agent: str | None
    made_at: datetime
    over: bool = Field(description="Whether the week has ended.")
    pooled_weeks: int = Field(description="How many weeks, ending with this one, the pooled figures cover.")
    volume: Volume
    volume_before: Volume
    decisions: Decisions
    largest_groups: list[Group]
    came_back: list[Comeback]
    cases: CaseCounts
    backlog: Backlog
    signals: list[SignalRate]
    missed: list[Missed]
    agreement: Agreement | None
