"""The limits on one request and on one event. The Python client cuts its events to below these."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

from canaryloop.errors import TooLargeError
from canaryloop.events import CUT_MARK, cut_text
from canaryloop.ingest.events.refusals import BadEvent

_Item = TypeVar("_Item")

MOST_EVENTS = 50_000
LONGEST_NAME = 1000
LONGEST_TEXT = 1_000_000
MOST_ATTRIBUTES = 4096

_LABELS = ("model", "provider", "scenario", "user_role")
_NAMES = {"agent", "version", "session_id", "turn_id", "user_id", "name", "score_id", *_LABELS}


def within_request_limit(items: Iterable[_Item], noun: str) -> list[_Item]:
    """Return the items of a request, or raise TooLargeError as soon as there are too many."""
    taken = list(islice(items, MOST_EVENTS + 1))
    if len(taken) > MOST_EVENTS:
        raise TooLargeError(f"A request holds at most {MOST_EVENTS:,} {noun}. Send them in parts.")
    return taken


def check_sizes(event: dict[str, Any], row_bytes: int) -> None:
    """Raise BadEvent if a valid event is past a limit. No text in it can be longer than its row."""
    if (count := len(event.get("attributes") or ())) > MOST_ATTRIBUTES:
        reason = f'Field "attributes" has {count:,} entries, and the limit is {MOST_ATTRIBUTES:,}.'
        raise BadEvent("too_large", reason, "attributes")
    for field, value in event.items():
        if field in _NAMES:
            noun, most, length = "an id or a name", LONGEST_NAME, len(value or "")
        elif row_bytes > LONGEST_TEXT:
            noun, most, length = "a text", LONGEST_TEXT, max(map(len, _texts(value)), default=0)
        else:
            continue
        if length > most:
            reason = f'Field "{field}" has {length:,} characters, and the limit for {noun} is {most:,}.'
            raise BadEvent("too_large", reason, field)


def cut_to_limits(turn: dict[str, Any]) -> dict[str, Any]:
    """Cut the labels and attributes of a trace's turn, since it is too late to refuse them. Ids are never cut."""
    cut: dict[str, Any] = {name: cut_text(turn[name], LONGEST_NAME) for name in _LABELS if turn.get(name)}
    if len(attributes := turn["attributes"]) > MOST_ATTRIBUTES:
        cut["attributes"] = dict(sorted(attributes.items())[: MOST_ATTRIBUTES - 1]) | {CUT_MARK: CUT_MARK}
    return turn | cut


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from _texts(item)
