"""Defines `Client`, which the application calls."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Sequence
from datetime import datetime
from time import monotonic
from typing import TYPE_CHECKING, Any, Literal, TypedDict, TypeVar, overload

from canaryloop_client._counts import Counts
from canaryloop_client._endpoint import Endpoint
from canaryloop_client._exit import finish_at_exit, finish_if_ending
from canaryloop_client._log import warn_once
from canaryloop_client._outbox import Outbox
from canaryloop_client._recording import Reader, recorded
from canaryloop_client._token import sign
from canaryloop_client._turn import Details, Turn
from canaryloop_client._values import describe, encode, label, now, snapshot

if TYPE_CHECKING:
    from typing_extensions import Unpack

_DEFAULT_URL = "http://127.0.0.1:8470"
_QUEUE_BYTES, _EXIT_SECONDS, _FLUSH_SECONDS, _TOKEN_SECONDS = 32 * 2**20, 3.0, 10.0, 900

Function = TypeVar("Function", bound=Callable[..., Any])
SignalKind = Literal["copy", "handoff", "reask", "manual_query"]


class Stamp(TypedDict, total=False):
    time: datetime | float | str
    revision: int


class Reaction(Stamp, total=False):
    text: str | None
    user_id: object


class ScoreDetails(Stamp, total=False):
    text: str | None
    score_id: object


class Client:
    """Sends one agent's events. Make one and share it, among threads, tasks and child processes.

    No method raises on account of a value, and only `flush` and `close` wait. What is lost shows in `counts`, and is
    logged to `canaryloop_client`. `url`, `token` and `browser_secret` default to CANARYLOOP_URL, CANARYLOOP_TOKEN and
    CANARYLOOP_BROWSER_SECRET. `version` is that of each turn that gives none.
    """

    def __init__(
        self,
        agent: str,
        version: str | None = None,
        *,
        url: str | None = None,
        token: str | None = None,
        browser_secret: str | None = None,
        queue_bytes: int = _QUEUE_BYTES,
        exit_seconds: float = _EXIT_SECONDS,
    ) -> None:
        self._agent, self._version = label(agent), snapshot(version)
        self._url = label(url) or os.environ.get("CANARYLOOP_URL") or _DEFAULT_URL
        self._token = label(token) or os.environ.get("CANARYLOOP_TOKEN", "")
        self._browser_secret = (label(browser_secret) or os.environ.get("CANARYLOOP_BROWSER_SECRET", "")).strip()
        self._queue_bytes = _amount("queue_bytes", queue_bytes, _QUEUE_BYTES)
        self._exit_seconds = _amount("exit_seconds", exit_seconds, _EXIT_SECONDS)
        self._outboxes: dict[int, Outbox] = {}

    def turn(self, session_id: object = None, question: object = None, **fields: Unpack[Details]) -> Turn:
        """Return a turn to use in `with` or `async with`. With no `session_id`, it is a session by itself."""
        turn = self._blank_turn()
        turn._update({"session_id": session_id, "question": question, **fields})
        return turn

    @overload
    def record(self, function: Function, /) -> Function: ...

    @overload
    def record(self, /, *, fields: Reader | None = None) -> Callable[[Function], Function]: ...

    def record(self, function: Any = None, /, *, fields: Reader | None = None) -> Any:
        """Decorate a function so that each call is a turn, whose answer is the result or the text that it yields.

        Arguments named session_id, question, turn_id, user_id, version, scenario or user_role fill those fields. Or
        `fields` is called with the function's arguments, and returns the fields. `current_turn()` gives the turn.
        """
        if function is None:
            return lambda function: recorded(function, self._blank_turn, fields)
        return recorded(function, self._blank_turn, fields)

    def feedback(
        self,
        kind: Literal["thumbs_up", "thumbs_down", "retract", "correction"],
        session_id: object = None,
        turn_id: object = None,
        **fields: Unpack[Reaction],
    ) -> None:
        """Send a user's vote on, or correction of, a turn or a session."""
        self._react("feedback", {"kind": kind, "session_id": session_id, "turn_id": turn_id, **fields})

    def signal(
        self, kind: SignalKind, session_id: object = None, turn_id: object = None, **fields: Unpack[Reaction]
    ) -> None:
        """Send something that a user did. A manual query may name only its `user_id`."""
        self._react("signal", {"kind": kind, "session_id": session_id, "turn_id": turn_id, **fields})

    def outcome(self, completed: bool, session_id: object, **fields: Unpack[Stamp]) -> None:
        """Send whether a session did what its user came for."""
        self._react("outcome", {"completed": completed, "session_id": session_id, **fields})

    def score(
        self,
        name: str,
        value: float | None,
        session_id: object = None,
        turn_id: object = None,
        **fields: Unpack[ScoreDetails],
    ) -> None:
        """Send a named number about a turn or a session. A value of None withdraws the score."""
        self._react("score", {"name": name, "value": value, "session_id": session_id, "turn_id": turn_id, **fields})

    def browser_token(
        self,
        session_id: object,
        user_id: object = None,
        *,
        seconds: int = _TOKEN_SECONDS,
        signals: Sequence[SignalKind] = ("copy",),
    ) -> str:
        """Return a token with which a page can send this session's feedback and `signals`, for an hour at most.

        With no secret it is empty, and a warning is logged.
        """
        claims = {"agent": self._agent, "session_id": label(session_id), "user_id": label(user_id) or None}
        try:
            if not self._browser_secret:
                raise ValueError("give the client a browser_secret, or set CANARYLOOP_BROWSER_SECRET")
            return sign(self._browser_secret, {**claims, "signals": snapshot(signals)}, seconds)
        except Exception as error:
            warn_once(f"No browser token could be signed ({describe(error)}).")
            return ""

    def counts(self) -> Counts:
        """Return what became of the events so far. A child process counts from zero."""
        return self._outbox().counts()

    def flush(self, seconds: float = _FLUSH_SECONDS) -> bool:
        """Wait until no event is waiting, and say whether that came about. Those still waiting are kept."""
        return self._outbox().flush(monotonic() + _amount("seconds", seconds, _FLUSH_SECONDS))

    def close(self) -> None:
        """Do now what is done at exit: wait up to `exit_seconds`, drop what is left, and end the thread."""
        self._outbox().finish(monotonic() + self._exit_seconds)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_outboxes": {}}

    def _blank_turn(self) -> Turn:
        return Turn(self._send, {"type": "turn", "agent": self._agent, "version": self._version})

    def _react(self, event_type: str, fields: dict[str, object]) -> None:
        event = {name: snapshot(value) for name, value in fields.items()}
        if event.get("time") is None:
            event["time"] = now()
        self._send({"type": event_type, "agent": self._agent, **event})

    def _send(self, event: dict[str, Any]) -> None:
        outbox = self._outbox()
        try:
            line = encode(event)
        except Exception as error:
            outbox.drop(f"Writing JSON failed with {type(error).__name__}.")
        else:
            outbox.put(line)
        finish_if_ending(outbox)

    def _outbox(self) -> Outbox:
        """Return this process's outbox. Going by process id also notices a fork that ran no hooks, as in uWSGI."""
        process = os.getpid()
        if (outbox := self._outboxes.get(process)) is None:
            made = Outbox(Endpoint(self._url, self._token), self._queue_bytes, self._exit_seconds)
            if (outbox := self._outboxes.setdefault(process, made)) is made:
                for other in self._outboxes.copy().keys() - {process}:
                    del self._outboxes[other]
                finish_at_exit(outbox)
                weakref.finalize(self, outbox.retire).atexit = False
        return outbox


def _amount(name: str, given: Any, default: float) -> float:
    try:
        if (amount := float(given)) >= 0:
            return amount
    except Exception:
        pass
    warn_once(f"`{name}` must be a number from zero up, so {default} is used.")
    return default
