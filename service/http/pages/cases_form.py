"""Converts a case to the texts of a form, and the posted texts to a request."""

import json
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from canaryloop.formats.documents import listed_lines
from canaryloop.review.cases.models import Case
from canaryloop.service.http.pages.forms import FormError, expectation_values, names, read_expectation, sentence

Request = TypeVar("Request", bound=BaseModel)

_READERS: dict[str, Callable[[str], object]] = {
    "question": str,
    "variations": listed_lines,
    "tags": names,
    "expected_tools": names,
    **dict.fromkeys(("scenario", "difficulty", "user_role", "asked_at", "cause"), lambda text: text.strip() or None),
}
_ONE_LINE = {"scenario", "difficulty", "user_role", "tags", "expected_tools", "result_match_database"}
# These are edited together, as one JSON object, in the field `others`.
OTHERS = (
    *("history", "recorded_tools", "expected_intent", "expected_tool_args", "expected_evidence"),
    *("max_steps", "must_pass", "source"),
)


def case_values(case: Case) -> dict[str, str]:
    record = case.record()
    separators = {"variations": "\n", "tags": ", ", "expected_tools": ", "}
    values = {
        name: separators[name].join(record[name]) if name in separators else record.get(name, "") for name in _READERS
    }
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
            fields["expected"] = read_expectation(values)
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
