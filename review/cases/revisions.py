"""Stores cases as one row for each revision, of which the last is current. A writer must hold the `reviews` claim."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field, computed_field

from canaryloop.errors import ConflictError, NotFoundError
from canaryloop.review.cases.models import Case
from canaryloop.store.database import Connection

Status = Literal["active", "draft", "retired"]

_COLUMNS = "body, revision, revised_at, revised_by, note, retired"


class StoredCase(BaseModel):
    """A case as one revision left it."""

    case: Case
    revision: int = Field(description="Counts from 1.")
    revised_at: datetime
    revised_by: str
    note: str = Field(description="Why it was changed, or retired.")
    retired: bool

    @computed_field  # type: ignore[prop-decorator]
    @property
    def status(self) -> Status:
        return "retired" if self.retired else "active" if self.case.expected else "draft"


def read_case(connection: Connection, case_id: str) -> StoredCase | None:
    revisions = read_revisions(connection, case_id)
    return revisions[-1] if revisions else None


def read_revisions(connection: Connection, case_id: str, as_of: datetime | None = None) -> list[StoredCase]:
    """Return a case's revisions, the oldest first."""
    rows = connection.records(
        f"SELECT {_COLUMNS} FROM case_revisions WHERE case_id = {{id:String}} ORDER BY revision, received", id=case_id
    )
    return [_parse_row(row) for row in rows if as_of is None or row["revised_at"] <= as_of]


def read_cases(connection: Connection, agent: str | None = None, as_of: datetime | None = None) -> list[StoredCase]:
    """Return every case's revision that is current now or at `as_of`, by id. Drafts and retired cases are included."""
    rows = connection.records(
        f"""
        SELECT {_COLUMNS}
        FROM (
            SELECT *
            FROM case_revisions
            WHERE {{as_of:String}} = '' OR revised_at <= parseDateTime64BestEffortOrNull({{as_of:String}}, 6)
            ORDER BY case_id, revision DESC, received DESC
            LIMIT 1 BY case_id
        )
        WHERE {{agent:String}} IN ('', agent)
        ORDER BY case_id
        """,
        agent=agent or "",
        as_of=as_of.isoformat() if as_of and as_of.year < 2200 else "",
    )
    return [_parse_row(row) for row in rows]


def read_lines(connection: Connection) -> set[str]:
    """Return `Case.line` of every revision of every case."""
    return {body for (body,) in connection.rows("SELECT body FROM case_revisions")}


def write_case(connection: Connection, case: Case, *, by: str, note: str, now: datetime) -> StoredCase:
    """Add a revision, unless the case is already so. A retired case is restored."""
    last = read_case(connection, case.case_id)
    if last and not last.retired and last.case.line() == case.line():
        return last
    revision = following(last, case, by=by, note=note, now=now)
    append(connection, [revision])
    return revision


def retire_case(connection: Connection, case_id: str, *, by: str, reason: str, now: datetime) -> StoredCase:
    if (last := read_case(connection, case_id)) is None:
        raise NotFoundError(f"There is no case {case_id!r}.")
    if last.retired:
        return last
    revision = following(last, last.case, by=by, note=reason, now=now).model_copy(update={"retired": True})
    append(connection, [revision])
    return revision


def following(last: StoredCase | None, case: Case, *, by: str, note: str, now: datetime) -> StoredCase:
    """Return the revision that follows `last`, without storing it."""
    # Times never go back, even if writers' clocks disagree, or a reading as of some time could skip a revision.
    number, now = (last.revision + 1, max(now, last.revised_at)) if last else (1, now)
    return StoredCase(case=case, revision=number, revised_at=now, revised_by=by, note=note, retired=False)


def append(connection: Connection, revisions: Sequence[StoredCase]) -> None:
    """Store all the revisions or none. Raises ConflictError if the claim lapsed and another wrote the same revision."""
    if not revisions:
        return
    connection.insert(
        "case_revisions",
        {
            "case_id": [each.case.case_id for each in revisions],
            "agent": [each.case.agent or "" for each in revisions],
            "body": [each.case.line() for each in revisions],
        }
        | {
            name: [getattr(each, name) for each in revisions]
            for name in ("revision", "revised_at", "revised_by", "note", "retired")
        },
    )
    written = {(each.case.case_id, each.revision) for each in revisions}
    for case_id, number in connection.rows(
        """
        SELECT case_id, revision
        FROM case_revisions
        WHERE {only:String} IN ('', case_id)
        GROUP BY case_id, revision
        HAVING count() > 1
        """,
        only=revisions[0].case.case_id if len(revisions) == 1 else "",
    ):
        if (case_id, number) in written:
            raise ConflictError(
                f"Someone else changed the case {case_id!r} at the same moment. Both changes are kept as its "
                f"revision {number}, and the later one stands. Look at it again."
            )


def _parse_row(row: dict[str, object]) -> StoredCase:
    return StoredCase.model_validate(row | {"case": Case.model_validate_json(str(row["body"]))})
