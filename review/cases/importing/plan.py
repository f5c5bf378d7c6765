"""Plans an import: the revisions that it would add, and a report of them, field by field."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from canaryloop.errors import ConflictError, InputError
from canaryloop.review.cases.erased import erased_quotes, without_variations
from canaryloop.review.cases.file_records import CaseRecord
from canaryloop.review.cases.importing.lineages import IMPORTED, REPAIRED
from canaryloop.review.cases.importing.matching import RecordMatcher
from canaryloop.review.cases.importing.requests import ImportChange, ImportConflict, Imported, ImportRequest
from canaryloop.review.cases.importing.updates import describe_revision, update_of
from canaryloop.review.cases.merging import FieldChange, field_changes
from canaryloop.review.cases.models import Case
from canaryloop.review.cases.revisions import Histories, StoredCase, following
from canaryloop.store.database import Connection


@dataclass(frozen=True)
class _Step:
    """What one record does. With no `change`, the case is already so or is in a conflict that stops the import."""

    change: ImportChange | None = None
    case: Case | None = None
    """The case to store, if any."""
    note: str = ""
    retired: bool = False
    conflict: ImportConflict | None = None


def plan_import(
    connection: Connection, records: Sequence[CaseRecord], request: ImportRequest, only_agent: str | None, now: datetime
) -> tuple[Imported, list[StoredCase]]:
    """Return the report, and the revisions for the caller to store if the report says `applied`.

    Raises ConflictError if the request names a plan, and the import would now do something else.
    """
    stored = Histories(connection)
    matcher = RecordMatcher(stored, records, only_agent, new_ids=request.new_ids)
    ids = [matcher.id_of(each) for each in records]
    result, revisions, digest = Imported(), [], hashlib.sha256()
    for record, case_id, erased in zip(records, ids, _erased_wordings(connection, records, ids), strict=True):
        history = stored.of(case_id)
        try:
            step = _step_of(record, case_id, history, erased, request)
        except InputError as error:
            raise InputError(f"The case {case_id!r} cannot be imported. {error} Nothing was imported.") from None
        _report(result, case_id, step)
        result.without_agent += not (record.case.agent or stored.agents.get(case_id))
        if step.case:
            last = history[-1] if history else None
            revision = following(last, step.case, by=request.by, note=step.note, now=now)
            revisions.append(revision.model_copy(update={"retired": True}) if step.retired else revision)
            digest.update(f"{revision.revision} {step.retired and step.note} {step.case.line()}\n".encode())
    digest.update(repr((result.kept, [each.case_id for each in result.conflicts])).encode())
    result.plan = digest.hexdigest()[:20]
    if request.plan not in (None, result.plan):
        raise ConflictError("The import would no longer do what its preview showed, so nothing was imported.")
    result.blocked = bool(result.conflicts) and request.on_conflict == "stop"
    result.applied = not (result.blocked or request.dry_run)
    return result, revisions


def _erased_wordings(connection: Connection, records: Sequence[CaseRecord], ids: Sequence[str]) -> list[set[str]]:
    """Return each record's wordings that were erased from the case with its id, in the file or in the set."""
    wordings: defaultdict[str, list[str]] = defaultdict(list)
    for record, case_id in zip(records, ids, strict=True):
        for each in {case_id, record.case.case_id}:
            wordings[each] += [record.case.question, *record.case.variations]
    erased = erased_quotes(connection, wordings)
    return [erased[case_id] | erased[record.case.case_id] for record, case_id in zip(records, ids, strict=True)]


def _step_of(
    record: CaseRecord, case_id: str, history: Sequence[StoredCase], erased: set[str], request: ImportRequest
) -> _Step:
    change = ImportChange(case_id=case_id, id_in_file=record.case.case_id, action="keep")
    if record.case.question in erased:
        change.reason = "Its text was erased."
        return _Step(change)
    record = replace(record, case=without_variations(record.case, erased).model_copy(update={"case_id": case_id}))
    return _change(record, history, change, request) if history else _add(record, change, request)


def _add(record: CaseRecord, change: ImportChange, request: ImportRequest) -> _Step:
    if "question" not in record.given:
        raise InputError("There is none with that id, and a new case needs the field 'question'.")
    change.action, reason = "add", record.retired_reason
    if request.dry_run:
        fields = {name: value for name, value in record.case.record().items() if name != "case_id" and value != []}
        change.fields = [FieldChange(field=name, before=None, after=value) for name, value in fields.items()]
    if reason:
        change.reason = f"The file says that it is retired: {reason}"
    return _Step(change, record.case, reason or request.note or IMPORTED, retired=bool(reason))


def _change(record: CaseRecord, history: Sequence[StoredCase], change: ImportChange, request: ImportRequest) -> _Step:
    last, update = history[-1], update_of(record, history, request)
    conflict, reason = update.conflict, record.retired_reason
    is_other_case = conflict is not None and conflict.kind == "id_taken"
    if last.retired:
        change.not_applied = _not_applied(record, last.case)
        change.reason = f"It is retired. {describe_revision(last)}"
        if reason and not change.not_applied:
            return _Step()
        if not is_other_case:
            return _Step(change)
    if conflict and request.on_conflict == "stop":
        return _Step(conflict=conflict)
    if is_other_case and (last.retired or request.on_conflict == "keep"):
        change.reason = change.reason or "A different case has this id."
        return _Step(change, conflict=conflict)

    # The provenance ties a case to its review.
    origin = {
        "agent": last.case.agent or record.case.agent,
        "provenance": last.case.provenance or record.case.provenance,
    }
    case = update.case.model_copy(update=origin)
    change.fields = field_changes(last.case, case) if case != last.case else []
    change.not_applied = _not_applied(record, case)
    if reason and not any(each.retired and each.note == reason for each in history):
        change.action, change.reason = "retire", f"The file says that it is retired: {reason}"
        return _Step(change, case, reason, retired=True, conflict=conflict)
    if reason:
        change.reason = f"The file says that it is retired, but it has been restored. {describe_revision(last)}"
    elif change.not_applied and record.applied_to(case) == case:
        change.reason = "A field that the file leaves empty is not cleared."
    elif change.not_applied:
        change.reason = f"What was changed after the file was written stays. {describe_revision(last)}"
    if not change.fields:
        return _Step(change if change.reason else None, conflict=conflict)
    change.action = "repair" if update.note == REPAIRED else "change"
    return _Step(change, case, f"{update.note} {request.note}".strip(), conflict=conflict)


def _not_applied(record: CaseRecord, case: Case) -> list[FieldChange]:
    """Return the fields in which a case differs from what the record says, or leaves empty."""
    written = replace(record, given=record.given | record.blank).applied_to(case)
    return field_changes(case, written) if written != case else []


def _report(result: Imported, case_id: str, step: _Step) -> None:
    if step.conflict:
        result.conflicts.append(step.conflict)
    if step.change:
        result.changes.append(step.change)
        {"add": result.added, "keep": result.kept}.get(step.change.action, result.changed).append(case_id)
    elif not step.conflict:
        result.unchanged.append(case_id)
    if step.retired:
        result.retired.append(case_id)
    elif step.case and step.case.expected is None:
        result.drafts.append(case_id)
