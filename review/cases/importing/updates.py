"""Works out what a record does to the stored case that has its id."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from canaryloop.review.cases.file_records import CONTENT_FIELDS, CaseRecord
from canaryloop.review.cases.importing.lineages import (
    EDITED,
    IMPORTED,
    OVERWRITTEN,
    REPAIRED,
    UPDATED,
    Lineage,
    exported_at,
    lineage_of,
    split_lineages,
)
from canaryloop.review.cases.importing.requests import ImportConflict, ImportRequest
from canaryloop.review.cases.merging import field_changes, merge
from canaryloop.review.cases.models import Case
from canaryloop.review.cases.revisions import StoredCase

# An edit of these still makes sense when the case gets its earlier question back.
_LABELS = {"scenario", "difficulty", "tags", "cause", "source", "must_pass"}


@dataclass(frozen=True)
class Update:
    case: Case
    """The case afterwards. In a conflict it has the stored values, unless the request is to overwrite."""
    note: str
    conflict: ImportConflict | None = None


def update_of(record: CaseRecord, history: Sequence[StoredCase], request: ImportRequest) -> Update:
    last, lineages = history[-1], split_lineages(history)
    lineage = lineage_of(record, lineages)
    if lineage is lineages[-1]:
        return _merge_into(record, lineage, request)
    if lineage and can_repair(lineage, history):
        repaired = lineage[-1]
        for before, after in _edits_since(lineage, history):
            repaired = after.model_copy(update={"case": merge(before.case, after.case, repaired.case).case})
        update = _merge_into(record, [*lineage, repaired], request)
        return Update(update.case, REPAIRED, update.conflict)
    wanted = record.applied_to(lineage[-1].case if lineage else last.case)
    conflict = ImportConflict(
        case_id=last.case.case_id,
        kind="id_taken",
        reason=f"A case with another question has this id. {describe_revision(last)}",
        fields=field_changes(last.case, wanted),
    )
    if request.on_conflict == "overwrite":
        return Update(wanted, REPAIRED if lineage else OVERWRITTEN, conflict)
    return Update(last.case, UPDATED, conflict)


def can_repair(lineage: Lineage, history: Sequence[StoredCase]) -> bool:
    """Tell whether an overwritten case can have its id back: nobody has worked on, or repaired, what took its place."""
    return not history[-1].retired and all(
        not after.note.startswith(REPAIRED) and _changed_fields(before.case, after.case) <= _LABELS
        for before, after in _edits_since(lineage, history)
    )


def describe_revision(revision: StoredCase) -> str:
    return f"Its revision {revision.revision} is by {revision.revised_by}, at {revision.revised_at:%Y-%m-%d %H:%M} UTC."


def _edits_since(lineage: Lineage, history: Sequence[StoredCase]) -> list[tuple[StoredCase, StoredCase]]:
    """Return the revisions after a lineage that are no overwrites, each after the one that it followed."""
    return [
        (before, after)
        for before, after in pairwise(history)
        if after.revision > lineage[-1].revision and not after.note.startswith((IMPORTED, OVERWRITTEN))
    ]


def _merge_into(record: CaseRecord, lineage: Lineage, request: ImportRequest) -> Update:
    stored = lineage[-1].case
    if not (differing := _changed_fields(stored, record.applied_to(stored))):
        return Update(stored, UPDATED)
    start = exported_at(record, lineage)
    base = _base_of(record, lineage[start or 0 :], request.by, is_export=start is not None)
    base = stored.model_copy(update={name: getattr(base, name) for name in differing})
    changed = record.applied_to(base)
    merged = merge(base, changed, stored)
    dropped = [before.case for before, after in pairwise(lineage) if _gives_back(record, before, after)]
    if any(_refills(each, stored, merged.case) for each in dropped):
        note = REPAIRED
    else:
        note = UPDATED if start is None else EDITED
    if not merged.conflicts:
        return Update(merged.case, note)
    names = {each.field.partition(".")[0] for each in merged.conflicts}
    theirs = [after for before, after in pairwise(lineage) if names & _changed_fields(before.case, after.case)]
    conflict = ImportConflict(
        case_id=stored.case_id,
        kind="both_changed",
        reason=f"The file and the stored case changed the same field. {describe_revision((theirs or lineage)[-1])}",
        fields=merged.conflicts,
    )
    settled = merged if request.on_conflict == "overwrite" else merge(base, stored, changed)
    return Update(settled.case, note, conflict)


def _base_of(record: CaseRecord, lineage: Lineage, by: str, *, is_export: bool) -> Case:
    """Return the state that the record's writer knew: the first of `lineage`, with the later changes known to them.

    Writers know what they imported themselves. A file that is no export also shows that its writer knew the changes
    that it holds. Every other change is somebody's work, which the merge then keeps or names as a conflict.
    """
    base, stored = lineage[0].case, lineage[-1].case
    written = record.applied_to(base)
    edited = _changed_fields(base, written)
    for before, after in pairwise(lineage):
        known = _changed_fields(before.case, after.case)
        is_own = after.revised_by == by and after.note.startswith((IMPORTED, UPDATED, EDITED))
        if _gives_back(record, before, after):
            # What someone has entered again stands. A list can take both their items and the dropped ones.
            known -= {name for name in _changed_fields(after.case, stored) if not isinstance(getattr(base, name), list)}
        elif is_export and not after.note.startswith(REPAIRED):
            known &= edited if is_own else set()
        elif not is_own or after.note.startswith(EDITED):
            known -= _changed_fields(written, merge(before.case, after.case, written).case)
        if known:
            advanced = merge(before.case, after.case, base).case
            base = base.model_copy(update={name: getattr(advanced, name) for name in known})
    return base


def _gives_back(record: CaseRecord, before: StoredCase, after: StoredCase) -> bool:
    """Tell whether the record has a value that an import of version 0.1.0 dropped in making `after`."""
    return after.note == IMPORTED and _refills(before.case, after.case, record.applied_to(after.case))


def _refills(before: Case, emptied: Case, later: Case) -> bool:
    """Tell whether `later` has a value in a field that `before` had and `emptied` lacks."""
    return any(getattr(later, name) and not getattr(emptied, name) for name in _changed_fields(before, emptied))


def _changed_fields(before: Case, after: Case) -> set[str]:
    return {name for name in CONTENT_FIELDS if getattr(before, name) != getattr(after, name)}
