"""The requests that read or change the case set, and their replies."""

from typing import Annotated, get_args

from pydantic import BeforeValidator, Field

from canaryloop.events import Time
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

    def changes(self) -> list[tuple[StoredCase, list[str]]]:
        """Return each revision with the names of the fields that it changed."""
        earlier = [self.revisions[0], *self.revisions]
        return [
            (each, [name for name, value in each.case if value != getattr(before.case, name)])
            for before, each in zip(earlier, self.revisions, strict=False)
        ]


class Changed(StoredCase):
    changed: bool = Field(description="False if the case was already so, and no revision was added.")
