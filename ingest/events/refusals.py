"""The reasons for which an event is refused, each with a code and a sentence."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

from pydantic import ValidationError

from canaryloop.events import TooDeepError
from canaryloop.formats.names import quote
from canaryloop.ingest.events.names import FIELDS_BY_TYPE, KINDS_BY_TYPE, field_named, nearest
from canaryloop.json_codec import decode_json

Code = Literal[
    "unreadable",
    "unknown_type",
    "unknown_kind",
    "missing_field",
    "invalid_value",
    "future_time",
    "too_large",
    "too_many",
    "wrong_agent",
]
CODES: tuple[str, ...] = get_args(Code)
LIMIT_CODES = frozenset({"too_large", "too_many"})


@dataclass(frozen=True)
class Refusal:
    """A refused record. `position` is an index in a body or a line in a file, and `code` is one of CODES."""

    position: int
    field: str | None
    code: str
    reason: str
    agent: str = ""


class BadEvent(Exception):
    """One record is refused. The records around it are not affected."""

    def __init__(self, code: Code, reason: str, field: str | None = None) -> None:
        super().__init__(reason)
        self.code, self.reason, self.field = code, reason, field

    def __reduce__(self) -> tuple[Any, ...]:
        return BadEvent, (self.code, self.reason, self.field)

    def at(self, position: int, agent: str = "") -> Refusal:
        return Refusal(position, self.field, self.code, self.reason, agent)


def agent_of(record: object) -> str:
    """Return the agent that a record names, even an invalid record, or "" if it names none."""
    try:
        parsed = decode_json(record) if isinstance(record, bytes) else record
    except ValueError:
        return ""
    for key, value in parsed.items() if isinstance(parsed, Mapping) else ():
        if isinstance(value, str | int) and field_named(str(key)[:100]) == "agent":
            return str(value).strip()
    return ""


def too_large(size: int, largest: int) -> BadEvent:
    return BadEvent("too_large", f"The event has {size:,} bytes, and the setting kafka_event_bytes allows {largest:,}.")


def too_deep(field: str | None = None) -> BadEvent:
    subject = f'Field "{field}"' if field else "The event"
    return BadEvent("too_large", f"{subject} {TooDeepError()}.", field)


def wrong_value(field: str, value: object, fault: object, code: Code = "invalid_value") -> BadEvent:
    return BadEvent(code, f'Field "{field}" is {quote(value)}, but {fault}.', field)


def wrong_type(record: Mapping[str, Any]) -> BadEvent:
    types = ", ".join(FIELDS_BY_TYPE)
    if (value := record.get("type")) not in (None, ""):
        fault = f'should be one of {types}. The nearest is "{nearest(quote(value), FIELDS_BY_TYPE)}"'
        return wrong_value("type", value, fault, "unknown_type")
    reason = f'Field "type" is missing. It should be one of {types}.'
    for name, inner in record.items():
        if name not in ("tools", "evidence") and isinstance(inner, list) and inner and isinstance(inner[0], dict):
            reason += f" If {quote(name)} holds the events, give that array alone."
            break
    return BadEvent("missing_field", reason, "type")


def from_validation(record: Mapping[str, Any], error: ValidationError) -> BadEvent:
    """Explain the first wrong field of a record whose type is known."""
    faults = error.errors(include_url=False)
    field = str(faults[0]["loc"][1])
    # Where a field has two readers, the last one has the better message.
    fault = [fault for fault in faults if fault["loc"][1] == field][-1]
    value = record.get(field)
    if value is None:
        return BadEvent("missing_field", f'Field "{field}" is missing, and every {record["type"]} needs it.', field)
    if isinstance(fault.get("ctx", {}).get("error"), TooDeepError):
        return too_deep(field)
    if field == "kind":
        kinds = KINDS_BY_TYPE[record["type"]]
        owners = [name for name, others in KINDS_BY_TYPE.items() if value in others]
        hint = (
            f'That kind needs the type "{owners[0]}"' if owners else f'The nearest is "{nearest(quote(value), kinds)}"'
        )
        return wrong_value(field, value, f"should be one of {', '.join(kinds)}. {hint}", "unknown_kind")
    return wrong_value(field, value, fault["msg"].removeprefix("Value error, ").removeprefix("Input "))
