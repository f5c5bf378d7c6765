"""Converts a review item's draft case to the fields of its form, and the posted fields to a request."""

from collections.abc import Callable
from typing import Any
from urllib.parse import quote, unquote, urlencode

from pydantic import ValidationError
from starlette.datastructures import ImmutableMultiDict, QueryParams

from canaryloop.errors import InputError
from canaryloop.review.cases.models import Case
from canaryloop.review.models import ReviewRequest, SplitRequest
from canaryloop.service.http.pages.forms import FormError, expectation_values, names, read_expectation, sentence

Values = ImmutableMultiDict[str, str]

_READERS: dict[str, Callable[[str], Any]] = {
    "cause": lambda text: text or None,
    "scenario": str,
    "difficulty": str,
    "tags": names,
    "expected_tools": names,
}


def checkbox_value(text: str) -> str:
    """Encode a text as a checkbox's value. It must come back exactly, and a browser would alter its line breaks."""
    return quote(text, safe="")


def prefill(case: Case, note: str = "") -> Values:
    texts = expectation_values(case.expected) | {
        "cause": case.cause or "",
        "scenario": case.scenario or "",
        "difficulty": case.difficulty or "",
        "tags": ", ".join(case.tags),
        "expected_tools": ", ".join(case.expected_tools),
        "note": note,
    }
    return ImmutableMultiDict([*texts.items(), *(("variation", checkbox_value(text)) for text in case.variations)])


def snapshot(draft: Case) -> str:
    """Encode the form's first values. The form carries them, so that an untouched field undoes no edit made since."""
    return urlencode(prefill(draft).multi_items())


def read_review(typed: Values, draft: Case, reviewer: str) -> ReviewRequest:
    """Return a request with only the changed fields, so that the others stay as drafted. Raise FormError if wrong."""
    shown = ImmutableMultiDict(QueryParams(typed.get("drafted") or snapshot(draft)).multi_items())
    action = typed.get("decision")
    fields: dict[str, Any] = {
        "reviewer": reviewer,
        "decision": "dismissed" if action == "kept" else action,
        "make_case": action == "kept",
        "note": typed.get("note", ""),
        "session_id": typed.get("session_id"),
        "turn_id": typed.get("turn_id"),
        "round": typed.get("round"),
    }
    fields |= {
        name: read(typed[name]) for name, read in _READERS.items() if name in typed and typed[name] != shown.get(name)
    }
    if set(typed.getlist("variation")) != set(shown.getlist("variation")):
        fields["variations"] = _ticked(typed, "variation")
    if _expectation_changed(typed, shown):
        try:
            fields["expected"] = read_expectation(typed)
        except FormError:
            # A decision that makes no case is not held up by a half-written expectation.
            if action in ("confirmed", "kept"):
                raise
    try:
        return ReviewRequest.model_validate(fields)
    except ValidationError as error:
        raise FormError({str(next(iter(fault["loc"]), "")): sentence(fault) for fault in error.errors()}) from error


def read_split(typed: Values, reviewer: str) -> SplitRequest:
    wordings, sessions = _ticked(typed, "split_wording"), _ticked(typed, "split_session")
    if not wordings and not sessions:
        raise InputError("Tick the wordings or sessions that are to move to a new item.")
    return SplitRequest(reviewer=reviewer, wordings=wordings, sessions=sessions)


def _ticked(typed: Values, name: str) -> list[str]:
    return [unquote(value) for value in typed.getlist(name)]


def _expectation_changed(typed: Values, shown: Values) -> bool:
    kind = shown.get("expected_type", "")
    own = ["expected_type", *(name for name in typed if kind and name.startswith(f"{kind}_"))]
    # Lines are compared, because a browser rewrites the breaks of a text that nobody touched.
    return any(typed.get(name, kind).splitlines() != shown.get(name, "").splitlines() for name in own)
