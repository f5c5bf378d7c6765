"""Checks records and turns them into rows. Every event passes through here, whatever its source."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from itertools import count
from typing import Any, Protocol

from msgspec import Struct, json
from pydantic import TypeAdapter, ValidationError
from pydantic_core import CoreSchema, PydanticCustomError, SchemaValidator, core_schema

from canaryloop.events import MODELS, check_together, read_time
from canaryloop.formats.json_text import mend_text
from canaryloop.formats.names import quote
from canaryloop.ingest.events import refusals
from canaryloop.ingest.events.limits import LONGEST_NAME, check_sizes
from canaryloop.ingest.events.names import ATTRIBUTE, CALL_FIELDS, FIELDS, FIELDS_BY_TYPE, field_named, word_named
from canaryloop.ingest.events.refusals import BadEvent, Refusal
from canaryloop.ingest.events.spelling import parse_record, respell
from canaryloop.ingest.events.table_rows import TableRow, drop_blanks
from canaryloop.ingest.events.units import nearest_field
from canaryloop.ingest.redaction import MOST_GROWTH, VERBATIM, Redactor

# One JSON text, one object, one row of a table, or what a reader found in the place of one.
Record = bytes | Mapping[str, Any] | TableRow | BadEvent

FURTHEST_AHEAD = timedelta(days=1)
MOST_NOTES = 50
# The table cannot tell an empty list or text from one that was not sent, so the end of the row says which it was.
_TOOLS_SENT = b',"tools_sent":true}\n'
_ANSWERED = b',"answered":true}'


class RecordMapping(Protocol):
    """How the records of a file become events: the options and the layout that it is read with."""

    @property
    def time_zone(self) -> tzinfo: ...

    @property
    def leaves_events_alone(self) -> bool: ...

    @property
    def changes_nothing(self) -> bool: ...

    def apply(self, record: dict[str, Any], notes: dict[str, None]) -> dict[str, Any]: ...


class Sender(Struct, frozen=True, gc=False):
    """The agent that a row names, and its version if the row is a turn's."""

    agent: str
    version: str = ""


_decode_senders = json.Decoder(Sender).decode_lines


@dataclass
class Batch:
    """The result of checking records. `rows` is JSON Lines for `insert_events`, and may be joined to others."""

    rows: bytes = b""
    accepted: Counter[str] = field(default_factory=Counter)
    rejected: list[Refusal] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def senders(self) -> list[Sender]:
        return _decode_senders(self.rows)

    def refusing(
        self, faults: Iterable[tuple[BadEvent, str] | None], positions: Iterable[int] | None = None
    ) -> "Batch":
        """Return the batch with further rows refused.

        `faults` has for each row either None, or why it is refused and the agent that the refusal counts for.
        `positions` are those of the batch's records, if they do not simply run from 0.
        """
        refused = {refusal.position for refusal in self.rejected}
        taken = (position for position in positions or count() if position not in refused)
        rows, accepted, rejected = [], self.accepted.copy(), list(self.rejected)
        for row, fault, position in zip(self.rows.splitlines(keepends=True), faults, taken, strict=False):
            if fault is None:
                rows.append(row)
            else:
                why, agent = fault
                accepted[json.decode(row)["type"]] -= 1
                rejected.append(why.at(position, agent))
        rejected.sort(key=lambda refusal: refusal.position)
        return Batch(b"".join(rows), +accepted, rejected, self.notes)


def check_events(records: Iterable[Record], now: datetime) -> Batch:
    """Check records, each a JSON text or a dict. A refusal's position is its record's index."""
    return Checker(now).check(enumerate(records))


def opened(record: Record) -> Any:
    """Return a JSON text parsed, a table's row as its cells by column, and any other record unchanged."""
    if isinstance(record, TableRow):
        return record.by_column()
    return parse_record(record) if isinstance(record, bytes) else record


