"""Removes the text of an erased conversation from the cases that quote it."""

from collections.abc import Collection, Mapping, Sequence

from canaryloop.review.cases.models import Case
from canaryloop.store.database import Connection
from canaryloop.store.tombstones import erased_among, key_of

ERASED = "(The text was erased.)"
ERASED_NOTE = "Its conversation was erased."

# Only these fields are kept. Any other, including one added later, may hold an end user's words.
_LABELS = ("case_id", "agent", "scenario", "difficulty", "user_role", "tags", "cause", "source", "must_pass")


def without_text(case: Case) -> Case:
    origin = case.provenance and case.provenance.model_dump(include={"item", "version", "reasons"})
    return Case.model_validate(case.model_dump(include=set(_LABELS)) | {"question": ERASED, "provenance": origin})


def without_variations(case: Case, erased: Collection[str]) -> Case:
    return case.model_copy(update={"variations": [text for text in case.variations if text not in erased]})


def quote_key(case_id: str, wording: str) -> int:
    return key_of("quote", case_id, wording)


def erased_quotes(connection: Connection, wordings: Mapping[str, Sequence[str]]) -> dict[str, set[str]]:
    """Return, by case id, those of the given wordings that an erasure has taken out of that case."""
    found = erased_among(connection, [quote_key(case, text) for case, texts in wordings.items() for text in texts])
    return {case: {text for text in texts if quote_key(case, text) in found} for case, texts in wordings.items()}
