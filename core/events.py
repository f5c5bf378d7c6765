"""The five events that an agent's application sends.

Each field has a reader that converts what was sent. Readers are idempotent, so a model's dump validates to the same
model. Their error messages continue a sentence that starts with the field's name.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from typing import TYPE_CHECKING, Annotated, Any, Literal, NotRequired, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    TypeAdapter,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import CoreSchema, PydanticCustomError, core_schema
from typing_extensions import TypedDict

from canaryloop.clock import EPOCH
from canaryloop.json_codec import canonical_json
from canaryloop.signals import FEEDBACK_KINDS, MANUAL_QUERY, SIGNAL_KINDS

EARLIEST = datetime(2000, 1, 1, tzinfo=UTC)
LONGEST_RESULT = 8000
CUT_MARK = "… [cut]"
DEEPEST = 100
# Far above any real value, and far below where a sum of squares would overflow.
LARGEST_NUMBER = 10**15

# As seconds this is the year 5138 and as milliseconds 1973, so no time that we take is in doubt.
_FIRST_MILLISECONDS = 1e11
# Python would take the 30 of 08.30 for a fraction of a second.
_POINT_BEFORE_SECONDS = re.compile(r"[\d-]{10}[T ]\d\d(:\d\d)?[.,]")
_NOTHING_FAILED = frozenset({"", "false", "f", "0", "0.0", "no", "n", "none", "null", "nan", "{}", "[]", "否", "无"})
_FAILED = frozenset({"true", "t", "1", "1.0", "yes", "y", "是"})
_TOKEN_PARTS = {"input_tokens": ("cached_input_tokens", "cache_write_tokens"), "output_tokens": ("reasoning_tokens",)}


class WrittenNumber(float):
    """A JSON number that remembers how it was written, so that the version 1.10 does not become 1.1."""

    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text


class TooDeepError(ValueError):
    def __init__(self) -> None:
        super().__init__(f"is nested more than the limit of {DEEPEST} levels deep")


class ToolCall(TypedDict):
    name: str
    args: NotRequired[str]
    result: NotRequired[str]
    error: NotRequired[str]
    latency_ms: NotRequired[float]


def read_time(value: object, zone: tzinfo = UTC) -> datetime:
    """Return an ISO 8601 or Unix time in UTC. A time without an offset is taken to be in `zone`."""
    try:
        if isinstance(value, str) and not value.isdigit():
            time = datetime.fromisoformat(value)
            if time.microsecond and _POINT_BEFORE_SECONDS.match(value):
                raise ValueError
        elif isinstance(value, datetime):
            time = value
        elif isinstance(value, int | float) and not isinstance(value, bool):
            time = EPOCH + (timedelta(0, value) if value < _FIRST_MILLISECONDS else timedelta(milliseconds=value))
        else:
            raise ValueError
        in_doubt = False
        if time.tzinfo is None:
            time = time.replace(tzinfo=zone)
            in_doubt = zone is not UTC and time.utcoffset() != time.replace(fold=1).utcoffset()
        time = time.astimezone(UTC)
    except (ValueError, OverflowError):
        raise ValueError("should be ISO 8601, such as 2026-09-14T08:00:00Z, or Unix seconds or milliseconds") from None
    if in_doubt:
        raise ValueError(f"needs an offset, since the clocks of {zone} change in that hour")
    if time < EARLIEST:
        raise ValueError("should be in the year 2000 or later (a bare number is Unix seconds or milliseconds)")
    return time


def as_text(value: object) -> str:
    """Return a string unchanged, and any other value as compact JSON with sorted keys."""
    return value if isinstance(value, str) else canonical_json(value)


def cut_text(text: str, longest: int) -> str:
    """Return the text if it has at most `longest` characters, and else its start and CUT_MARK."""
    return text if len(text) <= longest else text[: longest - len(CUT_MARK)] + CUT_MARK


def _kept_as_text(value: object) -> str:
    """Return `as_text(value)`, or raise TooDeepError. Only a text with many brackets needs its depth checked."""
    if isinstance(value, str):
        return value
    text = as_text(value)
    if len(text) > 2 * DEEPEST and text.count("[") + text.count("{") > DEEPEST and _is_deeper(value, DEEPEST):
        raise TooDeepError
    return text


def _is_deeper(value: object, levels: int) -> bool:
    if not isinstance(value, dict | list | tuple):
        return False
    items = value.values() if isinstance(value, dict) else value
    return not levels or any(_is_deeper(item, levels - 1) for item in items)


def _read_text(value: object, info: ValidationInfo) -> str:
    if isinstance(value, WrittenNumber):
        return value.text
    if isinstance(value, float) and info.mode == "json":
        raise ValueError("should be in quotes, since a number does not keep its trailing zeros")
    return _kept_as_text(value)


def _read_label(value: object, info: ValidationInfo) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError("should be text or a number")
    text = _read_text(value, info).strip()
    if isinstance(value, float) and not isinstance(value, WrittenNumber) and text == "null":
        raise ValueError("should be text or a finite number")
    return text


def _read_name(value: object, info: ValidationInfo) -> str:
    if not (name := _read_label(value, info)):
        raise ValueError("should not be empty")
    return name


def read_error(value: object) -> str:
    """Return "" for a value that says nothing failed, "true" for a bare yes, and else the error's text."""
    text = _kept_as_text(value)
    word = text.strip().lower()
    return "" if word in _NOTHING_FAILED else "true" if word in _FAILED else text


