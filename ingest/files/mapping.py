"""`--map`, `--set`, `--time-zone` and `--date-order`: how a team's own export is read as events."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from typing import Any, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from canaryloop.errors import InputError
from canaryloop.formats.names import fold, quote, without_case_or_width
from canaryloop.formats.values import DateOrder, with_year_first
from canaryloop.ingest.events.names import ATTRIBUTE, FIELDS, FIELDS_BY_TYPE, field_named, nearest, word_named
from canaryloop.ingest.events.units import UNITS, in_unit, is_in_other_currency, nearest_field, other_unit_in
from canaryloop.ingest.files import trace_exports
from canaryloop.ingest.files.chats import chat_in, text_of
from canaryloop.ingest.files.paths import ABSENT, find, first_step

MESSAGES = "messages"
# What stands for no text in JSON or in a table.
BLANKS = (None, "", "NULL", "\\N")
_TEXTS = {"question": "input", "answer": "output"}
_UNIT = re.compile(r"(.+?)\s*:\s*(\w+)", re.DOTALL)


@dataclass(frozen=True)
class FieldMap:
    """The column or the constant from which each of some fields is taken.

    A record that has an event type of its own is an event already. If the options give a type, they are meant for other
    records, and it is left alone. Otherwise its fields are mapped, and constants fill only what it lacks.

    `units` are those of the mapped columns. `layout`, and `date_order` unless it is given, are found for each file.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    constants: Mapping[str, str] = field(default_factory=dict)
    time_zone: tzinfo = UTC
    units: Mapping[str, str] = field(default_factory=dict)
    date_order: DateOrder | None = None
    layout: Literal["chat", "langfuse"] | None = None

    @classmethod
    def parse(
        cls, maps: list[str], sets: list[str], time_zone: str | None = "UTC", date_order: DateOrder | None = None
    ) -> Self:
        """Read the command's options. `time_zone` is a name or an offset, for the times that have none."""
        sources, constants = _pairs("--map", "column", maps), _pairs("--set", "value", sets)
        if both := sorted(sources.keys() & constants.keys()):
            raise InputError(f"The field {quote(both[0])} is in both --map and --set. Give it one source.")
        if "type" in constants and word_named(constants["type"]) not in FIELDS_BY_TYPE:
            near = nearest(constants["type"], FIELDS_BY_TYPE)
            raise InputError(
                f'--set names the type {quote(constants["type"])}, which is none. The nearest is "{near}".'
            )
        split = {name: _column_and_unit(name, source) for name, source in sources.items()}
        columns = {name: column for name, (column, _) in split.items()}
        units = {name: unit for name, (_, unit) in split.items() if unit}
        return cls(columns, constants, _zone(time_zone or "UTC"), units, date_order)

    @property
    def gives_type(self) -> bool:
        return "type" in self.columns or "type" in self.constants

    @property
    def leaves_events_alone(self) -> bool:
        """Whether a record that has its own event type, and is valid as it is, is left alone."""
        return self.gives_type or not (self.columns or self.constants or self.layout)

    @property
    def changes_nothing(self) -> bool:
        """Whether every record is left alone."""
        return not (self.columns or self.constants or self.layout or self.date_order)

    def apply(self, record: dict[str, Any], notes: dict[str, None]) -> dict[str, Any]:
        """Return the record with the fields that the options and the file's layout give it."""
        if self.layout == "langfuse":
            event = self._of_trace(trace_exports.unquoted(record), notes)
        elif not (self.columns or self.constants or self.layout) or (self.gives_type and has_event_type(record)):
            event = record
        else:
            event = self._mapped(record, notes)
            if self.layout == "chat":
                event = self._with_messages(event, find(record, MESSAGES), notes)
        if self.date_order is None:
            return event
        return event | {
            key: with_year_first(event[key], self.date_order) for key in event if field_named(key) == "time"
        }

    def _given(self, record: dict[str, Any], units: Mapping[str, str], notes: dict[str, None]) -> dict[str, Any]:
        given = {name: value for name, column in self.columns.items() if (value := find(record, column)) is not ABSENT}
        given |= {name: text_of(name, given[name], notes) for name in given.keys() & _TEXTS}
        return given | {name: in_unit(name, given[name], unit) for name, unit in units.items() if name in given}

    def _mapped(self, record: dict[str, Any], notes: dict[str, None]) -> dict[str, Any]:
        own_type = _own_type(record)
        is_event = own_type in FIELDS_BY_TYPE
        given = self._given(record, self.units, notes)
        for name, constant in self.constants.items():
            own = find(record, name) if is_event else None
            if own is None or own is ABSENT or own == "":
                given[name] = constant or None
            elif own != constant:
                notes[f"--set left {quote(name)} as it was in the events that have their own."] = None

        fields = FIELDS_BY_TYPE.get(word_named(given.get("type")) or own_type or "", FIELDS)
        used = {fold(name) for column in self.columns.values() for name in (column, first_step(column))}
        kept = {
            key: value
            for key, value in record.items()
            if field_named(key) not in given and (field_named(key) in fields or fold(key) not in used)
        }
        return kept | {name: value for name, value in given.items() if name.partition(".")[0] in fields or not is_event}

    def _with_messages(self, event: dict[str, Any], messages: Any, notes: dict[str, None]) -> dict[str, Any]:
        """Fill a turn's texts from its messages. Beside a question from elsewhere, they may be only its history."""
        filled = {field_named(key) for key, value in event.items() if value not in BLANKS} | {*self.constants}
        asks_elsewhere = "question" in filled and fold(self.columns.get("question", "")) != MESSAGES
        if asks_elsewhere or _own_type(event) != "turn" or (chat := chat_in(messages)) is None:
            return event
        texts = {name: text for name in _TEXTS.keys() - filled if (text := text_of(name, chat, notes))}
        kept = {key: value for key, value in event.items() if fold(key) != MESSAGES and field_named(key) not in texts}
        return kept | texts

    def _of_trace(self, trace: dict[str, Any], notes: dict[str, None]) -> dict[str, Any]:
        """Return the turn of a trace in Langfuse's export. The options come before what the export says."""
        seconds = {"latency_ms": "s"} if fold(self.columns.get("latency_ms", "")) == "latency" else {}
        given = self._given(trace, seconds | dict(self.units), notes)
        for name, column in _TEXTS.items():
            if fold(self.columns.get(name, "")) == column:
                given.pop(name, None)
        turn = trace_exports.turn_of(trace) | given | {name: value or None for name, value in self.constants.items()}
        if not turn.get("agent"):
            turn["agent"] = trace_exports.NAMELESS_AGENT
            note = f'Traces with no name are taken as the agent "{turn["agent"]}". Name it with --set agent=NAME.'
            notes[note] = None
        notes.update(dict.fromkeys(trace_exports.score_notes(trace)))
        return turn


