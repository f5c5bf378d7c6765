"""Reads forms, and the fields of an expectation that `_expectation.html` shows.

A form's `values` are the texts of its fields by name, so a refused form is shown again just as it was typed.
Its `errors` are sentences by the same names.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any

from fastapi import Depends, Request
from pydantic import TypeAdapter, ValidationError
from starlette.datastructures import ImmutableMultiDict

from canaryloop.errors import InputError
from canaryloop.formats.lists import read_lines, read_words, write_lines, write_words
from canaryloop.review.cases.models import Expected

_FIELDS = {
    "exact": ("answer",),
    "keywords": ("include", "exclude"),
    "regex": ("pattern",),
    "result_match": ("reference_sql", "tolerance", "database"),
    "rubric": ("answer", "criteria", "evidence"),
    "refusal": (),
    "clarification": (),
}
_KEYWORDS, _SENTENCES = ("include", "exclude"), ("criteria", "evidence")
_READERS = dict.fromkeys(_KEYWORDS, read_words) | dict.fromkeys(_SENTENCES, read_lines)
_WRITERS: dict[str, Callable[[Any], str]] = {
    **dict.fromkeys(_KEYWORDS, partial(write_words, separator="\n")),
    **dict.fromkeys(_SENTENCES, write_lines),
}
_expected: TypeAdapter[Expected] = TypeAdapter(Expected)


class FormError(InputError):
    """A form was refused. `errors` has a sentence for each wrong field."""

    def __init__(self, errors: dict[str, str]) -> None:
        super().__init__(" ".join(errors.values()))
        self.errors = errors


async def _read_form(request: Request) -> ImmutableMultiDict[str, str]:
    """Return the form's text fields, with the CR LF that a browser sends turned into LF."""
    async with request.form() as form:
        fields = [(name, text.replace("\r\n", "\n")) for name, text in form.multi_items() if isinstance(text, str)]
    return ImmutableMultiDict(fields)


PostedForm = Annotated[ImmutableMultiDict[str, str], Depends(_read_form)]
"""A dependency that gives the texts of the posted form."""


def expectation_values(expected: Expected | None) -> dict[str, str]:
    if expected is None:
        return {"expected_type": ""}
    given = expected.model_dump(exclude_none=True)
    return {"expected_type": expected.type} | {
        f"{expected.type}_{name}": _WRITERS.get(name, str)(given[name])
        for name in _FIELDS[expected.type]
        if name in given
    }


def read_expectation(values: Mapping[str, str]) -> Expected | None:
    """Return the form's expectation, or None if no type is chosen. Raise FormError if it is wrong."""
    kind = values.get("expected_type", "")
    if not kind:
        return None
    if kind not in _FIELDS:
        raise FormError({"expected_type": f"Choose one of {', '.join(_FIELDS)}."})
    typed = {name: values.get(f"{kind}_{name}", "") for name in _FIELDS[kind]}
    given: dict[str, Any] = {name: _READERS.get(name, str)(text) for name, text in typed.items() if text.strip()}
    try:
        return _expected.validate_python({"type": kind} | given)
    except ValidationError as error:
        # A fault of the expectation as a whole is shown at its first field.
        names = [next((part for part in fault["loc"] if part in typed), _FIELDS[kind][0]) for fault in error.errors()]
        raise FormError(
            {f"{kind}_{name}": sentence(fault) for name, fault in zip(names, error.errors(), strict=True)}
        ) from error


def sentence(fault: Mapping[str, Any]) -> str:
    """Word one of pydantic's errors as a sentence to show beside its field."""
    text = "is needed" if fault["type"] == "missing" else fault["msg"].removeprefix("Value error, ").rstrip(".")
    return f"This {text}." if text[:1].islower() else f"{text}."
