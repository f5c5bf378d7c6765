"""Reads Langfuse's export of traces as turns, and recognises other tools' exports by their columns."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from canaryloop.formats.json_text import parse_or_keep
from canaryloop.formats.names import fold, quote
from canaryloop.ingest.events.names import field_named
from canaryloop.ingest.events.refusals import BadEvent
from canaryloop.ingest.events.units import in_unit
from canaryloop.ingest.traces.conventions.langfuse import EXPERIMENTS, UNSET_ENVIRONMENT
from canaryloop.ingest.traces.messages.chat import read_input, read_output
from canaryloop.ingest.traces.messages.parts import structured

NAMELESS_AGENT = "langfuse"

_NEEDED = {"id", "timestamp", "sessionid"}
_DISTINCT = {"bookmarked", "htmlpath"}
_COLUMNS = {
    *_NEEDED, *_DISTINCT, "name", "userid", "release", "version", "environment", "tags", "public", "input", "output",
    "metadata", "comments", "projectid", "createdat", "updatedat", "externalid", "latency", "usage", "level",
    "inputcost", "outputcost", "totalcost", "inputtokens", "outputtokens", "totaltokens", "errorcount", "warningcount",
    "defaultcount", "debugcount", "observationcount", "observations", "scores",
}  # fmt: skip
_MOST_QUOTINGS = 3

_AS_OTLP = "Export the traces as OTLP, or name the columns with --map and --set type=turn."
_BY_MAP = "Keep the rows that are whole turns, and name their columns with --map and --set type=turn."
_OTHER_EXPORTS = [
    ({"traceid", "spans", "processes"}, "Jaeger's export of traces", _AS_OTLP),
    ({"traceid", "spanid", "operationname"}, "Jaeger's export of spans", _AS_OTLP),
    ({"traceid", "id", "localendpoint"}, "Zipkin's export of spans", _AS_OTLP),
    ({"traceid", "roottracename"}, "a result of Tempo's search", "Export the traces themselves."),
    ({"runtype", "inputs"}, "LangSmith's export of runs", _BY_MAP),
    ({"spankind", "context.spanid"}, "Phoenix's export of spans", _BY_MAP),
    ({"spankind", "context", "starttime"}, "Phoenix's export of spans", _BY_MAP),
    ({"context", "parentid", "resource"}, "the output of OpenTelemetry's console exporter", _AS_OTLP),
    ({"traceid", "starttime", "parentobservationid"}, "Langfuse's export of observations", "Export its traces."),
]


def other_export(record: Any) -> str | None:
    """Return a refusal that names the tool whose export a file's first record is from, if it is known."""
    if isinstance(record, Mapping) and len(record) < 6:
        record = record.get("data") or record.get("traces") or record.get("runs") or record
    if isinstance(record, list) and record:
        record = record[0]
    columns = {fold(key[:100]) for key in record} if isinstance(record, Mapping) else set()
    found = (f"This is {what}, which is not read. {advice}" for keys, what, advice in _OTHER_EXPORTS if keys <= columns)
    return next(found, None)


def is_langfuse_trace(record: Mapping[str, Any]) -> bool:
    """Return whether a record is a trace of Langfuse. One with few columns must also have JSON as its input."""
    columns = {fold(key) for key in record}
    if not columns >= _NEEDED or "type" in columns:
        return False
    if columns & _DISTINCT or columns >= {"release", "tags", "input", "output"}:
        return True
    return columns <= _COLUMNS and "sessionId" in record and str(record.get("input")).startswith('"')


def unquoted(record: Mapping[str, Any]) -> dict[str, Any]:
    """Return a trace without the quotes of JSON that the export puts around a text, once or several times."""
    return {key: _unquoted(value) for key, value in record.items()}


def turn_of(trace: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields of an unquoted trace's turn, by the same rules as for the spans of Langfuse's SDK."""
    cells = {fold(key): value for key, value in trace.items() if value not in (None, "")}
    if cells.get("environment") == EXPERIMENTS:
        raise BadEvent("invalid_value", "The trace is from an experiment, and is not online traffic.", "environment")
    metadata = unquoted(found) if isinstance(found := parse_or_keep(cells.get("metadata")), dict) else {}
    turn = {
        "type": "turn",
        "agent": metadata.get("agent") or cells.get("name"),
        "version": metadata.get("agent_version") or cells.get("version") or cells.get("release"),
        "session_id": cells.get("sessionid") or cells.get("id"),
        "turn_id": cells.get("id"),
        "user_id": cells.get("userid"),
        "time": cells.get("timestamp"),
        "question": read_input(cells.get("input"))[0] or None,
        "answer": read_output(cells.get("output"))[0] or None,
        "latency_ms": in_unit("latency_ms", _measured(cells.get("latency")), "s"),
        "cost_usd": _measured(cells.get("totalcost")),
        "input_tokens": _measured(cells.get("inputtokens")),
        "output_tokens": _measured(cells.get("outputtokens")),
        "error": cells["level"] == "ERROR" if "level" in cells else None,
        "scenario": metadata.get("scenario"),
        "user_role": metadata.get("user_role"),
        "attributes.environment": None if cells.get("environment") == UNSET_ENVIRONMENT else cells.get("environment"),
    }
    # A team may have added columns of its own to the export.
    added = {field_named(key) or key: value for key, value in _other_columns(trace) if not _is_score(key, value)}
    return {field: value for field, value in (*turn.items(), *added.items()) if value not in (None, "")}


def score_notes(trace: Mapping[str, Any]) -> list[str]:
    """Return a note for each score, which the export gives as a list in a column of the score's name."""
    return [
        f"The score {quote(key)} was not read: Langfuse's export averages a trace's scores, and may leave out a 0."
        for key, value in _other_columns(trace)
        if _is_score(key, value)
    ]


def _other_columns(trace: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    return ((key, value) for key, value in trace.items() if fold(key) not in _COLUMNS)


def _is_score(column: str, value: Any) -> bool:
    return not field_named(column) and isinstance(structured(value), list)


def _unquoted(value: Any) -> Any:
    for _ in range(_MOST_QUOTINGS):
        if not (isinstance(value, str) and value.startswith('"')) or (inner := parse_or_keep(value)) is value:
            break
        value = inner
    return value


def _measured(amount: Any) -> Any:
    """Return None for the 0 or -1 that Langfuse writes where it has no measure or no price."""
    with suppress(TypeError, ValueError, OverflowError):
        return None if float(amount) <= 0 else amount
    return amount
