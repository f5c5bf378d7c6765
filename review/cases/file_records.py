"""A case as a file holds it: which fields the file gives, what it was exported from, and whether it is retired."""

import hashlib
import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from canaryloop.review.cases.models import FIELDS, Case, Keywords, make_case

if TYPE_CHECKING:
    # A run reads files of cases, and should not wait for the database's libraries to load.
    from canaryloop.review.cases.revisions import StoredCase

# What an export writes after the fields of a case.
STATE_FIELDS = ("retired", "retired_reason", "based_on")
# The other fields say which case it is and where it came from. An import sets them, but never changes them.
CONTENT_FIELDS = frozenset(FIELDS) - {"case_id", "agent", "provenance"}
KEYWORD_PARTS = frozenset({"expected.include", "expected.exclude"})


def content_hash(case: Case) -> str:
    """Return a short hash that is the same in every service. Its first letter keeps it text in a spreadsheet."""
    content = {name: value for name, value in case.record().items() if name in CONTENT_FIELDS}
    return "h" + hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class CaseRecord:
    case: Case
    """The case that the record makes by itself."""
    given: frozenset[str] = CONTENT_FIELDS
    """The fields that the record sets or clears. A column of keywords gives only one of KEYWORD_PARTS."""
    blank: frozenset[str] = frozenset()
    """The fields that the record leaves empty without clearing them."""
    based_on: str | None = None
    """The `content_hash` of the case when it was exported."""
    retired_reason: str | None = None
    """None unless the case is retired."""

    @classmethod
    def for_export(cls, case: Case, retired_reason: str | None = None) -> Self:
        return cls(case, based_on=content_hash(case), retired_reason=retired_reason)

    @classmethod
    def from_stored(cls, stored: "StoredCase") -> Self:
        return cls.for_export(stored.case, stored.note if stored.retired else None)

    def state(self) -> dict[str, Any]:
        """Return those of STATE_FIELDS that have a value."""
        values = (self.retired_reason is not None, self.retired_reason, self.based_on)
        return {name: value for name, value in zip(STATE_FIELDS, values, strict=True) if value}

    def line(self) -> str:
        """Return `Case.line` with the state after the case's fields."""
        if not (state := self.state()):
            return self.case.line()
        rest = json.dumps(state, ensure_ascii=not (self.retired_reason or "").isprintable())
        return f"{self.case.line().removesuffix('}')}, {rest.removeprefix('{')}"

    def applied_to(self, case: Case) -> Case:
        """Return `case` with the fields that the record gives. Raise InputError if its keywords could never pass."""
        changed = case.model_copy(update={name: getattr(self.case, name) for name in self.given - KEYWORD_PARTS})
        if not (parts := self.given & KEYWORD_PARTS):
            return changed
        if not isinstance(case.expected, Keywords):
            return changed.model_copy(update={"expected": self.case.expected or changed.expected})
        words = {
            side: getattr(self.case.expected if f"expected.{side}" in parts else changed.expected, side, [])
            for side in ("include", "exclude")
        }
        return make_case(dict(changed) | {"expected": {"type": "keywords", **words} if any(words.values()) else None})


def as_record(given: Case | CaseRecord) -> CaseRecord:
    """Return a record. A plain case gives every field, and does not say what it was exported from."""
    return given if isinstance(given, CaseRecord) else CaseRecord(given)