def has_event_type(record: Mapping[str, Any]) -> bool:
    return _own_type(record) in FIELDS_BY_TYPE


def _own_type(record: Mapping[str, Any]) -> str | None:
    return word_named(next((value for key, value in record.items() if field_named(key) == "type"), None))


def _column_and_unit(name: str, source: str) -> tuple[str, str | None]:
    """Split a source such as `latency:s`. A column whose name suggests another unit must be given one."""
    if (split := _UNIT.fullmatch(source)) and (unit := without_case_or_width(split[2])) in UNITS.get(name, ()):
        return split[1], unit
    if name == "cost_usd" and is_in_other_currency(source):
        raise InputError(
            f"The column {quote(source)} seems to be in another currency than US dollars. Convert it first, or if it "
            "does hold dollars, add :usd to its name in --map."
        )
    if other := other_unit_in(source, name):
        own = next(iter(UNITS[name]))
        raise InputError(
            f"The column {quote(source)} seems to have another unit than {name}. Give its unit, as in "
            f"--map {shlex.quote(f'{name}={source}:{other}')}, or end with :{own} to take its numbers as they are."
        )
    return source, None


def _pairs(flag: str, noun: str, options: list[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for option in options:
        written, equals, source = (part.strip() for part in option.partition("="))
        if not equals or (flag == "--map" and not source):
            raise InputError(f"{flag} takes field={noun}, not {quote(option)}.")
        if (name := field_named(written)) is None:
            hint = nearest_field(written, FIELDS, column=source if flag == "--map" else None)
            raise InputError(
                f"{flag} takes field={noun}, and no event has the field {quote(written)}.{hint} "
                f"For a field of your own, write {ATTRIBUTE}NAME."
            )
        if pairs.setdefault(name, source) != source:
            raise InputError(f"{flag} gives the field {quote(name)} twice.")
    return pairs


def _zone(name: str) -> tzinfo:
    try:
        if name.upper() == "UTC":
            return UTC
        return datetime.strptime(name, "%z").tzinfo or UTC if name[0] in "+-" else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(
            f"There is no time zone {quote(name)}. Give a name such as Asia/Shanghai, or an offset such as +08:00."
        ) from None
