"""`--map`, `--set` and `--time-zone`: how a team's own export is read as events."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from typing import Any, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from canaryloop.errors import InputError
from canaryloop.ingest.names import ATTRIBUTE, FIELDS, FIELDS_BY_TYPE, field_named, fold, nearest, quote, word_named

ABSENT: Any = object()


@dataclass(frozen=True)
class FieldMap:
    """A column or a constant for some fields.

    A record that has an event type of its own is an event already. Where the options give a type, they are meant for
    other records, and it is left alone. Otherwise its fields are mapped, and constants fill only what it lacks.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    constants: Mapping[str, str] = field(default_factory=dict)
    time_zone: tzinfo = UTC

    @classmethod
    def parse(cls, maps: list[str], sets: list[str], time_zone: str | None = "UTC") -> Self:
        """`time_zone`, a name or an offset, is that of the times that name none."""
        columns, constants = _pairs("--map", "column", maps), _pairs("--set", "value", sets)
        if both := sorted(columns.keys() & constants.keys()):
            raise InputError(f"The field {quote(both[0])} is in both --map and --set. Give it one source.")
        if "type" in constants and word_named(constants["type"]) not in FIELDS_BY_TYPE:
            near = nearest(constants["type"], FIELDS_BY_TYPE)
            raise InputError(
                f'--set names the type {quote(constants["type"])}, which is none. The nearest is "{near}".'
            )
        return cls(columns, constants, _zone(time_zone or "UTC"))

    @property
    def spares_events(self) -> bool:
        """Whether a record that has its own event type is left alone."""
        return "type" in self.columns or "type" in self.constants or not (self.columns or self.constants)

    def apply(self, record: dict[str, Any], notes: dict[str, None]) -> dict[str, Any]:
        if not (self.columns or self.constants):
            return record
        keys = {field_named(key): key for key in record}
        own_type = word_named(record.get(keys.get("type", "type")))
        is_event = own_type in FIELDS_BY_TYPE
        if is_event and self.spares_events:
            return record

        given = {name: value for name, column in self.columns.items() if (value := find(record, column)) is not ABSENT}
        for name, constant in self.constants.items():
            own = find(record, name) if is_event else None
            if own is None or own is ABSENT or own == "":
                given[name] = constant or None
            elif own != constant:
                notes[f"--set left {quote(name)} as it was in the events that have their own."] = None

        fields = FIELDS_BY_TYPE.get(word_named(given.get("type")) or own_type or "", FIELDS)
        used = {fold(name) for column in self.columns.values() for name in (column, column.partition(".")[0])}
        kept = {
            key: value
            for key, value in record.items()
            if field_named(key) not in given and (field_named(key) in fields or fold(key) not in used)
        }
        return kept | {name: value for name, value in given.items() if name.partition(".")[0] in fields or not is_event}


def find(record: Mapping[str, Any], column: str) -> Any:
    """The value of a column, or of a dotted path into nested objects. ABSENT if there is no such column."""
    if column in record:
        return record[column]
    wanted = fold(column)
    for key, value in record.items():
        if fold(key) == wanted:
            return value
    head, dot, rest = column.partition(".")
    inner = find(record, head) if dot else None
    return find(inner, rest) if isinstance(inner, Mapping) else ABSENT


def _pairs(flag: str, noun: str, options: list[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for option in options:
        written, equals, source = (part.strip() for part in option.partition("="))
        if not equals or (flag == "--map" and not source):
            raise InputError(f"{flag} takes field={noun}, not {quote(option)}.")
        if (name := field_named(written)) is None:
            raise InputError(
                f"{flag} takes field={noun}, and no event has the field {quote(written)}. "
                f'The nearest is "{nearest(written, FIELDS)}"; for a field of your own, write {ATTRIBUTE}NAME.'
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
