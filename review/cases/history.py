"""Returns a case to one of its earlier revisions."""

from collections.abc import Sequence

from pydantic import Field

from canaryloop.errors import ConflictError, NotFoundError
from canaryloop.review.cases.erased import ERASED
from canaryloop.review.cases.models import Case
from canaryloop.review.cases.requests import Signed
from canaryloop.review.cases.revisions import StoredCase

REVERTED_NOTE = "Returned to revision {}."


class RevertRequest(Signed):
    to: int = Field(description="The revision whose fields the case is to have again.")
    revision: int | None = Field(None, description="Revert it only if it is still at this revision.")


def revision_of(revisions: Sequence[StoredCase], number: int) -> StoredCase:
    """Return the revision of that number, or the later one if two writers shared it."""
    if found := next((each for each in reversed(revisions) if each.revision == number), None):
        return found
    last = revisions[-1]
    raise NotFoundError(f"The case {last.case.case_id!r} has no revision {number}. Its latest is {last.revision}.")


def reverted(revisions: Sequence[StoredCase], number: int) -> Case:
    """Return the case with the fields of an earlier revision. Raise ConflictError if it is retired, or they are erased.

    The agent and the provenance stay, since they say who may see the case and which review it follows. An erasure
    rewrites every revision, so none holds erased text.
    """
    last, earlier = revisions[-1], revision_of(revisions, number).case
    if earlier.question == ERASED:
        raise ConflictError(f"The text of revision {number} was erased, so the case cannot return to it.")
    if last.retired:
        raise ConflictError(f"The case {last.case.case_id!r} is retired. Restore it before you revert it.")
    return earlier.model_copy(update={"agent": last.case.agent, "provenance": last.case.provenance})