def _as_dict(type_name: str) -> CoreSchema:
    """Return a schema with a model's field rules that yields a plain dict, which is far cheaper than a model."""
    fields = {
        name: core_schema.typed_dict_field(
            # The time is read afterwards, when its zone is known.
            core_schema.any_schema() if name == "time" else TypeAdapter(declared.rebuild_annotation()).core_schema,
            required=declared.is_required(),
        )
        for name, declared in MODELS[type_name].model_fields.items()
    }
    return core_schema.typed_dict_schema(fields, extra_behavior="allow")


_VALIDATOR = SchemaValidator(
    core_schema.tagged_union_schema({name: _as_dict(name) for name in MODELS}, "type"), {"cache_strings": "keys"}
)


class Checker:
    """Checks the records of one request body, or of one run of files.

    With `for_store` off, the rows are plain events that can be sent to a service. An event whose row is over
    `largest_bytes` is refused. Rows that will be written anywhere need a `redactor`.
    """

    def __init__(
        self,
        now: datetime,
        mapping: RecordMapping | None = None,
        *,
        for_store: bool = True,
        largest_bytes: int | None = None,
        redactor: Redactor = VERBATIM,
    ) -> None:
        self._redactor = redactor
        self._largest_bytes = largest_bytes
        self._latest = now + FURTHEST_AHEAD
        self._mapping = None if mapping and mapping.changes_nothing else mapping
        self._zone = mapping.time_zone if mapping else UTC
        self._for_store = for_store
        self._marks_answers = for_store and redactor.mode != "none"
        self._notes: dict[str, None] = {}

    def check(self, records: Iterable[tuple[int, Record]]) -> Batch:
        """Check records, each given with the position that its refusal should name."""
        self._notes = {}
        rows, types, rejected = bytearray(), [], []
        try_strictly = self._mapping is None or self._mapping.leaves_events_alone
        for position, record in records:
            try:
                event = (try_strictly and isinstance(record, bytes) and self._strictly(record)) or self._leniently(
                    record
                )
                if len(row := json.encode(event)) > LONGEST_NAME:
                    check_sizes(event, len(row))
            except BadEvent as fault:
                sent = record.by_column() if isinstance(record, TableRow) else record
                rejected.append(fault.at(position, refusals.agent_of(sent)))
                continue
            # Redaction can lengthen a row, since a placeholder may be longer than its value.
            largest = self._largest_bytes
            if largest and len(row) * MOST_GROWTH >= largest and (size := len(self._redactor.rows(row))) >= largest:
                rejected.append(refusals.too_large(size + 1, largest).at(position, refusals.agent_of(row)))
                continue
            rows += row
            if self._marks_answers and event.get("answer") == "":
                rows[-1:] = _ANSWERED
            calls = event.get("tools") if self._for_store else None
            rows[-1:] = b"}\n" if calls is None else _end_with_tools(calls)
            types.append(event["type"])
        return Batch(self._redactor.rows(bytes(rows)), Counter(types), rejected, list(self._notes))

    def _strictly(self, text: bytes) -> dict[str, Any] | None:
        """Return the event if its JSON is valid as written, which is quick, and else None."""
        try:
            event: dict[str, Any] = _VALIDATOR.validate_json(text)
            if not FIELDS_BY_TYPE[event["type"]].issuperset(event):
                if any(len(key) > LONGEST_NAME or (key not in FIELDS and field_named(key)) for key in event):
                    return None
                self._drop_unknown(event)
            return self._finish(event)
        except (ValueError, BadEvent):
            return None

    def _leniently(self, record: Record) -> dict[str, Any]:
        """Return the event after correcting how it is spelled, or raise BadEvent with the reason."""
        if isinstance(record, BadEvent):
            raise record
        try:
            event = self._normalise(record)
            try:
                return self._finish(_VALIDATOR.validate_python(event))
            except ValidationError as error:
                raise refusals.from_validation(event, error) from None
        except RecursionError:
            raise refusals.too_deep() from None

    def _normalise(self, record: bytes | Mapping[str, Any] | TableRow) -> dict[str, Any]:
        """Return the record with our names for its fields, and its values in the forms that the models take."""
        table = record.table if isinstance(record, TableRow) else None
        event = self._by_field(record)
        if (type_name := word_named(event.get("type"))) not in FIELDS_BY_TYPE:
            raise refusals.wrong_type(event)
        event["type"] = type_name
        if table:
            event = drop_blanks(event, self._notes)
        attributes = {}
        if not FIELDS_BY_TYPE[type_name].issuperset(event):
            if type_name == "turn":
                attributes = {
                    key.removeprefix(ATTRIBUTE): event.pop(key) for key in list(event) if key.startswith(ATTRIBUTE)
                }
            self._drop_unknown(event)
        respell(event, table.decimal_mark if table else None)
        if attributes and isinstance(others := event.get("attributes") or {}, dict):
            event["attributes"] = others | attributes
        if event.get("time") is None:
            raise BadEvent("missing_field", 'Field "time" is missing, and every event needs it.', "time")
        return event

    def _by_field(self, record: bytes | Mapping[str, Any] | TableRow) -> dict[str, Any]:
        """Return the record's values by our names for its fields. A table's names are looked up once for all rows."""
        if isinstance(record, TableRow) and not self._mapping and (fields := record.table.fields):
            return dict(zip(fields, record.cells, strict=False))
        if not isinstance(parsed := opened(record), Mapping):
            raise BadEvent("unreadable", f"An event is a JSON object, and this is {quote(parsed)}.")
        # Names are cached, so their length bounds the process's memory.
        if any(len(str(key)) > LONGEST_NAME for key in parsed):
            raise BadEvent("too_large", f"A field's name is over the limit of {LONGEST_NAME:,} characters.")
        sent = {str(key): value for key, value in parsed.items()}
        sent = mend_text(self._mapping.apply(sent, self._notes) if self._mapping else sent)
        event: dict[str, Any] = {}
        for key, value in sent.items():
            name = field_named(key) or key
            if event.get(name) is None:
                event[name] = value
            elif value is not None and value != event[name]:
                raise BadEvent("invalid_value", f"Field {quote(name)} is given twice, with different values.", name)
        return event

    def _finish(self, event: dict[str, Any]) -> dict[str, Any]:
        """Read the time, check the rules that span fields, and drop the unknown fields of tool calls."""
        try:
            time = event["time"] = read_time(event["time"], self._zone)
        except ValueError as fault:
            raise refusals.wrong_value("time", event["time"], fault) from None
        if time > self._latest:
            raise refusals.wrong_value("time", time.isoformat(), "should be at most a day ahead", "future_time")
        try:
            check_together(event)
        except PydanticCustomError as fault:
            code: Any = fault.type
            raise BadEvent(code, f"{fault.message()}.", (fault.context or {})["field"]) from None
        for call in event.get("tools") or ():
            if not CALL_FIELDS.issuperset(call):
                self._drop_unknown(call, "tool call")
        return event

    def _drop_unknown(self, fields: dict[str, Any], owner: str | None = None) -> None:
        owner = owner or fields["type"]
        valid = FIELDS_BY_TYPE.get(owner, CALL_FIELDS)
        for name in [name for name in fields if name not in valid]:
            if fields.pop(name) not in (None, "") and len(self._notes) < MOST_NOTES:
                self._notes[_note(str(name)[:LONGEST_NAME], owner)] = None


def _end_with_tools(calls: list[dict[str, Any]]) -> bytes:
    """Return the end of a row that lists its tool calls. The table keeps their latencies in a column of its own."""
    for call in calls:
        if "latency_ms" in call:
            latencies = json.encode([each.get("latency_ms") for each in calls])
            return b',"tool_latencies_ms":' + latencies + _TOOLS_SENT
    return _TOOLS_SENT


@lru_cache(4096)
def _note(name: str, owner: str) -> str:
    if owner not in FIELDS_BY_TYPE:
        hint = nearest_field(name, CALL_FIELDS, column=None)
        return f"Field {quote(name)} of a tool call is unknown and was ignored.{hint}"
    if field_named(name):
        owners = [other for other, fields in FIELDS_BY_TYPE.items() if name.partition(".")[0] in fields]
        return f"Field {quote(name)} was ignored where the type is not {' or '.join(owners)}."
    return f"Field {quote(name)} is unknown and was ignored.{nearest_field(name, FIELDS, column=name)}"