def read_tools(value: object) -> list[dict[str, Any]]:
    """Return the tool calls with their arguments and results as text. A bare name stands for a call."""
    if not isinstance(value, list | tuple):
        raise ValueError("should be a list of calls")
    calls: list[dict[str, Any]] = []
    for sent in value:
        call = dict(sent) if isinstance(sent, dict) else {"name": sent}
        if not isinstance(name := call.get("name"), str) or not (name := name.strip()):
            raise ValueError(f'should hold names, or objects with a "name", which call {len(calls) + 1} lacks')
        call["name"] = name
        if len(call) > 1:
            if (args := call.pop("args", None)) is not None:
                call["args"] = _kept_as_text(args)
            if (result := call.pop("result", None)) is not None:
                call["result"] = cut_text(_kept_as_text(result), LONGEST_RESULT)
            if (error := call.pop("error", None)) is not None:
                call["error"] = read_error(error)
            if (latency := call.pop("latency_ms", None)) is not None:
                call["latency_ms"] = _read_latency(latency, len(calls) + 1)
        calls.append(call)
    return calls


def _read_latency(value: object, position: int) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= LARGEST_NUMBER:
        raise ValueError(f'should give "latency_ms" as a number of milliseconds, which call {position} does not')
    return float(value)


def _read_evidence(value: object, info: ValidationInfo) -> list[str]:
    if not isinstance(value, list | tuple):
        raise ValueError("should be a list of passages")
    return [_kept_as_text(passage) for passage in value if passage is not None]


def _read_attributes(value: object, info: ValidationInfo) -> dict[str, str]:
    if not isinstance(value, Mapping):
        raise ValueError("should be an object of names and texts")
    return {str(name): _read_text(item, info) for name, item in value.items() if item is not None}


@dataclass(frozen=True, eq=False)
class _ReadBy:
    """Validates a field with `read`. A value that fits `usual` skips that slow call into Python."""

    read: Callable[..., object]
    published: dict[str, Any]
    usual: CoreSchema | None = None

    def __get_pydantic_core_schema__(self, source: object, handler: object) -> CoreSchema:
        if self.usual is None:
            return core_schema.no_info_plain_validator_function(self.read)
        choices: list[Any] = [self.usual, core_schema.with_info_plain_validator_function(self.read)]
        return core_schema.union_schema(choices, mode="left_to_right")

    def __get_pydantic_json_schema__(self, schema: object, handler: object) -> dict[str, Any]:
        return dict(self.published)


_STRING = core_schema.str_schema(strict=True)
_TRIMMED = core_schema.str_schema(strict=True, strip_whitespace=True)
_FILLED = core_schema.str_schema(strict=True, strip_whitespace=True, min_length=1)
_NAME = {"type": "string", "pattern": r"\S"}
_LATENCY = {"type": ["number", "null"], "minimum": 0, "maximum": LARGEST_NUMBER}
_CALL = {
    "type": "object",
    "required": ["name"],
    "properties": {"name": _NAME, "args": {}, "result": {}, "error": {}, "latency_ms": _LATENCY},
}

Time = Annotated[datetime, _ReadBy(lambda value: read_time(value), {"type": ["string", "number"]})]
Name = Annotated[str, _ReadBy(_read_name, {"type": ["string", "number"], "pattern": r"\S"}, _FILLED)]
Label = Annotated[str, _ReadBy(_read_label, {"type": ["string", "number"]}, _TRIMMED)]
Text = Annotated[str, _ReadBy(_read_text, {"description": "Text. Any other value is kept as JSON text."}, _STRING)]
Error = Annotated[str, _ReadBy(read_error, {"description": "What failed, or true. False or empty: nothing did."})]
Tools = Annotated[list[ToolCall], _ReadBy(read_tools, {"type": "array", "items": {"anyOf": [_NAME, _CALL]}})]
Evidence = Annotated[
    list[str], _ReadBy(_read_evidence, {"type": "array"}, core_schema.list_schema(_STRING, strict=True))
]
Attributes = Annotated[
    dict[str, str], _ReadBy(_read_attributes, {"type": "object"}, core_schema.dict_schema(_STRING, _STRING))
]
Amount = Annotated[float, Field(strict=True, ge=0, le=LARGEST_NUMBER, allow_inf_nan=False)]
Tokens = Annotated[int, Field(strict=True, ge=0, le=2**32 - 1)]
Revision = Annotated[int, Field(strict=True, ge=-(2**63), le=2**63 - 1)]
Value = Annotated[
    float,
    Field(strict=True, ge=-LARGEST_NUMBER, le=LARGEST_NUMBER, allow_inf_nan=False),
    BeforeValidator(lambda value: float(value) if isinstance(value, bool) else value),
    WithJsonSchema({"type": ["number", "boolean"], "minimum": -LARGEST_NUMBER, "maximum": LARGEST_NUMBER}),
]

