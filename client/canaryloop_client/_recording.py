"""Implements `Client.record`. A decorated function stays a coroutine, a generator or a plain function."""

from __future__ import annotations

import functools
import inspect
import weakref
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator, Iterator, Mapping
from contextlib import suppress
from time import perf_counter
from typing import Any

from canaryloop_client._log import warn_once
from canaryloop_client._turn import Turn, current
from canaryloop_client._values import LONGEST_TEXT, describe

_READ_BY_NAME = ("session_id", "question", "turn_id", "user_id", "version", "scenario", "user_role")

Reader = Callable[..., Mapping[str, object]]
# Calls the application's function, and gives its turn and its result.
_Start = Callable[..., tuple[Turn, Any]]


def recorded(function: Any, new_turn: Callable[[], Turn], read: Reader | None) -> Any:
    if isinstance(function, (staticmethod, classmethod)):
        return type(function)(recorded(function.__func__, new_turn, read))
    reader = read or _reader_by_name(function)

    def start(*args: Any, **kwargs: Any) -> tuple[Turn, Any]:
        turn = new_turn()
        try:
            turn._update(reader(*args, **kwargs))
        except Exception as error:
            warn_once(f"The `fields` of record() failed, so a turn lacks them: {describe(error)}")
        turn._begin()
        outer = current.set(turn)
        try:
            return turn, function(*args, **kwargs)
        except BaseException as error:
            turn._end(error)
            raise
        finally:
            current.reset(outer)

    def plain(*args: Any, **kwargs: Any) -> Any:
        turn, result = start(*args, **kwargs)
        return _follow(turn, result)

    wrapper: Callable[..., Any] = plain
    if inspect.isasyncgenfunction(function):
        wrapper = _async_stream(start)
    elif inspect.isgeneratorfunction(function):
        wrapper = _stream(start)
    elif inspect.iscoroutinefunction(function):
        wrapper = _coroutine(start)
    return functools.wraps(function)(wrapper)


def _reader_by_name(function: Any) -> Reader:
    """Return a reader of fields from arguments. `Signature.bind` would cost as much as all the rest of a turn."""
    wanted: list[tuple[str, int | None, object]] = []
    with suppress(TypeError, ValueError):
        for place, (name, each) in enumerate(inspect.signature(function).parameters.items()):
            if name in _READ_BY_NAME:
                default = None if each.default is each.empty else each.default
                wanted.append((name, None if each.kind is each.KEYWORD_ONLY else place, default))

    def read(*args: Any, **kwargs: Any) -> dict[str, object]:
        fields = {}
        for name, at, default in wanted:
            fields[name] = args[at] if at is not None and at < len(args) else default
        return fields | {name: kwargs[name] for name in _READ_BY_NAME if name in kwargs} if kwargs else fields

    return read


def _follow(turn: Turn, result: Any) -> Any:
    """End the turn with its result or, where that is work still to be done, when the work ends."""
    if type(result) is str:
        turn._end(None, result)
        return result

    def start() -> tuple[Turn, Any]:
        never_started.detach()
        return turn, result

    follower: object
    if inspect.isgenerator(result):
        follower = _stream(start)()
    elif inspect.isasyncgen(result):
        follower = _async_stream(start)()
    elif inspect.iscoroutine(result):
        follower = _coroutine(start)()
    else:
        # A library's own stream has methods that a wrapper would hide, so it is handed on untouched.
        unread = issubclass(type(result), (Iterator, AsyncIterator))
        turn._end(None, None if unread else result)
        return result
    never_started = weakref.finalize(follower, turn._end, None, None, perf_counter())
    return follower


def _coroutine(start: _Start) -> Callable[..., Awaitable[Any]]:
    async def answer(*args: Any, **kwargs: Any) -> Any:
        turn, work = start(*args, **kwargs)
        outer = current.get()
        current.set(turn)
        try:
            result = await work
        except BaseException as error:
            turn._end(error)
            raise
        finally:
            if current.get() is turn:
                current.set(outer)
        return _follow(turn, result)

    return answer


class _Pieces:
    """The text of a streamed answer. As a context manager, it makes the turn current for one step of the stream."""

    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._texts: list[str] = []
        self._length = 0
        self._last_step: float | None = None
        self._only_text = True

    def __enter__(self) -> None:
        self._outer = current.get()
        current.set(self._turn)

    def __exit__(self, *_: object) -> None:
        if current.get() is self._turn:
            current.set(self._outer)

    def add(self, piece: object) -> None:
        self._last_step = perf_counter()
        if not isinstance(piece, str):
            self._only_text = False
        elif self._length <= LONGEST_TEXT:
            self._texts.append(piece)
            self._length += len(piece)

    def end(self, error: BaseException | None) -> None:
        # An abandoned stream is closed whenever it is collected, which says nothing of the agent's speed.
        ended = self._last_step if isinstance(error, GeneratorExit) else None
        # A stream that ran to its end and gave nothing has answered with an empty text. Any other may have said more.
        nothing = "" if error is None and self._only_text else None
        self._turn._end(error, "".join(self._texts) or nothing, ended)


def _stream(start: _Start) -> Callable[..., Generator[Any, Any, Any]]:
    def stream(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        turn, inner = start(*args, **kwargs)
        pieces = _Pieces(turn)
        step: Callable[[Any], Any] = inner.send
        given: object = None
        try:
            while True:
                try:
                    with pieces:
                        piece = step(given)
                except StopIteration as stop:
                    pieces.end(None)
                    return stop.value
                pieces.add(piece)
                try:
                    step, given = inner.send, (yield piece)
                except GeneratorExit:
                    with pieces:
                        inner.close()
                    raise
                except BaseException as thrown:
                    step, given = inner.throw, thrown
        except BaseException as error:
            pieces.end(error)
            raise

    return stream


def _async_stream(start: _Start) -> Callable[..., AsyncGenerator[Any, Any]]:
    async def stream(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        turn, inner = start(*args, **kwargs)
        pieces = _Pieces(turn)
        step, given = inner.asend, None
        try:
            while True:
                try:
                    with pieces:
                        piece = await step(given)
                except StopAsyncIteration:
                    pieces.end(None)
                    return
                pieces.add(piece)
                try:
                    step, given = inner.asend, (yield piece)
                except GeneratorExit:
                    with pieces:
                        await inner.aclose()
                    raise
                except BaseException as thrown:
                    # Between two pieces a cancellation is not the agent's doing: an ending loop drops a stream so.
                    # It goes by name, so that an application without asyncio need not import that.
                    if type(thrown).__name__ == "CancelledError":
                        pieces.end(GeneratorExit())
                    step, given = inner.athrow, thrown
        except BaseException as error:
            pieces.end(error)
            raise

    return stream
