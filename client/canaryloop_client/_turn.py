"""One question and the agent's answer to it, while it is being answered."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from datetime import datetime
from decimal import Decimal
from time import perf_counter
from typing import TYPE_CHECKING, Any, TypedDict

from canaryloop_client._values import LARGEST_NUMBER, LONGEST_TEXT, describe, new_id, now, snapshot

if TYPE_CHECKING:
    from typing_extensions import Unpack

_AMOUNTS = (
    "latency_ms", "cost_usd",
    "input_tokens", "cached_input_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens",
)  # fmt: skip
_LONGEST_LATENCY_MS = 10**15


class Details(TypedDict, total=False):
    turn_id: object
    user_id: object
    version: str
    answer: object
    latency_ms: float | None
    cost_usd: float | Decimal | None
    model: str | None
    provider: str | None
    input_tokens: int | None
    cached_input_tokens: int | None
    cache_write_tokens: int | None
    output_tokens: int | None
    reasoning_tokens: int | None
    tools: Sequence[object] | None
    error: object
    sql: str | None
    evidence: Sequence[object] | None
    trace_url: str | None
    scenario: str | None
    user_role: str | None
    attributes: Mapping[str, object] | None
    time: datetime | float | str
    revision: int


class Fields(Details, total=False):
    session_id: object
    question: object


class TimedTool:
    """A call of a tool, from `Turn.timed_tool`. An exception in its block becomes its error, and passes through."""

    def __init__(self, call: dict[str, Any]) -> None:
        self.result: object = None
        """What the tool returned. It is copied when the block ends."""
        self.error: object = None
        """What failed, for a tool that says so without raising."""
        self._call = call
        self._began = perf_counter()
        # No key is added later, since a call may end while another thread sends the turn.
        call["latency_ms"] = None

    def __enter__(self) -> TimedTool:
        self._began = perf_counter()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        latency = _milliseconds(perf_counter() - self._began)
        failure = self.error if error is None or isinstance(error, GeneratorExit) else error
        self._call.update(result=snapshot(self.result), error=snapshot(failure), latency_ms=latency)


def _milliseconds(seconds: float) -> float:
    return int(seconds * 1e6) / 1000


class Turn:
    """One turn, which is sent when its `with` or `async with` block ends. An exception passes through."""

    __slots__ = ("__dict__", "_began", "_fields", "_outer", "_send")

    def __init__(self, send: Callable[[dict[str, Any]], None] | None, fields: dict[str, Any]) -> None:
        self._send, self._fields = send, fields
        self._outer: Turn | None = None
        self._began = perf_counter()

    @property
    def turn_id(self) -> str:
        """The id by which feedback names this turn. It is random unless one was given."""
        if self._fields.get("turn_id") is None:
            self._fields["turn_id"] = new_id()
        return str(self._fields["turn_id"])

    def set(self, **fields: Unpack[Fields]) -> None:
        """Set fields of the turn. Values are copied at once. `latency_ms`, `error` and `time` replace the measured."""
        self._update(fields)

    def tool(
        self,
        name: str,
        args: object = None,
        result: object = None,
        error: object = None,
        latency_ms: float | None = None,
    ) -> None:
        """Add a call of a tool that has been made. A latency that is negative or no number is left out."""
        call = self._add_call(name, args)
        call["result"], call["error"] = snapshot(result), snapshot(error)
        if latency_ms is not None:
            latency = snapshot(latency_ms)
            if type(latency) in (int, float) and 0 <= latency <= _LONGEST_LATENCY_MS:
                call["latency_ms"] = latency

    def timed_tool(self, name: str, args: object = None) -> TimedTool:
        """Add a call of a tool that is made within a `with` block, which times it."""
        return TimedTool(self._add_call(name, args))

    def __enter__(self) -> Turn:
        self._outer = current.get()
        current.set(self)
        self._begin()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # A block within a generator may end in another context than it began in.
        if current.get() is self:
            current.set(self._outer)
        self._outer = None
        self._end(error)

    async def __aenter__(self) -> Turn:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)

    def _add_call(self, name: str, args: object) -> dict[str, Any]:
        call = {"name": snapshot(name), "args": snapshot(args), "result": None, "error": None}
        if type(self._fields.setdefault("tools", [])) is not list:
            self._fields["tools"] = []
        self._fields["tools"].append(call)
        return call

    def _update(self, fields: Mapping[str, Any]) -> None:
        for name, value in fields.items():
            kind = type(value)
            if (kind is str and len(value) <= LONGEST_TEXT) or (kind is int and abs(value) <= LARGEST_NUMBER):
                self._fields[name] = value
            elif value is not None:
                self._fields[name] = snapshot(value)

    def _begin(self) -> None:
        self._fields.setdefault("time", now())
        self._began = perf_counter()

    def _end(self, error: BaseException | None, answer: object = None, ended: float | None = None) -> None:
        """Complete the fields and send the turn. Any later call does nothing."""
        send, self._send = self._send, None
        if send is None:
            return
        fields = self._fields
        fields.setdefault("latency_ms", _milliseconds((ended or perf_counter()) - self._began))
        # `turn.answer = ...` is an easy slip for `set`, and should lose nothing.
        if self.__dict__:
            self._update(self.__dict__.copy())
        if answer is not None and "answer" not in fields:
            fields["answer"] = snapshot(answer)
        # A reader who stops reading is no failure. A cancellation is one, since that is how a timeout arrives.
        if error is None or isinstance(error, GeneratorExit):
            fields.setdefault("error", False)
        elif not fields.get("error"):
            fields["error"] = describe(error)
        fields.setdefault("session_id", self.turn_id)
        for name in _AMOUNTS:
            if type(amount := fields.get(name)) is str and amount in ("nan", "inf", "-inf"):
                del fields[name]
        send(fields)


current: ContextVar[Turn | None] = ContextVar("canaryloop_turn", default=None)


def current_turn() -> Turn:
    """Return the turn that this thread or task is within. Outside any, return a turn that is never sent."""
    return current.get() or Turn(None, {})
