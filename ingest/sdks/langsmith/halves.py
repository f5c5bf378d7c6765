"""Joins the start and the end of a run, which may come in separate requests and in any order.

Each is a row of `spans`, whose `label` says which half it is. An end that does not say what type of run it ends is
read as a model's, has the kind `details`, and keeps in `text` what it would be as a tool's or a retriever's.
"""

from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from canaryloop.ingest.traces.messages.chat import read_passages
from canaryloop.ingest.traces.parties import Read
from canaryloop.ingest.traces.rows import Call, Span
from canaryloop.ingest.traces.trace import Trace

START, END = "run_start", "run_end"
# The `name` of a row whose trace is taken to be its parent's id, since the run names no trace.
BY_PARENT = "by_parent"
NEVER_ENDED = "The run never ended."

_OF_CALLS = (
    "model", "provider", "response_id", "input_tokens", "cached_input_tokens", "cache_write_tokens", "output_tokens",
    "reasoning_tokens", "cost_usd",
)  # fmt: skip
_OF_THE_START = ("trace_id", "span_id", "kind", "name", "parent_id")


def read_with_runs(read: Read, rows: Sequence[Span]) -> Trace | None:
    """Read a trace after joining the halves of its runs. A root that has not ended counts as missing and failed."""
    halves: dict[str, list[Span]] = {}
    for row in filter(_is_half, rows):
        halves.setdefault(row.span_id, []).append(row)
    if not halves:
        return read(rows)
    last_us = max(row.end_us for some in halves.values() for row in some)
    runs = [_joined(some, last_us) for some in halves.values() if any(row.kind != "details" for row in some)]
    if not (trace := read([*(row for row in rows if not _is_half(row)), *runs])):
        return None
    if any(run.label == START and not run.parent_id for run in runs):
        return replace(trace, has_root=False, turn=trace.turn | {"latency_ms": None})
    if runs and not trace.has_root and all(run.name == BY_PARENT for run in runs):
        return replace(trace, fault="Its runs name no trace_id, and their parent is not the root of a trace.")
    return trace


def _is_half(row: Span) -> bool:
    return row.label in (START, END) and row.kind != "evaluation"


def _joined(halves: list[Span], last_us: int) -> Span:
    """Return one row for a run. Later halves win, but the first end gives the time: updates are dated as ends."""
    halves = sorted(halves, key=lambda row: (row.kind == "details", row.label == END, row.end_us, repr(row)))
    run, ends = structs.replace(halves[0]), [row.end_us for row in halves if row.label == END]
    for half in halves[1:]:
        half = _as_kind(half, run.kind) if half.kind == "details" else half
        calls, attributes = _joined_calls(run, half), run.attributes | half.attributes
        for name in Span.__struct_fields__:
            value = getattr(half, name)
            if name not in _OF_THE_START and (value or (name in _OF_CALLS and value == 0)):
                setattr(run, name, value)
        run.calls, run.attributes = calls, attributes
    run.start_us = min(row.start_us for row in halves)
    run.label, run.end_us = (END, min(ends)) if ends else (START, last_us)
    # A model's call that has not failed and has no usage makes the cost unknown, which it is.
    if not ends and not (run.kind == "model" and run.parent_id):
        run.failed, run.error = True, run.error or NEVER_ENDED
    return run


def _as_kind(end: Span, kind: str) -> Span:
    """Return an end that named no type of run, read again as the kind that its start has shown."""
    end, result = structs.replace(end, text=""), end.text
    if kind not in ("model", "embedding"):
        blank = Span("", "", 0, 0)
        end = structs.replace(end, calls=[], **{name: getattr(blank, name) for name in _OF_CALLS})
    if kind == "tool":
        return structs.replace(end, question="", answer="", calls=[Call(result=result)])
    if kind == "retrieval":
        return structs.replace(end, question="", answer="", evidence=read_passages(result))
    return end


def _joined_calls(run: Span, half: Span) -> list[Call]:
    if run.kind == "tool" and run.calls and half.calls:
        first, later = run.calls[0], half.calls[0]
        return [Call(later.id or first.id, first.name, later.args or first.args, later.result or first.result)]
    # A model's inputs give the results of tools, which have no name, and its outputs give the calls that it asks for.
    results = [call for call in half.calls if not call.name] or [call for call in run.calls if not call.name]
    return results + ([call for call in half.calls if call.name] or [call for call in run.calls if call.name])
