"""Compares two states of a case field by field, and combines two people's changes to the same state."""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, Field

from canaryloop.errors import InputError
from canaryloop.review.cases.models import FIELDS, Case, make_case

# The items of these lists stand alone, so one person may add or remove one while another changes the rest.
_COLLECTIONS = {
    *("variations", "tags", "expected_tools", "forbidden_tools", "expected_evidence"),
    *("expected.include", "expected.exclude", "expected.criteria", "expected.evidence"),
}


class FieldChange(BaseModel):
    field: str = Field(description="A field of the case, or a part of its expectation such as `expected.include`.")
    before: Any
    after: Any


@dataclass(frozen=True)
class Merged:
    case: Case
    """The case with both sides' changes. In a conflict, it has the value of the side that was being applied."""
    conflicts: list[FieldChange]
    """The fields that the two sides changed differently. `before` is the stored value, and `after` the applied one."""


def field_changes(before: Case, after: Case) -> list[FieldChange]:
    old, new = _parts(before, after)
    return [FieldChange(field=name, before=old[name], after=new[name]) for name in old if old[name] != new[name]]


def merge(base: Case, changed: Case, stored: Case) -> Merged:
    """Apply what `changed` altered in `base` to `stored`, which someone else may have made from `base` meanwhile."""
    old, ours, theirs = _parts(_with_empty_expectation(base, changed, stored), changed, stored)
    merged, conflicts = {}, []
    for name, value in ours.items():
        if value in (old[name], theirs[name]):
            merged[name] = theirs[name]
        elif theirs[name] != old[name] and name in _COLLECTIONS and not _both_replace(old[name], value, theirs[name]):
            kept = [item for item in theirs[name] if item in value or item not in old[name]]
            merged[name] = kept + [item for item in value if item not in old[name] and item not in kept]
        else:
            merged[name] = value
            if theirs[name] != old[name]:
                conflicts.append(FieldChange(field=name, before=theirs[name], after=value))
    try:
        return Merged(_whole(merged), conflicts)
    except InputError:
        # Each side is a valid case, but together they are not: one requires a word or a tool that the other forbids.
        ruled = [name for name in ours if name.startswith("expected") or name == "forbidden_tools"]
        conflicts = [each for each in conflicts if each.field not in ruled] + [
            FieldChange(field=name, before=theirs[name], after=ours[name])
            for name in ruled
            if ours[name] != theirs[name]
        ]
        return Merged(_whole(merged | {name: ours[name] for name in ruled}), conflicts)


def _with_empty_expectation(base: Case, changed: Case, stored: Case) -> Case:
    """Give `base` an empty expectation if both sides gave it one of the same type, so that their parts can merge."""
    if base.expected or not changed.expected or type(changed.expected) is not type(stored.expected):
        return base
    parts: dict[str, Any] = {
        name: [] if isinstance(value, list) else None for name, value in changed.expected if name != "type"
    }
    return base.model_copy(update={"expected": changed.expected.model_copy(update=parts)})


def _both_replace(old: list[str], ours: list[str], theirs: list[str]) -> bool:
    """Return whether both sides took out the same item and put in different ones, as when both correct one keyword."""
    before, left, right = set(old), set(ours), set(theirs)
    return bool(before - left - right and left - before - right and right - before - left)


def _parts(*cases: Case) -> list[dict[str, Any]]:
    """Return each case's fields as JSON values. Expectations of one type are taken apart, and others stay whole."""
    apart = len({case.expected and case.expected.type for case in cases}) == 1
    parts = []
    for fields in (case.model_dump(mode="json", warnings=False) for case in cases):
        own: dict[str, Any] = {}
        for name in FIELDS:
            if name == "expected" and apart and fields[name]:
                own |= {f"expected.{part}": value for part, value in fields[name].items()}
            else:
                own[name] = fields[name]
        parts.append(own)
    return parts


def _whole(parts: dict[str, Any]) -> Case:
    expected = {name.removeprefix("expected."): value for name, value in parts.items() if "." in name}
    fields = {name: value for name, value in parts.items() if "." not in name}
    return make_case(fields | {"expected": expected} if expected else fields)
