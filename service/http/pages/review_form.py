"""Converts a review item's draft case to the fields of its form, and the posted fields to a request."""

from collections.abc import Callable
from typing import Any
from urllib.parse import quote, unquote, urlencode

from pydantic import ValidationError
from starlette.datastructures import ImmutableMultiDict, QueryParams

from canaryloop.errors import InputError
from canaryloop.formats.lists import read_words, write_words
from canaryloop.review.cases.merging import merge
from canaryloop.review.cases.models import Case, apply_edit, make_case
from canaryloop.review.decisions.proposals import LABELS, rests_on_opposite
from canaryloop.review.models import ItemDetail, ReviewRequest, SplitRequest
from canaryloop.service.http.pages.forms import FormError, expectation_values, read_expectation, sentence

Values = ImmutableMultiDict[str, str]

_TOOL_LISTS = ("expected_tools", "forbidden_tools")
_TOOL_FIELD = "tool:"
_MOST_TOOLS = 50
_READERS: dict[str, Callable[[str], Any]] = {
    "cause": lambda text: text or None,
    "scenario": str,
    "difficulty": str,
    "tags": read_words,
}


def checkbox_value(text: str) -> str:
    """Encode a text as a checkbox's value. It must come back exactly, and a browser would alter its line breaks."""
    return quote(text, safe="")


def tool_choices(detail: ItemDetail) -> dict[str, str]:
    """Return the tools that the failing turn called, by the name of the field that says what the case asks of each."""
    names = list(dict.fromkeys(filter(None, (call.name.strip() for call in detail.failing_turn.tools))))
    return {_TOOL_FIELD + checkbox_value(name): name for name in names[:_MOST_TOOLS]}


def prefill(detail: ItemDetail, case: Case, note: str = "") -> Values:
    choices = tool_choices(detail)
    texts = expectation_values(case.expected) | {
        "cause": case.cause or "",
        "scenario": case.scenario or "",
        "difficulty": case.difficulty or "",
        "tags": write_words(case.tags),
        "note": note,
    }
    for kind in _TOOL_LISTS:
        texts[kind] = write_words(name for name in getattr(case, kind) if name not in choices.values())
        texts |= {field: kind for field, name in choices.items() if name in getattr(case, kind)}
    return ImmutableMultiDict([*texts.items(), *(("variation", checkbox_value(text)) for text in case.variations)])


def snapshot(detail: ItemDetail) -> str:
    """Encode the form's first values. The form carries them, so that an untouched field undoes no edit made since."""
    return urlencode(prefill(detail, detail.draft).multi_items())


def read_review(typed: Values, detail: ItemDetail, reviewer: str) -> ReviewRequest:
    """Return a request with only the changed fields, so that the others stay as drafted. Raise FormError if wrong."""
    shown = ImmutableMultiDict(QueryParams(typed.get("drafted") or snapshot(detail)).multi_items())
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
    before, after = _case_fields(shown), _case_fields(typed)
    # A wording that has left the item may have been erased, so no decision stores it.
    known = {*(wording.text for wording in detail.item.wordings), *detail.draft.variations}
    if action in ("confirmed", "kept") and set(after["variations"]) - set(before["variations"]) - known:
        raise FormError({"": "A wording that you ticked has left the item. Check the others, then decide again."})
    for each in (before, after):
        each["variations"] = [text for text in each["variations"] if text in known]
    changed = {name: value for name, value in after.items() if not _is_same(value, before.get(name))}
    if _expectation_changed(typed, shown):
        try:
            changed["expected"] = None if _is_blank_rubric(typed) else read_expectation(typed)
            before["expected"] = read_expectation(shown)
        except FormError:
            # A decision that makes no case is not held up by a half-written expectation.
            if action in ("confirmed", "kept"):
                raise
    try:
        request = ReviewRequest.model_validate(fields | changed)
    except ValidationError as error:
        raise FormError({str(next(iter(fault["loc"]), "")): sentence(fault) for fault in error.errors()}) from error
    if action not in ("confirmed", "kept") or not changed:
        return request
    # Someone may have changed the case since the form was shown. Their items of a list then stay beside these.
    seen = make_case(dict(detail.draft) | before)
    merged = merge(seen, apply_edit(seen, request), detail.draft).case
    shared = changed.keys() & LABELS if rests_on_opposite(detail, request.decision) else changed
    return request.model_copy(update={name: getattr(merged, name) for name in shared})


def read_split(typed: Values, reviewer: str) -> SplitRequest:
    wordings, sessions = _ticked(typed, "split_wording"), _ticked(typed, "split_session")
    if not wordings and not sessions:
        raise InputError("Tick the wordings or sessions that are to move to a new item.")
    return SplitRequest(reviewer=reviewer, wordings=wordings, sessions=sessions)


def _case_fields(values: Values) -> dict[str, Any]:
    fields = {name: read(values[name]) for name, read in _READERS.items() if name in values}
    for kind in _TOOL_LISTS:
        chosen = [name for name in values if name.startswith(_TOOL_FIELD) and values[name] == kind]
        fields[kind] = [unquote(name.removeprefix(_TOOL_FIELD)) for name in chosen] + read_words(values.get(kind, ""))
    return fields | {"variations": _ticked(values, "variation")}


def _is_same(typed: object, shown: object) -> bool:
    if isinstance(typed, list) and isinstance(shown, list):
        return set(typed) == set(shown)
    # A field of one line loses its line breaks in a browser.
    return typed == (shown.replace("\r", "").replace("\n", "") if isinstance(shown, str) else shown)


def _ticked(typed: Values, name: str) -> list[str]:
    return [unquote(value) for value in typed.getlist(name)]


def _is_blank_rubric(typed: Values) -> bool:
    """Tell whether the form is as the key `e` leaves it before anything is typed."""
    texts = (text for name, text in typed.items() if name.startswith("rubric_"))
    return typed.get("expected_type") == "rubric" and not "".join(texts).strip()


def _expectation_changed(typed: Values, shown: Values) -> bool:
    kind = shown.get("expected_type", "")
    if kind != "rubric" and _is_blank_rubric(typed):
        return False
    own = ["expected_type", *(name for name in typed if kind and name.startswith(f"{kind}_"))]
    # Lines are compared, because a browser rewrites the breaks of a text that nobody touched.
    return any(typed.get(name, kind).splitlines() != shown.get(name, "").splitlines() for name in own)
