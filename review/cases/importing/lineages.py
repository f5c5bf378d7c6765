"""Tells apart the different cases that have had one id, where an import put one in the place of another."""

from collections.abc import Sequence

from canaryloop.review.cases.file_records import CaseRecord, content_hash
from canaryloop.review.cases.revisions import StoredCase

# The notes of an import's revisions start with these. Later imports read them, so they are part of the stored format.
# After a case's first revision, IMPORTED is from version 0.1.0, whose imports replaced the whole case.
IMPORTED = "Imported."
OVERWRITTEN = "Overwritten by an import."
REPAIRED = "Repaired by an import."
UPDATED = "Updated from a file."
EDITED = "Edited in an export."

# The revisions of one case, the oldest first.
Lineage = list[StoredCase]


def split_lineages(history: Sequence[StoredCase]) -> list[Lineage]:
    """Return the lineages of an id. The last one holds the current revision."""
    lineages = [[history[0]]]
    for revision in history[1:]:
        question = revision.case.question
        overwrites = revision.note.startswith((IMPORTED, OVERWRITTEN))
        if _asks(lineages[-1][-1:], question):
            lineages[-1].append(revision)
        elif not overwrites and (earlier := [each for each in lineages if _asks(each, question)]):
            # A repair, or a return to a revision, continues the case that was overwritten.
            lineages.remove(earlier[-1])
            lineages.append([*earlier[-1], revision])
        elif overwrites:
            lineages.append([revision])
        else:
            lineages[-1].append(revision)
    return lineages


def lineage_of(record: CaseRecord, lineages: Sequence[Lineage]) -> Lineage | None:
    """Return the lineage that a record is a state of, or None if it is a different case."""
    if "question" not in record.given or _asks(lineages[-1], record.case.question):
        return lineages[-1]
    for lineage in reversed(lineages):
        if exported_at(record, lineage) is not None or _asks(lineage, record.case.question):
            return lineage
    return None


def exported_at(record: CaseRecord, lineage: Lineage) -> int | None:
    """Return the index of the last revision that has the state which the record was exported from."""
    indexes = reversed(range(len(lineage))) if record.based_on else ()
    return next((index for index in indexes if content_hash(lineage[index].case) == record.based_on), None)


def _asks(lineage: Lineage, question: str) -> bool:
    words = question.split()
    return any(text.split() == words for each in lineage for text in (each.case.question, *each.case.variations))
