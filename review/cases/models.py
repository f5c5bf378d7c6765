"""A case and what it expects. These models alone validate every way in: a review, a form, a route or a file."""

import json
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator
from pydantic_core import from_json

from canaryloop.errors import validating
from canaryloop.events import Time, WrittenNumber
from canaryloop.formats.lists import read_words
from canaryloop.language.keywords import has_keyword
from canaryloop.review.cases.patterns import usable_pattern
from canaryloop.strict_model import StrictModel, blank_as_none

Cause = Literal["data", "retrieval", "tool", "model", "prompt", "other"]

_MAX_KEYWORDS = 1000


def _number_as_text(value: object) -> object:
    if isinstance(value, WrittenNumber):
        return value.text
    return str(value) if type(value) is int else value


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("should not be blank")
    return text


def _none_as(empty: Callable[[], object]) -> BeforeValidator:
    return BeforeValidator(lambda value: empty() if value is None else value)


def _as_list(value: object) -> object:
    if blank_as_none(value) is None:
        return []
    return [value] if isinstance(value, str) else value


def _usable_id(text: str) -> str:
    if len(text) > 200 or not text.isprintable() or text in (".", ".."):
        raise ValueError("should be at most 200 printable characters, and not just dots")
    return text


def _plain_json(value: object) -> Any:
    """Return a value with sorted keys and nothing that UTF-8 JSON cannot hold, so that equal values serialize alike."""
    text = json.dumps(value, ensure_ascii=False, sort_keys=True, default=str).encode(errors="replace")
    return from_json(json.dumps(json.loads(text, parse_constant=lambda _: None)))


Text = Annotated[str, Field(min_length=0), BeforeValidator(_number_as_text)]
Filled = Annotated[Text, AfterValidator(_not_blank)]
Name = Annotated[Filled, AfterValidator(str.strip)]
CaseId = Annotated[Name, AfterValidator(_usable_id)]
Label = Annotated[Name | None, BeforeValidator(blank_as_none)]
Texts = Annotated[list[Filled], BeforeValidator(_as_list), AfterValidator(lambda texts: list(dict.fromkeys(texts)))]
Names = Annotated[list[Name], BeforeValidator(_as_list), AfterValidator(lambda names: list(dict.fromkeys(names)))]
# Reads one text, such as "a, b", as a list. The items of a JSON list stay whole.
_WORDS = BeforeValidator(lambda value: read_words(value) if isinstance(value, str) else value)
Json = Annotated[Any, AfterValidator(_plain_json)]


class Exact(StrictModel):
    """Expects this answer, ignoring outer spaces."""

    type: Literal["exact"]
    answer: Filled


class Keywords(StrictModel):
    """Expects an answer with all of `include` and none of `exclude`."""

    type: Literal["keywords"]
    include: Annotated[Texts, _WORDS] = Field([])
    exclude: Annotated[Texts, _WORDS] = Field([])

    @model_validator(mode="after")
    def _can_pass_and_fail(self) -> Self:
        if not self.include and not self.exclude:
            raise ValueError("needs at least one keyword to include or to exclude")
        if len(self.include) + len(self.exclude) > _MAX_KEYWORDS:
            raise ValueError(f"is over the limit of {_MAX_KEYWORDS:,} keywords")
        for unwanted in self.exclude:
            holders = (word for word in self.include if unwanted in word and has_keyword(word, unwanted))
            if wanted := next(holders, None):
                raise ValueError(f"can never pass, since it includes {wanted!r} and excludes {unwanted!r}")
        return self


class Regex(StrictModel):
    """Expects the pattern, in Python's syntax, to match anywhere in the answer."""

    type: Literal["regex"]
    pattern: Annotated[Filled, AfterValidator(usable_pattern)]


class ResultMatch(StrictModel):
    """Expects the agent's rows to equal the reference query's."""

    type: Literal["result_match"]
    reference_sql: Filled
    tolerance: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    database: Label = None


class Rubric(StrictModel):
    """Expects the judge to pass the answer."""

    type: Literal["rubric"]
    answer: Annotated[Filled | None, BeforeValidator(blank_as_none)] = None
    criteria: Texts = Field([])
    evidence: Texts = Field([])

    @model_validator(mode="after")
    def _check_not_empty(self) -> Self:
        if not (self.answer or self.criteria or self.evidence):
            raise ValueError("needs an answer, criteria or evidence to judge by")
        return self


