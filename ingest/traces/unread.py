"""Finds the attributes that are not read though they look like a field that their span lacks, for the doctor."""

import threading
import time
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from opentelemetry.proto.trace.v1 import trace_pb2

from canaryloop.ingest.redaction import Redactor
from canaryloop.ingest.traces.conventions import Names
from canaryloop.ingest.traces.conventions.convention import Attributes
from canaryloop.ingest.traces.lookalikes import ANY_VERSION, LONGEST_NAME, is_of_models, lookalikes
from canaryloop.ingest.traces.rows import Span
from canaryloop.ingest.traces.wire import read_attributes
from canaryloop.settings.otlp import SpanField

# Past these rates, only a sample of the spans is examined. An application sends the same names again and again.
SPANS_AT_ONCE, SPANS_A_SECOND = 2000, 200
# A new set of names takes about as long as this many spans with a known one.
_NEW_NAMES_COST = 10
_MOST_SETS = 2000
_MOST_NAMES = 300

_CONTEXT: tuple[SpanField, ...] = ("session_id", "user_id", "version")
_USAGE: tuple[SpanField, ...] = ("model", "input_tokens", "cached_input_tokens", "output_tokens", "cost_usd")
_TURN: tuple[SpanField, ...] = (*_CONTEXT, *_USAGE, "input", "output")
# An id on a tool's span is as likely that of whatever the tool looks up.
_FIELDS_BY_KIND: dict[str, tuple[SpanField, ...]] = {
    "": _CONTEXT,
    "agent": _TURN,
    "step": _TURN,
    "model": _TURN,
    "embedding": _USAGE,
    "tool": ("tool_name", "tool_args", "tool_result"),
}
# The fields from which a span's kind is guessed.
_MARKERS: tuple[SpanField, ...] = ("tool_name", "input", "output_tokens", "input_tokens", "model")

# By field, the rank and the name of the attribute that looks most like it.
_Best = dict[SpanField, tuple[int, str]]


class Unread(NamedTuple):
    """A row of `unread_attributes`, whose migration explains the columns."""

    sender: str
    field: str
    attribute: str
    kind: str
    dropped: bool
    rank: int