# A type checker cannot read a Literal whose values are computed.
if TYPE_CHECKING:
    FeedbackKind = str
    SignalKind = str
else:
    FeedbackKind, SignalKind = Literal[FEEDBACK_KINDS], Literal[SIGNAL_KINDS]


def check_together(event: Mapping[str, Any]) -> None:
    """Check the rules that span several fields of an event whose fields are each valid."""
    if event["type"] == "turn":
        for whole, parts in _TOKEN_PARTS.items():
            if event.get(whole) is not None and sum(filter(None, map(event.get, parts))) > event[whole]:
                sent = [part for part in parts if event.get(part)]
                names = " plus ".join(f'"{part}"' for part in sent)
                message = f'Field {names} should not exceed "{whole}", which includes them'
                raise PydanticCustomError("invalid_value", message, {"field": sent[-1]})
    elif not (event.get("session_id") or event.get("turn_id")):
        if event.get("kind") != MANUAL_QUERY:
            message = 'Field "session_id" or "turn_id" is needed, to say what the event is about'
            raise PydanticCustomError("missing_field", message, {"field": "session_id"})
        if not event.get("user_id"):
            message = 'Field "user_id", "session_id" or "turn_id" is needed, to say whose query this is'
            raise PydanticCustomError("missing_field", message, {"field": "user_id"})


class _Event(BaseModel):
    # Unknown fields are kept so that ingest can name them.
    model_config = ConfigDict(extra="allow", frozen=True)

    type: str
    agent: Name
    time: Time = Field(description="ISO 8601, or Unix seconds or milliseconds. No zone means UTC.")
    revision: Revision | None = Field(None, description="Of two events with one identity, the greater revision wins.")

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        check_together(self.__dict__)
        return self


def _needs_one_of(*fields: str) -> list[Any]:
    return [{"required": [field], "properties": {field: {"not": {"enum": [None, ""]}}}} for field in fields]


class _Targeted(_Event):
    model_config = ConfigDict(json_schema_extra={"anyOf": _needs_one_of("session_id", "turn_id")})

    session_id: Label | None = None
    turn_id: Label | None = None
    text: Text | None = None


class Turn(_Event):
    """One question and the agent's answer to it."""

    type: Literal["turn"]
    version: Name
    session_id: Name
    turn_id: Name
    user_id: Label | None = None
    question: Text | None = None
    answer: Text | None = None
    latency_ms: Amount | None = None
    cost_usd: Amount | None = None
    model: Label | None = None
    provider: Label | None = Field(None, description="Who served the model, such as openai, aws.bedrock or ollama.")
    input_tokens: Tokens | None = Field(None, description="Cache reads and cache writes included.")
    cached_input_tokens: Tokens | None = Field(None, description="The part of the input that was read from a cache.")
    cache_write_tokens: Tokens | None = Field(None, description="The part of the input that was written to a cache.")
    output_tokens: Tokens | None = Field(None, description="Reasoning included.")
    reasoning_tokens: Tokens | None = Field(None, description="The part of the output that went on reasoning.")
    tools: Tools | None = Field(None, description="The calls in order. An empty list says that there were none.")
    error: Error | None = None
    sql: Text | None = None
    evidence: Evidence | None = Field(None, description="The retrieved passages.")
    trace_url: Label | None = None
    scenario: Label | None = None
    user_role: Label | None = None
    attributes: Attributes | None = None


class Feedback(_Targeted):
    """What a user said of a turn or a session."""

    type: Literal["feedback"]
    kind: FeedbackKind
    user_id: Label | None = None


class Signal(_Targeted):
    """What a user did. A manual query comes from another tool, and may name only its user."""

    model_config = ConfigDict(
        json_schema_extra={
            "anyOf": [
                *_needs_one_of("session_id", "turn_id"),
                {"allOf": [*_needs_one_of("user_id"), {"properties": {"kind": {"const": MANUAL_QUERY}}}]},
            ]
        }
    )

    type: Literal["signal"]
    kind: SignalKind
    user_id: Label | None = None


class Outcome(_Event):
    """Whether a session did what its user came for."""

    type: Literal["outcome"]
    session_id: Name
    completed: StrictBool


class Score(_Targeted):
    """A named number about a turn or a session."""

    type: Literal["score"]
    name: Name
    value: Value | None = Field(description="True and false count as 1 and 0. Null withdraws the score.")
    score_id: Label | None = None


Event = Annotated[Turn | Feedback | Signal | Outcome | Score, Field(discriminator="type")]
MODELS: dict[str, type[BaseModel]] = {
    "turn": Turn,
    "feedback": Feedback,
    "signal": Signal,
    "outcome": Outcome,
    "score": Score,
}


def event_schema() -> dict[str, Any]:
    header = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "canaryloop event"}
    return header | TypeAdapter(Event).json_schema()