class Refusal(StrictModel):
    """Expects the agent to decline."""

    type: Literal["refusal"]


class Clarification(StrictModel):
    """Expects the agent to ask what the user means."""

    type: Literal["clarification"]


Expected = Annotated[
    Exact | Keywords | Regex | ResultMatch | Rubric | Refusal | Clarification, Field(discriminator="type")
]


class Message(StrictModel):
    role: Literal["user", "assistant"]
    content: Text


class RecordedCall(StrictModel):
    name: Name
    args: Json = None
    result: Json = None
    error: Json = None


class Provenance(StrictModel):
    """Where in the online traffic a case came from."""

    item: Text | None = None
    session_id: Text | None = None
    turn_id: Text | None = None
    version: Text | None = None
    reasons: Names = Field([])
    review: Text | None = None
    reviewer: Text | None = None
    prefilled_tools: bool | None = Field(None, description="False if only people have chosen the expected tools.")


class _Settable(StrictModel):
    scenario: Label = None
    difficulty: Label = None
    history: Annotated[list[Message], _none_as(list)] = Field([], description="What was said before the question.")
    variations: Texts = Field([], description="Other wordings of the question, with the same expectation.")
    user_role: Label = None
    asked_at: Time | None = Field(None, description='Pins what "last month" meant.')
    expected: Expected | None = Field(None, description="A case with none is a draft.")
    expected_intent: Label = None
    expected_tools: Annotated[Names, _WORDS] = Field([], description="Tools that the agent must call.")
    forbidden_tools: Annotated[Names, _WORDS] = Field([], description="Tools that the agent must not call.")
    expected_tool_args: Annotated[dict[Name, dict[str, Json]], _none_as(dict)] = Field({}, description="By tool.")
    expected_evidence: Texts = Field([])
    max_steps: Annotated[int, Field(ge=0, le=10**9)] | None = None
    must_pass: Annotated[bool, _none_as(bool)] = False
    recorded_tools: Annotated[list[RecordedCall], _none_as(list)] = Field([])
    tags: Annotated[Names, _WORDS] = Field([])
    cause: Cause | None = None
    source: Label = None


class CaseEdit(_Settable):
    """A change to a case. Only the fields that are given change, and a null clears one."""

    question: Filled | None = None

    def changes(self) -> dict[str, Any]:
        """Return the fields that were given. Those that a subclass adds are left out."""
        return {name: getattr(self, name) for name in CaseEdit.model_fields if name in self.model_fields_set}


class Case(_Settable):
    case_id: CaseId
    agent: Label = None
    question: Filled
    provenance: Provenance | None = None

    @model_validator(mode="after")
    def _can_pass(self) -> Self:
        for name in self.forbidden_tools:
            if name in self.expected_tools or name in self.expected_tool_args:
                raise ValueError(f"The case can never pass, since it both expects and forbids the tool {name!r}")
        return self

    def record(self) -> dict[str, Any]:
        """Return the fields as a file holds them: in a fixed order, and without the rarer ones that are unset."""
        fields = self.model_dump(mode="json", exclude_none=True)
        fields["expected_tool_args"] = _plain_json(self.expected_tool_args)
        return {
            name: fields[name]
            for name in FIELDS
            if name in fields and (name in _ALWAYS_WRITTEN or getattr(self, name) != Case.model_fields[name].default)
        }

    def line(self) -> str:
        """Return the case as one line of JSON, with no line ending. Two cases are the same when their lines are."""
        return json.dumps(self.record(), ensure_ascii=False).translate(_ESCAPES)


FIELDS = tuple(dict.fromkeys(["case_id", "agent", "scenario", "difficulty", "question", *Case.model_fields]))
_ALWAYS_WRITTEN = ("history", "variations", "expected_tools", "tags")
# JSON allows these as they are, but some readers end a line at them, and a terminal obeys them.
_ESCAPES = {code: f"\\u{code:04x}" for code in (*range(0x7F, 0xA0), 0x2028, 0x2029)}


def make_case(fields: dict[str, Any]) -> Case:
    """Validate a case, or raise an InputError that names each wrong field."""
    with validating("field"):
        return Case.model_validate(fields)


def apply_edit(case: Case, edit: CaseEdit) -> Case:
    """Return the edited case, or raise InputError if it is invalid."""
    return make_case(dict(case) | edit.changes())
