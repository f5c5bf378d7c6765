"""Merges into a span the texts that came apart from it, as rows of the kind `details`."""

from collections.abc import Iterable

from msgspec import structs

from canaryloop.ingest.traces.rows import Call, Span


def with_details(span: Span, details: Iterable[Span]) -> Span:
    """Return the span with the texts and the user that it lacks, each from the latest row that has it."""
    rows = sorted(details, key=_order)
    sources = [span, *reversed(rows)]
    texts = {
        name: next((value for row in sources if (value := getattr(row, name))), getattr(span, name))
        for name in ("question", "answer", "sql", "evidence", "user_id")
    }
    calls = _of_tool(span, sources) if span.kind == "tool" else _of_model(span, rows)
    return structs.replace(span, **texts, calls=calls)


def _of_tool(span: Span, sources: list[Span]) -> list[Call]:
    said = [row.calls[0] for row in sources if row.calls]
    found = {name: next(filter(None, (getattr(call, name) for call in said)), "") for name in ("id", "args", "result")}
    return [structs.replace(call, **found) for call in span.calls]


def _of_model(span: Span, rows: list[Span]) -> list[Call]:
    """Return each call once. A result that precedes the user's last message belongs to an earlier turn."""
    asked = max((place for place, row in enumerate(rows) if row.question), default=0)
    calls = list(span.calls)
    known = {(call.id, call.name, call.args, call.result) for call in calls}
    for place, row in enumerate(rows):
        own = [
            (call, (call.id, call.name, call.args, call.result)) for call in row.calls if call.name or place >= asked
        ]
        calls += [call for call, key in own if key not in known]
        known.update(key for _, key in own)
    return calls


def _order(row: Span) -> tuple[int, float, str, str, str]:
    """Order rows by time, then by their place in the request. Their content only makes the order total."""
    return row.start_us, row.value or 0, row.question, row.answer, repr((row.calls, row.sql, row.evidence, row.user_id))