class UnreadFinder:
    """Examines each distinct set of attribute names once, and keeps no value. It is thread-safe."""

    def __init__(self, names: Names, redactor: Redactor, clock: Callable[[], float] = time.monotonic) -> None:
        self._names, self._redactor, self._clock = names, redactor, clock
        self._by_names: dict[int, tuple[Unread, ...]] = {}
        self._refilling = threading.Lock()
        self._allowance, self._refilled = float(SPANS_AT_ONCE), clock()

    def allowance(self) -> int:
        """Return how many of a request's spans may be given to `find`."""
        with self._refilling:
            now = self._clock()
            self._allowance = min(SPANS_AT_ONCE, self._allowance + (now - self._refilled) * SPANS_A_SECOND)
            self._refilled = now
            return int(self._allowance)

    def find(self, resource: Attributes, sent: trace_pb2.Span, row: Span | None) -> list[Unread]:
        """Return what is unread in a span, given the row that it became, if any."""
        self._allowance -= 1
        kind = row.kind if row else ""
        key = hash((kind, sent.kind, *resource, None, *[each.key for each in sent.attributes]))
        if (found := self._by_names.get(key)) is None:
            if self._allowance < 0:
                return []
            self._allowance -= _NEW_NAMES_COST
            if len(self._by_names) >= _MOST_SETS:
                self._by_names.clear()
            attributes = read_attributes(islice(sent.attributes, _MOST_NAMES))
            self._names.prepare(attributes)
            examined = self._examine(resource, attributes, kind, calls_out=sent.kind == sent.SPAN_KIND_CLIENT)
            found = self._by_names[key] = tuple(filter(self._may_be_kept, examined))
        if not found:
            return []
        sender = (row and (row.agent or row.service)) or sender_in(self._names, resource)
        return [each._replace(sender=sender) for each in found]

    def _examine(self, resource: Attributes, attributes: Attributes, kind: str, *, calls_out: bool) -> Iterator[Unread]:
        read = self._names.fields(resource | attributes)
        best = self._best(attributes)
        if (of_resource := self._best(resource).get("version")) and "version" not in best:
            best["version"] = of_resource
        guess, marker = _guess_kind(best)
        # An application may copy its question to every span, and the ids in a call are those of whatever is called.
        is_plumbing = calls_out or any(name.startswith("db.") for name in attributes)
        does_work = guess == "tool" or (guess and best.keys() & _USAGE) or self._sign_of_agent(attributes)
        if not kind and is_plumbing and not does_work:
            kind = "other"
        dropped = bool(guess) and not kind
        if dropped:
            yield Unread("", "kind", marker, guess, True, 0)
        elif not kind and (name := self._sign_of_agent(attributes)):
            yield Unread("", "kind", name, "", True, 0)
        elif kind:
            # A line of `otlp_kinds` for one of these would change this span's kind too.
            yield from (Unread("", "kind", best[each][1], kind, False, 0) for each in _MARKERS if each in best)
        if "service_version" in read:
            best.pop("version", None)
        for field in _FIELDS_BY_KIND.get(kind or guess, ()):
            if field in best and field not in read:
                rank, name = best[field]
                yield Unread("", field, name, kind or guess, dropped, rank)

    def _best(self, attributes: Attributes) -> _Best:
        found = sorted(
            (each.rank, len(name), name, each.field)
            for name, value in islice(attributes.items(), 2 * _MOST_NAMES)
            if len(name) <= LONGEST_NAME
            for each in lookalikes(name)
            if (value is None or type(value) in each.types) and not self._names.fields({name: True})
        )
        # Any library has a version. The application's is beside its other attributes.
        own = {_namespace(name) for *_, name, field in found if field in ("session_id", "user_id", "input", "output")}
        best: _Best = {}
        for rank, _, name, field in found:
            if (field, rank) != ("version", ANY_VERSION) or (_namespace(name) in own and not is_of_models(name)):
                best.setdefault(field, (rank, name))
        return best

    def _sign_of_agent(self, attributes: Attributes) -> str:
        """Return the name of an attribute that only an agent's or a model's span would have, or an empty text."""
        for name in sorted(name for name in attributes if len(name) <= LONGEST_NAME):
            read = self._names.fields({name: True}).keys()
            if read & {"input", "output", "input_tokens", "output_tokens"} or (not read and is_of_models(name)):
                return name
        return ""

    def _may_be_kept(self, unread: Unread) -> bool:
        """Return whether an attribute's name is free of personal values, which some senders work into names."""
        return self._redactor.placeholders.redact(unread.attribute) == unread.attribute


def sender_in(names: Names, attributes: Attributes) -> str:
    """Return the agent that the attributes name, or else their service, or an empty text."""
    fields = names.fields(attributes)
    name = fields.get("agent") or fields.get("service")
    return name.strip() if isinstance(name, str) and not name.startswith("unknown_service") else ""


def _guess_kind(best: _Best) -> tuple[str, str]:
    """Return the kind that a span seems to be of, and the attribute that shows it. Both are empty if none does."""
    if "tool_name" in best and best.keys() & {"tool_args", "tool_result"}:
        return "tool", best["tool_name"][1]
    if "input" in best and best["input"][0] == 0:
        return "agent", best["input"][1]
    if counted := best.get("output_tokens") or best.get("input_tokens"):
        return "embedding" if "embed" in counted[1].lower() else "model", counted[1]
    if "model" in best and is_of_models(best["model"][1]):
        return "model", best["model"][1]
    # A search has a query and a response too.
    if "input" in best and "output" in best:
        name = best["input"][1]
        if best["output"][0] == 0 or is_of_models(name) or "prompt" in name.lower() or "agent" in name.lower():
            return "model" if "model" in best else "agent", name
    return "", ""


def _namespace(name: str) -> str:
    return name.partition(".")[0]
