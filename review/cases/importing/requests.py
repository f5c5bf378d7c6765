"""The request for an import, and its reply."""

import json
from collections.abc import Iterable
from typing import Any, Literal

from pydantic import BaseModel, Field

from canaryloop.phrases import counted
from canaryloop.review.cases.merging import FieldChange
from canaryloop.review.cases.models import Label
from canaryloop.review.cases.requests import Signed

OnConflict = Literal["stop", "keep", "overwrite"]


class ImportRequest(Signed):
    agent: Label = Field(None, description="The agent of the records that name none.")
    dry_run: bool = Field(False, description="Only tell what would be done.")
    new_ids: bool = Field(False, description="Give a record another id if a different case already has its id.")
    on_conflict: OnConflict = Field(
        "stop", description="`stop` imports nothing, `keep` keeps the stored values, and `overwrite` takes the file's."
    )
    plan: Label = Field(None, description="The `plan` of a dry run. If the import would now differ, nothing is done.")


class ImportConflict(BaseModel):
    case_id: str
    kind: Literal["id_taken", "both_changed"] = Field(
        description="A different case has the record's id, or both the file and someone else changed a field."
    )
    reason: str
    fields: list[FieldChange] = Field(description="`before` is the stored value, and `after` is the file's.")


class ImportChange(BaseModel):
    case_id: str
    id_in_file: str
    action: Literal["add", "change", "repair", "retire", "keep"]
    reason: str = ""
    fields: list[FieldChange] = Field([], description="What changes. An added case has these only in a dry run.")
    not_applied: list[FieldChange] = Field([], description="Where the stored value, `before`, stays.")


class Imported(BaseModel):
    """What became of an import's cases or, unless `applied` is true, what would."""

    added: list[str] = []
    changed: list[str] = []
    unchanged: list[str] = []
    kept: list[str] = Field([], description="Left as they stand, although the file differs. `changes` says why.")
    drafts: list[str] = Field([], description="The added or changed cases that have no expectation.")
    retired: list[str] = Field([], description="The added or changed cases that the file says are retired.")
    without_agent: int = Field(0, description="How many of the file's cases have no agent.")
    notes: list[str] = Field(
        [], description="Sheets and remarks that were not read, and agents whose names look alike."
    )
    changes: list[ImportChange] = Field([], description="One for each case that is added, changed or kept.")
    conflicts: list[ImportConflict] = Field([], description="Those that `on_conflict` settled are listed too.")
    blocked: bool = Field(False, description="Whether a conflict stops the import.")
    applied: bool = Field(False, description="False after a dry run, and if the import was blocked.")
    plan: str = Field("", description="Send it back as `plan` to do exactly this or nothing.")

    def sentences(self) -> list[str]:
        added, changed, unchanged = (f"{len(each):,}" for each in (self.added, self.changed, self.unchanged))
        counts = f"{added} to add, {changed} to change, {unchanged} unchanged."
        conflicts = f"{counted(len(self.conflicts), 'conflict')}: {_list_ids(each.case_id for each in self.conflicts)}."
        if self.blocked:
            return [f"Nothing was imported, because of {conflicts}", f"The other cases: {counts}", *self.notes]
        done = f"{added} added, {changed} changed, {unchanged} unchanged."
        sentences = [done if self.applied else f"{counts} Nothing has been imported yet."]
        if self.conflicts:
            sentences.append(f"Settled as you chose, {conflicts}")
        renamed = [each for each in self.changes if each.action == "add" and each.id_in_file != each.case_id]
        lists = {
            "With a new id": [f"{each.id_in_file} as {each.case_id}" for each in renamed],
            "Repaired after an earlier import": [each.case_id for each in self.changes if each.action == "repair"],
            "With some fields left as they stand": [
                each.case_id for each in self.changes if each.not_applied and each.action != "keep"
            ],
            "Left as they stand, although the file differs": self.kept,
            "Retired, as the file says": self.retired,
            "Drafts until they have an expectation": self.drafts,
        }
        return sentences + [f"{title}: {_list_ids(ids)}." for title, ids in lists.items() if ids] + self.notes


def shown_value(value: Any) -> str:
    """Return a field's value as people read it. Texts are quoted, so that outer spaces and line breaks show."""
    return "nothing" if value in (None, [], {}) else json.dumps(value, ensure_ascii=False)


def _list_ids(ids: Iterable[str], limit: int = 10) -> str:
    listed = list(ids)
    return ", ".join(listed[:limit]) + (f" and {len(listed) - limit:,} more" if len(listed) > limit else "")
