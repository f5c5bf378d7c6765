"""Stores cases as one row for each revision, of which the last is current. A writer must hold the `reviews` claim."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

from msgspec import Raw, Struct, json
from pydantic import BaseModel, Field, computed_field

from canaryloop.clock import time_of
from canaryloop.errors import ConflictError, NotFoundError
from canaryloop.review.cases.models import Case
from canaryloop.store.database import Connection

Status = Literal["active", "draft", "retired"]

_COLUMNS = "body, revision, toUnixTimestamp64Micro(revised_at), revised_by, note, retired"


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
        return _status(self.retired, self.case.expected)


class CaseLabels(Struct, gc=False):
    """The fields by which cases are chosen and counted, read from a case's stored line."""

    agent: str | None = None
    scenario: str | None = None
    difficulty: str | None = None
    tags: tuple[str, ...] = ()
    expected: Raw = Raw()


_decode_labels = json.Decoder(CaseLabels).decode


class ListedCase(Struct, gc=False):
    """A case of which only the labels have been read. Validating a whole case takes many times as long."""

    labels: CaseLabels
    status: Status
    revised_us: int
    row: Sequence[Any]

    def whole(self) -> StoredCase:
        return _parse_row(self.row)


def read_case(connection: Connection, case_id: str) -> StoredCase | None:
    rows = connection.rows(
        f"SELECT {_COLUMNS} FROM case_revisions WHERE case_id = {{id:String}} "
        "ORDER BY revision DESC, received DESC LIMIT 1",
        id=case_id,
    )
    return _parse_row(rows[0]) if rows else None


def read_revisions(connection: Connection, case_id: str, as_of: datetime | None = None) -> list[StoredCase]:
    """Return a case's revisions, the oldest first."""
    rows = connection.rows(
        f"SELECT {_COLUMNS} FROM case_revisions WHERE case_id = {{id:String}} ORDER BY revision, received", id=case_id
    )
    return [each for each in map(_parse_row, rows) if as_of is None or each.revised_at <= as_of]


def read_cases(connection: Connection, agent: str | None = None, as_of: datetime | None = None) -> list[StoredCase]:
    """Return every case's revision that is current now or at `as_of`, by id. Drafts and retired cases are included."""
    return [each.whole() for each in list_cases(connection, agent, as_of)]


def list_cases(connection: Connection, agent: str | None = None, as_of: datetime | None = None) -> list[ListedCase]:
    """Return the cases of `read_cases`, with only their labels read."""
    rows = connection.rows(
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
    return list(map(_list_row, rows))


class Histories:
    """Every revision of every case. A case's revisions are validated only when they are asked for."""

    def __init__(self, connection: Connection) -> None:
        self._rows: dict[str, list[Sequence[Any]]] = {}
        self.agents: dict[str, str | None] = {}
        """Each case's agent, by its id."""
        for case_id, agent, *row in connection.rows(
            f"SELECT case_id, agent, {_COLUMNS} FROM case_revisions ORDER BY case_id, revision, received"
        ):
            self._rows.setdefault(case_id, []).append(row)
            self.agents[case_id] = agent or None

    def of(self, case_id: str) -> list[StoredCase]:
        """Return a case's revisions, the oldest first. An unknown id has none."""
        return list(map(_parse_row, self._rows.get(case_id, ())))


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


def _status(retired: bool, expected: object) -> Status:
    return "retired" if retired else "active" if expected else "draft"


def _list_row(row: Sequence[Any]) -> ListedCase:
    body, _, revised_us, _, _, retired = row
    labels = _decode_labels(body)
    return ListedCase(labels, _status(retired, labels.expected), revised_us, row)


def _parse_row(row: Sequence[Any]) -> StoredCase:
    body, revision, revised_us, by, note, retired = row
    case = Case.model_validate_json(body)
    return StoredCase(
        case=case, revision=revision, revised_at=time_of(revised_us), revised_by=by, note=note, retired=retired
    )
