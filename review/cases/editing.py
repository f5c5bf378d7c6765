"""Saves what an editor typed together with the action that they chose, so that neither drops anyone's changes."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from canaryloop.errors import ConflictError
from canaryloop.review.cases.erased import ERASED_NOTE, erased_quotes, without_variations
from canaryloop.review.cases.history import REVERTED_NOTE, reverted, revision_of
from canaryloop.review.cases.merging import Merged, merge
from canaryloop.review.cases.models import Case, Name, apply_edit
from canaryloop.review.cases.requests import Changed, EditRequest
from canaryloop.review.cases.revisions import StoredCase, append, following
from canaryloop.store.database import Connection

Action = Literal["save", "retire", "restore", "revert"]


class Submission(EditRequest):
    """The fields that an editor changed in the revision that they saw, and what they asked for."""

    action: Action = "save"
    reason: Name = "Retired."
    to: int = 0
    """The revision to return to, for the action `revert`."""


@dataclass(eq=False)
class OutdatedError(ConflictError):
    """Nothing was saved, because the case has changed since the editor saw it."""

    message: str
    latest: StoredCase
    merged: Merged
    """The latest revision with the editor's changes, for them to look at and send again."""

    def __str__(self) -> str:
        return self.message


def submit(connection: Connection, revisions: Sequence[StoredCase], sent: Submission, now: datetime) -> Changed:
    """Store the typed changes and then the action, or neither. The caller holds the `reviews` claim."""
    last, seen = revisions[-1], revision_of(revisions, sent.revision).case
    if any(each.note == ERASED_NOTE for each in revisions if each.revision > sent.revision):
        message = "Nothing was saved. The case's conversation was erased while your form was open."
        raise OutdatedError(message, last, Merged(last.case, []))
    typed = apply_edit(seen, sent)
    allowed = _without_erased(connection, typed, seen, last.case)
    merged = merge(seen, allowed, last.case)
    if allowed != typed:
        raise OutdatedError("Nothing was saved. A wording has been erased, and is left out below.", last, merged)
    added = _new_revisions(revisions, merged.case, sent, now)
    # A form that is sent twice finds its own change, and is no conflict.
    if added and sent.revision != last.revision:
        message = f"Nothing was saved. The case is now at revision {last.revision}: {last.revised_by} changed it."
        raise OutdatedError(message, last, merged)
    append(connection, added)
    return Changed(**dict([last, *added][-1]), changed=bool(added) or typed.line() != seen.line())


def _without_erased(connection: Connection, typed: Case, seen: Case, stored: Case) -> Case:
    """Return the typed case without the erased wordings that a form from before the erasure would bring back."""
    known = {text for case in (seen, stored) for text in (case.question, *case.variations)}
    new = [text for text in (typed.question, *typed.variations) if text not in known]
    erased = erased_quotes(connection, {typed.case_id: new})[typed.case_id]
    question = seen.question if typed.question in erased else typed.question
    return without_variations(typed, erased).model_copy(update={"question": question})


def _new_revisions(revisions: Sequence[StoredCase], case: Case, sent: Submission, now: datetime) -> list[StoredCase]:
    """Return the revisions that the submission adds: one for what was typed, and one for a retirement or a return."""
    chain = list(revisions)

    def add(case: Case, note: str, *, retired: bool) -> None:
        if (case.line(), retired) != (chain[-1].case.line(), chain[-1].retired):
            revision = following(chain[-1], case, by=sent.by, note=note, now=now)
            chain.append(revision.model_copy(update={"retired": retired}))

    last = revisions[-1]
    if sent.action == "restore" and last.retired:
        add(case, sent.note or "Restored.", retired=False)
    elif case.line() != last.case.line():
        if last.retired and sent.revision == last.revision:
            raise ConflictError(f"The case {case.case_id!r} is retired. Restore it to save your changes.")
        add(case, sent.note or "Edited.", retired=False)
    if sent.action == "retire":
        add(case, f"{sent.reason} ({sent.note})" if sent.note and chain[-1] is last else sent.reason, retired=True)
    elif sent.action == "revert":
        add(reverted(chain, sent.to), sent.note or REVERTED_NOTE.format(sent.to), retired=False)
    return chain[len(revisions) :]
