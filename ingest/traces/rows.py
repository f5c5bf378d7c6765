"""The row that a span is reduced to, and how such rows are written for Kafka or ClickHouse."""

from collections.abc import Iterable
from functools import partial
from typing import Annotated, Literal

from msgspec import DecodeError, Meta, Struct, json, structs

from canaryloop.events import CUT_MARK, LARGEST_NUMBER, LONGEST_RESULT, cut_text
from canaryloop.ingest.events.refusals import Code
from canaryloop.ingest.redaction import Redactor, without_content
from canaryloop.store.events import SPAN_START

# What became of a span, a run or a score. One that has nothing to do with an agent is dropped.
Fate = Literal["stored", "dropped", "refused"]

LONGEST_TEXT = 32_000
# With what Kafka puts around it, a row must fit the default limit of a topic.
LARGEST_ROW_BYTES = 900_000
MOST_TOKENS = 2**32 - 1
_SHORTEST_TEXT = 50

# Anyone who can write to the topic can send a row, which must then fit its columns and make a date.
_Microseconds = Annotated[int, Meta(ge=0, le=2**52)]
_Tokens = Annotated[int, Meta(ge=0, le=MOST_TOKENS)]
_Number = Annotated[float, Meta(ge=-float(LARGEST_NUMBER), le=float(LARGEST_NUMBER))]


class BadSpan(ValueError):
    """A span, a log record or a run is refused because of one field."""

    def __init__(self, reason: str, field: str, code: Code = "invalid_value") -> None:
        super().__init__(reason)
        self.field, self.code = field, code


class Call(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """A tool call. In a model's span, one with a name is a request, and one without is a result."""

    id: str = ""
    name: str = ""
    args: str = ""
    result: str = ""


class Span(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """A row of `spans`, whose migration explains the columns. `trace_id` must stay first: see SPAN_START."""

    trace_id: str
    span_id: str
    start_us: _Microseconds
    end_us: _Microseconds
    parent_id: str = ""
    local_parent: bool = False
    as_root: bool = False
    kind: str = ""
    agent: str = ""
    service: str = ""
    version: str = ""
    service_version: str = ""
    session_id: str = ""
    user_id: str = ""
    scenario: str = ""
    user_role: str = ""
    trace_url: str = ""
    attributes: dict[str, str] = {}
    offline: bool = False
    failed: bool = False
    model: str = ""
    provider: str = ""
    response_id: str = ""
    input_tokens: _Tokens | None = None
    cached_input_tokens: _Tokens | None = None
    cache_write_tokens: _Tokens | None = None
    output_tokens: _Tokens | None = None
    reasoning_tokens: _Tokens | None = None
    cost_usd: _Number | None = None
    name: str = ""
    label: str = ""
    value: _Number | None = None
    on_scale: bool = False
    only_for: str = ""

    question: str = ""
    answer: str = ""
    calls: list[Call] = []
    sql: str = ""
    evidence: list[str] = []
    error: str = ""
    text: str = ""
    expired: bool = False

    @property
    def asks_for_tools(self) -> bool:
        return self.kind == "model" and any(call.name for call in self.calls)


_encode = json.Encoder().encode
_decode = json.Decoder(Span).decode


def write_spans(spans: Iterable[Span], largest_bytes: int, redactor: Redactor) -> tuple[bytes, int]:
    """Return cut and redacted JSON Lines for `insert_rows`, and how many spans were too large even when cut."""
    rows, too_large = bytearray(), 0
    for span in spans:
        row = _encode(span)
        if len(row) > LONGEST_RESULT or len(row := redactor.rows(row)) >= largest_bytes:
            row = _fitted(span, largest_bytes, redactor)
        if len(row) < largest_bytes:
            rows += row
            rows += b"\n"
        else:
            too_large += 1
    return bytes(rows), too_large


def span_in(line: bytes) -> Span | None:
    """Return the span that a line holds, or None if it is no row of `spans`."""
    try:
        return _decode(without_content(line)) if line.startswith(SPAN_START) else None
    except (DecodeError, UnicodeDecodeError):
        return None


def _fitted(span: Span, largest_bytes: int, redactor: Redactor) -> bytes:
    """Return a span's redacted row, with its texts and then its evidence cut until it fits, if it can."""
    longest = LONGEST_TEXT
    while len(row := redactor.rows(_encode(_with_texts_cut(span, longest)))) >= largest_bytes:
        if longest >= 2 * _SHORTEST_TEXT:
            longest //= 2
        elif len(span.evidence) > 1:
            span = structs.replace(span, evidence=[*span.evidence[: len(span.evidence) // 2 - 1], CUT_MARK])
        else:
            break
    return row


def _with_texts_cut(span: Span, longest: int) -> Span:
    cut = partial(cut_text, longest=longest)
    return structs.replace(
        span,
        **{name: cut(getattr(span, name)) for name in ("question", "answer", "sql", "error", "text")},
        calls=[Call(call.id, call.name, cut(call.args), cut(call.result)) for call in span.calls],
        evidence=[cut(passage) for passage in span.evidence],
    )
