"""The requests that read or change the case set, and their replies."""

from typing import Annotated, get_args

from pydantic import BeforeValidator, Field

from canaryloop.events import Time
from canaryloop.review.cases.merging import FieldChange, field_changes
from canaryloop.review.cases.models import CaseEdit, CaseId, Filled, Label, Name, Text
from canaryloop.review.cases.revisions import ListedCase, Status, StoredCase
from canaryloop.strict_model import StrictModel

STATUSES: tuple[Status, ...] = get_args(Status)


def _read_statuses(value: object) -> object:
    if not isinstance(value, str):
        return value
    return STATUSES if value in ("all", "") else [word.strip() for word in value.split(",")]


Statuses = Annotated[tuple[Status, ...], BeforeValidator(_read_statuses)]


class Selection(StrictModel):
    agent: Label = Field(None, description="Only this agent's cases.")
    status: Statuses = Field(STATUSES, description="`active`, `draft`, `retired`, several with commas, or `all`.")
    scenario: Label = Field(None, description="Only cases of this scenario.")
    difficulty: Label = Field(None, description="Only cases of this difficulty.")
    tag: Label = Field(None, description="Only cases with this tag.")
    as_of: Time | None = Field(None, description="The set as it stood at this time. No zone means UTC.")

    def matches(self, listed: ListedCase) -> bool:
        return listed.status in self.status and self.matches_labels(listed)

    def matches_labels(self, listed: ListedCase) -> bool:
        case = listed.labels
        return (
            self.agent in (None, case.agent)
            and self.scenario in (None, case.scenario)
            and self.difficulty in (None, case.difficulty)
            and (self.tag is None or self.tag in case.tags)
        )


class Signed(StrictModel):
    by: Name = Field(description="Who makes the change.")
    note: Text = Field("", description="Why, for the case's revisions.")


class AddRequest(CaseEdit, Signed):
    case_id: CaseId | None = Field(None, description="By default, made from the agent, question, history and role.")
    agent: Label = None
    question: Filled


class EditRequest(CaseEdit, Signed):
    """A signed change to a case. Only the fields that are given change, and a null clears one."""

    revision: int = Field(description="The revision that you saw. If the case has moved on, nothing is saved.")


class RetireRequest(StrictModel):
    by: Name
    reason: Name
    revision: int | None = Field(None, description="Retire it only if it is still at this revision.")


class CaseDetail(StoredCase):
    revisions: list[StoredCase] = Field(description="The oldest first.")

    def changes(self) -> list[tuple[StoredCase, list[FieldChange]]]:
        """Return each revision with the fields that it changed, before and after."""
        pairs = zip([self.revisions[0], *self.revisions], self.revisions, strict=False)
        return [(each, field_changes(before.case, each.case)) for before, each in pairs]


class Changed(StoredCase):
    changed: bool = Field(description="False if the case was already so, and no revision was added.")
    warning: str | None = Field(None, description="After an edit, says so if the answer that failed passes the case.")
