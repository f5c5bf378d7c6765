"""Reads and changes the case set. A change is on disk when its method returns."""

from collections.abc import Sequence
from datetime import datetime

from canaryloop.clock import Clock, utc_now
from canaryloop.errors import ConflictError, NotFoundError
from canaryloop.review.cases.browsing import CasePage, page_of
from canaryloop.review.cases.coverage import Coverage, CoverageQuery, measure_coverage
from canaryloop.review.cases.editing import Submission, submit
from canaryloop.review.cases.file_records import CaseRecord, as_record
from canaryloop.review.cases.files import parse_records
from canaryloop.review.cases.history import REVERTED_NOTE, RevertRequest, reverted
from canaryloop.review.cases.importing.plan import plan_import
from canaryloop.review.cases.importing.requests import Imported, ImportRequest
from canaryloop.review.cases.models import Case, apply_edit
from canaryloop.review.cases.records import with_id
from canaryloop.review.cases.requests import (
    AddRequest,
    CaseDetail,
    Changed,
    EditRequest,
    RetireRequest,
    Selection,
    Signed,
)
from canaryloop.review.cases.revisions import (
    StoredCase,
    append,
    list_cases,
    read_case,
    read_revisions,
    retire_case,
    write_case,
)
from canaryloop.settings import Settings
from canaryloop.store.claims import claimed
from canaryloop.store.database import Connection, Store


class Cases:
    """The stored case set. An unknown id raises NotFoundError."""

    def __init__(self, store: Store, settings: Settings, clock: Clock = utc_now) -> None:
        self._store, self._settings, self._clock = store, settings, clock

    def select(self, selection: Selection) -> list[StoredCase]:
        """Return the matching cases in the order of their ids."""
        with self._store.connection() as connection:
            listed = list_cases(connection, selection.agent, selection.as_of)
        return [each.whole() for each in listed if selection.matches(each)]

    def browse(self, selection: Selection, only_agent: str | None, start: int, count: int) -> CasePage:
        """Return `count` of the matching cases from `start` on, with what a list shows of all those of `only_agent`."""
        with self._store.connection() as connection:
            return page_of(list_cases(connection, only_agent, selection.as_of), selection, start, count)

    def get(self, case_id: str, as_of: datetime | None = None) -> CaseDetail:
        with self._store.connection() as connection:
            _find(connection, case_id)
            revisions = read_revisions(connection, case_id, as_of)
        if not revisions:
            raise NotFoundError(f"The case {case_id!r} did not exist yet at that time.")
        return CaseDetail(**dict(revisions[-1]), revisions=revisions)

    def add(self, request: AddRequest) -> Changed:
        """Add a case, or raise ConflictError if another has its id. The same case again changes nothing."""
        case = with_id({name: value for name, value in request if name in Case.model_fields})
        with claimed(self._store, "reviews") as connection:
            last = read_case(connection, case.case_id)
            if last and (last.retired or last.case.line() != case.line()):
                remedy = "Restore it" if last.retired else "Edit it"
                raise ConflictError(f"There is a case {case.case_id!r} already. {remedy}, or give this one another id.")
            return self._write(connection, last, case, request, "Added.")

    def edit(self, case_id: str, request: EditRequest) -> Changed:
        """Edit a case, or raise ConflictError if it is retired or is past the revision that the editor saw."""
        with claimed(self._store, "reviews") as connection:
            last = _find(connection, case_id)
            case = apply_edit(last.case, request)
            if last.retired:
                raise ConflictError(f"The case {case_id!r} is retired. Restore it before you edit it.")
            # A request that is sent twice finds its own change, and is no conflict.
            if case.line() != last.case.line():
                _require_revision(last, request.revision)
            return self._write(connection, last, case, request, "Edited.")

    def submit(self, case_id: str, sent: Submission) -> Changed:
        """Save a form's changes together with its action. Raise OutdatedError if the case has moved on."""
        with claimed(self._store, "reviews") as connection:
            _find(connection, case_id)
            return submit(connection, read_revisions(connection, case_id), sent, self._clock())

    def revert(self, case_id: str, request: RevertRequest) -> Changed:
        """Add a revision with the fields of an earlier one."""
        with claimed(self._store, "reviews") as connection:
            last = _find(connection, case_id)
            case = reverted(read_revisions(connection, case_id), request.to)
            if request.revision is not None and case.line() != last.case.line():
                _require_revision(last, request.revision)
            return self._write(connection, last, case, request, REVERTED_NOTE.format(request.to))

    def retire(self, case_id: str, request: RetireRequest) -> Changed:
        with claimed(self._store, "reviews") as connection:
            last = _find(connection, case_id)
            if request.revision is not None and not last.retired:
                _require_revision(last, request.revision)
            stored = retire_case(connection, case_id, by=request.by, reason=request.reason, now=self._clock())
        return Changed(**dict(stored), changed=not last.retired)

    def restore(self, case_id: str, request: Signed) -> Changed:
        with claimed(self._store, "reviews") as connection:
            last = _find(connection, case_id)
            return self._write(connection, last, last.case, request, "Restored.")

    def take_in(self, cases: Sequence[Case | CaseRecord], request: Signed, only_agent: str | None = None) -> Imported:
        """Import all the cases or, if there is a conflict, none. An ImportRequest can also ask for a dry run."""
        asked = request if isinstance(request, ImportRequest) else ImportRequest(**dict(request))
        with self._store.connection() if asked.dry_run else claimed(self._store, "reviews") as connection:
            result, revisions = plan_import(connection, list(map(as_record, cases)), asked, only_agent, self._clock())
            if result.applied:
                append(connection, revisions)
        return result

    def import_file(self, content: bytes, name: str, request: ImportRequest, only_agent: str | None = None) -> Imported:
        """Read a file and import its cases. `name` matters only for its suffix."""
        notes: list[str] = []
        records = parse_records(content, request.agent, name, notes.append, partial=True)
        return self.take_in(records, request, only_agent).model_copy(update={"notes": notes})

    def coverage(self, query: CoverageQuery) -> Coverage:
        with self._store.connection() as connection:
            return measure_coverage(connection, self._settings, query, self._clock())

    def _write(self, connection: Connection, last: StoredCase | None, case: Case, signed: Signed, note: str) -> Changed:
        stored = write_case(connection, case, by=signed.by, note=signed.note or note, now=self._clock())
        return Changed(**dict(stored), changed=last is None or stored.revision != last.revision)


def _find(connection: Connection, case_id: str) -> StoredCase:
    if (stored := read_case(connection, case_id)) is None:
        raise NotFoundError(f"There is no case {case_id!r}. `canaryloop cases list` names those that exist.")
    return stored


def _require_revision(last: StoredCase, seen: int) -> None:
    if seen != last.revision:
        raise ConflictError(
            f"The case {last.case.case_id!r} is at revision {last.revision}, not {seen}: {last.revised_by} changed it "
            f"at {last.revised_at:%Y-%m-%d %H:%M:%S} UTC. Nothing was saved. Look at it again first."
        )
