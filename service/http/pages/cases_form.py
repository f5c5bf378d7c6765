"""Converts a case to the texts of a form, and the posted texts to a request."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from canaryloop.formats.lists import read_lines, read_words, write_lines, write_words
from canaryloop.review.cases.editing import Submission
from canaryloop.review.cases.models import Case, Expected
from canaryloop.review.cases.revisions import StoredCase
from canaryloop.service.http.pages.forms import FormError, expectation_values, read_expectation, sentence

Request = TypeVar("Request", bound=BaseModel)

_WORD_LISTS = ("tags", "expected_tools", "forbidden_tools")
_READERS: dict[str, Callable[[str], object]] = {
    "question": str,
    "variations": read_lines,
    **dict.fromkeys(_WORD_LISTS, read_words),
    **dict.fromkeys(("scenario", "difficulty", "user_role", "asked_at", "cause"), lambda text: text.strip() or None),
}
_WRITERS: dict[str, Callable[[Any], str]] = {"variations": write_lines, **dict.fromkeys(_WORD_LISTS, write_words)}
_ONE_LINE = {"scenario", "difficulty", "user_role", "result_match_database"}
# These are edited together, as one JSON object, in the field `others`.
OTHERS = (
    *("history", "recorded_tools", "expected_intent", "expected_tool_args", "expected_evidence"),
    *("max_steps", "must_pass", "source"),
)


def case_values(case: Case) -> dict[str, str]:
    record = case.record()
    values = {name: _WRITERS.get(name, str)(record.get(name, "")) for name in _READERS}
    others = {name: record[name] for name in OTHERS if record.get(name, []) != []}
    values["others"] = json.dumps(others, ensure_ascii=False, indent=2) if others else ""
    return values | expectation_values(case.expected)


def read_form(model: type[Request], values: Mapping[str, str], shown: Case | None, *own: str) -> Request:
    """Return a request with only the fields that differ from `shown`. Raise FormError if any is wrong.

    Saving therefore does not harm a field that the form shows imperfectly. `own` names the fields of the request
    that are no part of a case.
    """
    before = case_values(shown) if shown else {}
    touched = {name for name in values if not _shown_alike(name, values[name], before.get(name, ""))}
    fields = {name: read(values[name]) for name, read in _READERS.items() if name in touched}
    fields |= {name: values[name] for name in own if values.get(name, "").strip()}
    errors: dict[str, str] = {}
    kind = values.get("expected_type", "")
    try:
        if any(name == "expected_type" or name.startswith(f"{kind}_") for name in touched):
            fields["expected"] = _read_expectation(values, touched, shown.expected if shown else None)
    except FormError as error:
        errors |= error.errors
    try:
        if "others" in touched:
            old, new = _read_others(before.get("others", "")), _read_others(values["others"])
            fields |= {name: new.get(name) for name in OTHERS if new.get(name) != old.get(name)}
    except FormError as error:
        errors |= error.errors
    try:
        request = model.model_validate(fields)
    except ValidationError as error:
        for fault in error.errors():
            name, place = str(fault["loc"][0]), ".".join(map(str, fault["loc"]))
            errors |= {"others": f"{place}: {sentence(fault)}"} if name in OTHERS else {name: sentence(fault)}
    if errors:
        raise FormError(errors)
    return request


def read_submission(values: Mapping[str, str], revisions: Sequence[StoredCase]) -> Submission:
    """Return what the form of a stored case asks for. Its field `shown` names the revision that it started from."""
    shown = {str(each.revision): each for each in revisions}.get(values.get("shown", ""), revisions[-1])
    action = "revert" if "to" in values else values.get("action", "save")
    if action == "retire" and not values.get("reason", "").strip():
        raise FormError({"reason": "This is needed."})
    given = dict(values) | {"action": action, "revision": str(shown.revision)}
    return read_form(Submission, given, shown.case, "by", "note", "revision", "action", "reason", "to")


def rebased_values(typed: Mapping[str, str], case: Case, revision: int) -> dict[str, str]:
    """Return the form that shows `case` as a change to `revision`, with whatever else was typed, such as the note."""
    own = f"{case.expected.type}_" if case.expected else ()
    kept = {name: "" if name.startswith(own) else text for name, text in typed.items()}
    return kept | case_values(case) | {"shown": str(revision)}


def _read_expectation(values: Mapping[str, str], touched: set[str], shown: Expected | None) -> Expected | None:
    """Return the typed expectation, whose untouched parts are exactly those of `shown`."""
    typed = read_expectation(values)
    if typed is None or shown is None or typed.type != shown.type:
        return typed
    return typed.model_copy(update={part: value for part, value in shown if f"{typed.type}_{part}" not in touched})


def _shown_alike(name: str, typed: str, shown: str) -> bool:
    """Compare a field as a browser returns it: line breaks rewritten or, on one line, dropped, and NUL replaced."""
    shown = shown.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "\ufffd")
    return typed == (shown.replace("\n", "") if name in _ONE_LINE else shown)


def _read_others(text: str) -> dict[str, Any]:
    try:
        others = json.loads(text.strip() or "{}")
    except (ValueError, RecursionError) as error:
        raise FormError({"others": f"This is not JSON: {error}."}) from None
    if not isinstance(others, dict) or others.keys() - set(OTHERS):
        raise FormError({"others": f"This should be a JSON object with any of {', '.join(OTHERS)}."})
    return others
