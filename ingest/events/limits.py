"""How much one request and one event may hold. The limits of an event are above those to which the client cuts."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Annotated, Any, TypeVar

from msgspec import Meta, ValidationError, defstruct, json

from canaryloop.errors import TooLargeError
from canaryloop.events import CUT_MARK
from canaryloop.ingest.events.refusals import BadEvent

_Item = TypeVar("_Item")

MOST_EVENTS = 50_000
LONGEST_NAME = 1000
LONGEST_TEXT = 1_000_000
MOST_ATTRIBUTES = 4096

_LABELS = ("model", "provider", "scenario", "user_role")
_NAMES = ("agent", "version", "session_id", "turn_id", "user_id", "name", "score_id", *_LABELS)
# `"":"",` is the least that an attribute takes, so a shorter row can be past no limit but that of a name.
_ROOMY_ROW_BYTES = 6 * MOST_ATTRIBUTES
_Name = Annotated[str, Meta(max_length=LONGEST_NAME)] | None
_check_names = json.Decoder(defstruct("Names", [(name, _Name, None) for name in _NAMES], gc=False)).decode


def at_most_a_request(items: Iterable[_Item], noun: str) -> list[_Item]:
    """The items of one request. TooLargeError, as soon as that is plain, if they are too many."""
    taken = list(islice(items, MOST_EVENTS + 1))
    if len(taken) > MOST_EVENTS:
        raise TooLargeError(f"A request holds at most {MOST_EVENTS:,} {noun}. Send them in parts.")
    return taken


def check_sizes(row: bytes) -> None:
    """Raise BadEvent if the event is past a limit. A row of up to LONGEST_NAME bytes cannot be, and needs no call."""
    if len(row) < _ROOMY_ROW_BYTES:
        with suppress(ValidationError):
            _check_names(row)
            return
    event = json.decode(row)
    if (count := len(event.get("attributes") or ())) > MOST_ATTRIBUTES:
        reason = f'Field "attributes" has {count:,} entries, and the limit is {MOST_ATTRIBUTES:,}.'
        raise BadEvent("too_large", reason, "attributes")
    for field, value in event.items():
        noun, most = ("an id or a name", LONGEST_NAME) if field in _NAMES else ("a text", LONGEST_TEXT)
        if len(row) > most and (length := max(map(len, _texts(value)), default=0)) > most:
            reason = f'Field "{field}" has {length:,} characters, and the limit for {noun} is {most:,}.'
            raise BadEvent("too_large", reason, field)


def cut_to_limits(turn: dict[str, Any]) -> dict[str, Any]:
    """For the turn of a trace, whose sender can no longer be told. Its texts are cut already, and no id ever is."""
    cut: dict[str, Any] = {
        name: turn[name][: LONGEST_NAME - len(CUT_MARK)] + CUT_MARK
        for name in _LABELS
        if len(turn.get(name) or "") > LONGEST_NAME
    }
    if len(attributes := turn["attributes"]) > MOST_ATTRIBUTES:
        cut["attributes"] = dict(sorted(attributes.items())[: MOST_ATTRIBUTES - 1]) | {CUT_MARK: CUT_MARK}
    return turn | cut


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from _texts(item)
