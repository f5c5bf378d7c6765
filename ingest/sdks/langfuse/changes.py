"""Decides which scores are in effect, once deletions, updates and scales are taken into account.

A deletion or an update names only a score's id, so its row is kept under CHANGE_KEY and that id, with the time of its
arrival. The result is a function of the set of rows, whatever order they were stored in.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec import structs

from canaryloop.clock import time_of
from canaryloop.ingest.traces.evaluations import fold, reaction
from canaryloop.ingest.traces.rows import Span
from canaryloop.ingest.traces.scores.meanings import Meanings
from canaryloop.ingest.traces.scores.rows import CORRECTION, IGNORED
from canaryloop.store.events import CHANGE_KEY, SCORE_KEY

# What a change does. This is the `name` of its row.
DELETE, SET_VALUE, SET_COMMENT, SET_CORRECTION = "delete", "set_value", "set_comment", "set_correction"


@dataclass(frozen=True)
class Resolution:
    standing: list[Span]
    """The evaluations that count."""
    retired: list[dict[str, Any]]
    """The events that fewer rows may have given and that must go, each with its time and without its target."""
    scales: set[str]
    """The folded names that these rows show to be scales."""
    differs: bool
    """Whether `standing` may be other than the rows that were given."""


def change_row(score_id: str, action: str, time_us: int) -> Span:
    return Span(CHANGE_KEY + score_id, SCORE_KEY + score_id, time_us, time_us, kind="evaluation", name=action)


def score_ids(rows: Iterable[Span]) -> set[str]:
    return {row.span_id.removeprefix(SCORE_KEY) for row in rows if row.span_id.startswith(SCORE_KEY)} - {""}


def resolve(rows: Sequence[Span], scales: Collection[str], meanings: Meanings) -> Resolution:
    """Resolve evaluations and their changes. `scales` are the folded names that the agent is known to rate under."""
    changes: dict[str, list[Span]] = {}
    versions: dict[str, list[Span]] = {}
    for row in sorted(rows, key=lambda row: (row.start_us, row.end_us, row.name, row.label, row.value or 0, row.text)):
        (changes if row.trace_id.startswith(CHANGE_KEY) else versions).setdefault(row.span_id, []).append(row)
    every: list[Span] = []
    current: list[Span] = []
    for span_id, sent in versions.items():
        every += sent
        current += _changed(sent, changes.get(span_id, ()), meanings, every)
    # A value that was deleted or replaced has still shown what kind of name this is.
    shown = {fold(row.name) for row in every if row.on_scale and (row.value or 0) > 1}
    on_scale = {*scales, *shown}
    every += [_as_rating(row) for row in every if _is_one_star(row, on_scale)]
    standing = _of_latest_type([_as_rating(row) if _is_one_star(row, on_scale) else row for row in current])
    kept = set(map(repr, standing))
    gone = [row for row in every if repr(row) not in kept]
    return Resolution(standing, list(_events(gone, every)), shown, differs=bool(gone or changes))


def _changed(sent: list[Span], changes: Iterable[Span], meanings: Meanings, every: list[Span]) -> list[Span]:
    """Return one score's rows after its changes, and add every version that arises on the way to `every`.

    A change applies to the rows made before it. A score that is made after a deletion is a new one, since front ends
    use one id for all votes on a turn.
    """
    rows = sent
    for change in changes:
        # A sender's clock may be ahead, but a score cannot have been made after it arrived.
        earlier = [row for row in rows if min(row.start_us, row.end_us) <= change.start_us]
        updated = [] if change.name == DELETE or not earlier else _updated(earlier, change, meanings)
        every += updated
        rows = [*updated, *(row for row in rows if min(row.start_us, row.end_us) > change.start_us)]
    return [row for row in rows if row.label != IGNORED]


def _updated(rows: list[Span], change: Span, meanings: Meanings) -> list[Span]:
    """Return a score's rows after an update, which replaces either its value or the correction beside it."""
    values = [row for row in rows if row.label != CORRECTION]
    corrections = [row for row in rows if row.label == CORRECTION]
    last = (values or corrections)[-1]
    if change.name == SET_COMMENT:
        return [structs.replace(last, text=change.text), *corrections] if values else rows
    new = structs.replace(last, start_us=change.start_us, end_us=change.end_us, expired=change.expired)
    if change.name == SET_CORRECTION:
        if change.label == IGNORED:
            return values or [structs.replace(new, label=IGNORED)]
        return [*values, structs.replace(new, label=CORRECTION, value=None, on_scale=False, text=change.text)]
    try:
        meanings.fill(new, change.label if change.value is None else change.value)
    except ValueError:
        new.label = IGNORED  # Its sender has replaced the old value, though by nothing that can be read.
    if change.label == IGNORED:
        new.label = IGNORED
    elif new.label == CORRECTION:
        new.text = change.text
    return [new, *(corrections if values else ())]


def _is_one_star(row: Span, scales: Collection[str]) -> bool:
    """Return whether a 1 was taken for a yes, though its name has turned out to be a scale."""
    if row.value != 1 or fold(row.name) not in scales:
        return False
    if row.span_id.startswith(SCORE_KEY):
        return row.label in ("thumbs_up", "completed")
    return not row.label and not row.on_scale and reaction(row).get("kind") == "thumbs_up"


def _as_rating(row: Span) -> Span:
    return structs.replace(row, label="", on_scale=True)


def _of_latest_type(rows: list[Span]) -> list[Span]:
    """Drop a score's versions of another type of event than its last. Settling compares only within a type."""
    versions = [row for row in rows if row.span_id.removeprefix(SCORE_KEY) not in ("", row.span_id)]
    latest = {row.span_id: reaction(row)["type"] for row in versions if row.label != CORRECTION}
    return [
        row
        for row in rows
        if row.label == CORRECTION or row.span_id not in latest or reaction(row)["type"] == latest[row.span_id]
    ]


def _events(retired: list[Span], every: list[Span]) -> Iterator[dict[str, Any]]:
    """Yield each retired event at every time that `with_updates_later` may have moved it to."""
    versions = Counter((row.span_id, row.start_us) for row in every if row.span_id.startswith(SCORE_KEY))
    distinct = {
        (row.span_id, row.start_us, row.name, row.label, row.on_scale, row.user_id): row
        for row in retired
        if row.label != IGNORED
    }
    for row in distinct.values():
        for later in range(versions[row.span_id, row.start_us] or 1):
            yield reaction(row) | {"time": time_of(row.start_us + later)}
