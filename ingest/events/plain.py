"""The quickest way from JSON to a row, for an event that is written just as the schema says and has no fault.

It takes only a part of what the models take, and must give the same row for it. All else is left to them.
"""

from collections.abc import Callable
from datetime import datetime, tzinfo
from functools import reduce
from operator import attrgetter, or_
from typing import Annotated, Any, get_type_hints

from msgspec import UNSET, Meta, Struct, defstruct, json
from pydantic import StrictBool

from canaryloop import events
from canaryloop.events import LARGEST_NUMBER, MODELS, read_error, read_time, read_tools
from canaryloop.ingest.events.names import CALL_FIELDS
from canaryloop.signals import MANUAL_QUERY

# An event's type, its row without a line ending, its tool calls if it lists them, and whether its answer is empty.
CheckedRow = tuple[str, bytes, list[dict[str, Any]] | None, bool]

_PLAIN_FORMS: dict[object, Any] = {
    StrictBool: bool,
    events.Time: str | int | float,
    events.Name: Annotated[str, Meta(min_length=1)],
    events.Label | None: str | None,
    events.Text | None: str | None,
    events.Error | None: str | bool | None,
    events.Tools | None: list[Any] | None,
    events.Evidence | None: list[str] | None,
    events.Attributes | None: dict[str, str] | None,
    events.Amount | None: Annotated[float, Meta(ge=0, le=LARGEST_NUMBER)] | None,
    events.Value | None: Annotated[float, Meta(ge=-LARGEST_NUMBER, le=LARGEST_NUMBER)] | None,
    events.Tokens | None: Annotated[int, Meta(ge=0, le=2**32 - 1)] | None,
    events.Revision | None: Annotated[int, Meta(ge=0, le=2**63 - 1)] | None,
}


def _plain_form(type_name: str) -> type[Struct]:
    hints = get_type_hints(MODELS[type_name], include_extras=True)
    fields: list[Any] = []
    for name, declared in MODELS[type_name].model_fields.items():
        if name != "type":
            form = hints[name] if name == "kind" else _PLAIN_FORMS[hints[name]]
            fields.append((name, form) if declared.is_required() else (name, form, UNSET))
    labels = [name for name, hint in hints.items() if hint in (events.Name, events.Label | None)]
    return defstruct(
        type_name,
        fields,
        namespace={"type": type_name, "labels": attrgetter(*labels)},
        tag=type_name,
        kw_only=True,
        forbid_unknown_fields=True,
        gc=False,
    )


_decode: Callable[[bytes], Any] = json.Decoder(reduce(or_, map(_plain_form, MODELS))).decode
_encode = json.Encoder().encode


def plain_row(text: bytes, zone: tzinfo, latest: datetime) -> CheckedRow | None:
    """Return the event as a row, or None if it is left to the models."""
    try:
        event = _decode(text)
        event.time = read_time(event.time, zone)
        labels = [*filter(None, event.labels(event))]
        if event.time > latest or labels != [*map(str.strip, labels)]:
            return None
        if event.type != "turn":
            has_target = event.session_id or event.turn_id or (_may_name_only_a_user(event) and event.user_id)
            return (event.type, _encode(event), None, False) if has_target else None
        if (event.cached_input_tokens or 0) + (event.cache_write_tokens or 0) > (event.input_tokens or 0):
            return None
        if event.reasoning_tokens and event.reasoning_tokens > (event.output_tokens or 0):
            return None
        if event.error not in (UNSET, None):
            event.error = read_error(event.error)
        if event.tools:
            event.tools = read_tools(event.tools)
            if not all(map(CALL_FIELDS.issuperset, event.tools)):
                return None
        return "turn", _encode(event), None if event.tools is UNSET else event.tools, event.answer == ""
    except (ValueError, RecursionError):
        return None


def _may_name_only_a_user(event: Any) -> bool:
    return bool(event.type == "signal" and event.kind == MANUAL_QUERY)
