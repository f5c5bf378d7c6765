"""Tombstones, the hashes of what has been erased, and the filter that applies them to every insert."""

import hashlib
import threading
import time
from collections.abc import Callable, Collection
from functools import cache
from typing import Any, Literal
from weakref import WeakKeyDictionary

import msgspec
import pyarrow as pa

from canaryloop.clock import microseconds_of
from canaryloop.events import read_time
from canaryloop.session_ids import SessionIds
from canaryloop.store.database import Connection, Store

# The kinds of key, beside the plain user, session and turn:
# - moment: a user and a time, which is all that names some manual queries.
# - reaction: the same, for any event but a turn.
# - unique_turn: a turn id that no other session has. It covers what names the turn under a placeholder session id.
# - trace, evaluation: their agent is that of the sender's token, if any.
# - score: the event that was made of an evaluation.
# - quote: a text in a case, whose id takes the agent's place.
# - changed: a session that stays, and loses an event.
Kind = Literal[
    "user", "session", "turn", "unique_turn", "moment", "reaction", "trace", "evaluation", "score", "quote", "changed"
]

# The prefix of a session's id where that stands for the trace id, in the row of a score that names no trace.
SESSION_KEY = "session:"

# For this long, a process may not know of another's tombstones.
STALE_SECONDS = 1.0


def key_of(kind: Kind, agent: str, name: object) -> int:
    """Return the hash that stands for an id. It takes no secret, so it outlasts any change of keys."""
    # MD5 is the quickest one-way hash that both Python and ClickHouse have.
    digest = hashlib.md5(f"{kind}\n{agent}\n{name}".encode(), usedforsecurity=False).digest()
    return int.from_bytes(digest[:8], "little")


def key_sql(kind: Kind, agent: str, name: str) -> str:
    """Return SQL that computes `key_of` from two expressions."""
    return f"reinterpretAsUInt64(MD5(concat('{kind}\\n', toString({agent}), '\\n', {name})))"


USER = key_sql("user", "agent", "user_id")
SESSION = key_sql("session", "agent", "session_id")
TURN = key_sql("turn", "agent", "turn_id")
UNIQUE_TURN = key_sql("unique_turn", "agent", "turn_id")
_MICROSECONDS = "toString(toUnixTimestamp64Micro(time))"
MOMENT = key_sql("moment", "agent", f"user_id, ' ', {_MICROSECONDS}")
REACTION = key_sql("reaction", "agent", f"user_id, ' ', {_MICROSECONDS}")
EVALUATION = key_sql(
    "evaluation", "only_for", "trace_id, ' ', span_id, ' ', toString(start_us), ' ', user_id, ' ', name"
)
# The event has no user, and may have only the start of a long text.
SCORE = key_sql("score", "agent", f"turn_id, ' ', {_MICROSECONDS}, ' ', name, ' ', left(text, 64)")
CHANGED = key_sql("changed", "agent", "session_id")
TRACE = key_sql("trace", "''", "trace_id")
TRACE_PART = key_sql("trace", "only_for", "trace_id")


def add_tombstones(connection: Connection, keys: Collection[int], *, needs_sweep: bool = False) -> None:
    connection.insert(
        "tombstones", {"key": pa.array(list(keys), pa.uint64()), "needs_sweep": [needs_sweep] * len(keys)}
    )


def erased_among(connection: Connection, keys: Collection[int]) -> set[int]:
    if not keys or not connection.value("SELECT count() FROM tombstones"):
        return set()
    rows = connection.rows("SELECT key FROM tombstones WHERE key IN {keys:Array(UInt64)}", keys=list(keys))
    return {key for (key,) in rows}


class _Row(msgspec.Struct, gc=False):
    """The fields of an event or a span that tombstones can match."""

    type: Any = None
    agent: Any = None
    session_id: Any = None
    turn_id: Any = None
    user_id: Any = ""
    time: Any = None
    trace_id: Any = None
    kind: Any = None
    start_us: Any = None
    span_id: Any = ""
    name: Any = ""
    only_for: Any = ""
    placeholder: Any = ""

    def moment(self, agent: str) -> int:
        """Return the key of the row's user and time."""
        return key_of("moment", agent, f"{self.user_id} {self.microseconds()}")

    def microseconds(self) -> int:
        return int(self.start_us or 0) if self.time is None else microseconds_of(read_time(self.time))

    def evaluation(self) -> int:
        name = f"{self.trace_id} {self.span_id} {self.start_us} {self.user_id} {self.name}"
        return key_of("evaluation", self.only_for, name)


_decode = msgspec.json.Decoder(_Row).decode
_AGENTS_WITH_TRACES = "SELECT DISTINCT agent FROM traces WHERE fate = 'turn'"


class ErasureFilter:
    """Drops erased events and spans from inserts. Each store has one, which any thread may use."""

    def __init__(self, session_ids: SessionIds) -> None:
        self._is_counter = session_ids.is_counter
        self._lock = threading.Lock()
        self._read_at = -float("inf")
        self._count = 0
        self._keys: frozenset[int] = frozenset()
        self._users: dict[int, int] = {}
        self._sessions: dict[int, int] = {}
        self._agents: list[str] = []

    def look_again(self) -> None:
        """Make the next insert read all the tombstones that are stored by now."""
        with self._lock:
            self._read_at = -float("inf")

    def sift(self, connection: Connection, rows: bytes) -> bytes:
        """Return the JSON Lines that are not erased. With no tombstones, this costs one count a second.

        An erased turn that no sweep has seen gets tombstones of its own, since other rows may name only it. So does an
        erased user's feedback, which may have been made of a span. An evaluation that may be an erased user's is stored
        and calls for a sweep, which finds out whose trace it judges.
        """
        self._refresh(connection)
        if not self._count:
            return rows
        lines, kept, found = rows.splitlines(keepends=True), [], set()
        agents_with_traces = cache(lambda: [agent for (agent,) in connection.rows(_AGENTS_WITH_TRACES)])
        for line in lines:
            try:
                row = _decode(line)
            except (msgspec.DecodeError, UnicodeDecodeError):
                row = _Row()  # ClickHouse will say what is wrong with it.
            if not self._is_erased(row, agents_with_traces):
                kept.append(line)
                if row.kind == "evaluation" and not row.only_for and self._is_of_erased_user(row, *self._agents):
                    found.add(row.moment(""))
            elif row.type == "turn":
                found |= {key_of("session", row.agent, row.session_id), key_of("turn", row.agent, row.turn_id)}
                if not self._is_counter(row.turn_id):
                    found.add(key_of("unique_turn", row.agent, row.turn_id))
            elif row.type == "feedback" and self._is_of_erased_user(row, row.agent):
                found.add(row.moment(row.agent))
        if unknown := found - self._keys:
            add_tombstones(connection, unknown, needs_sweep=True)
            self.look_again()
            return self.sift(connection, b"".join(kept))
        return rows if len(kept) == len(lines) else b"".join(kept)

    def _is_erased(self, row: _Row, agents_with_traces: Callable[[], list[str]]) -> bool:
        keys, agent = self._keys, row.agent
        if row.trace_id is not None:
            return self._is_erased_span(row, agents_with_traces)
        # Erasing a placeholder session covers only earlier events, since other users go on sending that id.
        if row.placeholder and row.microseconds() <= self._sessions.get(key_of("session", agent, row.placeholder), 0):
            return True
        if row.session_id:
            named = key_of("session", agent, row.session_id)
        elif row.turn_id:
            may_be_shared = row.placeholder and self._is_counter(row.turn_id)
            named = key_of("unique_turn" if may_be_shared else "turn", agent, row.turn_id)
        elif row.user_id:
            named = row.moment(agent)
        else:
            return False
        return named in keys or self._is_of_erased_user(row, agent)

    def _is_erased_span(self, row: _Row, agents_with_traces: Callable[[], list[str]]) -> bool:
        """Return whether a span is erased. Unless it came with a token, its agent shows only in its trace's turn."""
        keys = self._keys
        if key_of("trace", row.only_for, row.trace_id) in keys:
            return True
        if row.kind != "evaluation":
            return False
        if row.evaluation() in keys or (row.only_for and self._is_of_erased_user(row, row.only_for)):
            return True
        if (session := str(row.trace_id).removeprefix(SESSION_KEY)) == row.trace_id:
            return False

        def has_erased_session(agent: str) -> bool:
            return key_of("session", agent, session) in keys

        if row.only_for:
            return has_erased_session(row.only_for)
        # A score may come before its trace, so it is kept unless every agent that sends traces has erased the session.
        return any(map(has_erased_session, self._agents)) and all(map(has_erased_session, agents_with_traces()))

    def _is_of_erased_user(self, row: _Row, *agents: str) -> bool:
        if not (self._users and row.user_id):
            return False
        ends = (self._users.get(key_of("user", agent, row.user_id)) for agent in agents)
        return any(until is not None and row.microseconds() <= until for until in ends)

    def _refresh(self, connection: Connection) -> None:
        with self._lock:
            if (now := time.monotonic()) - self._read_at < STALE_SECONDS:
                return
            if (count := connection.value("SELECT count() FROM tombstones")) != self._count:
                self._keys = frozenset(connection.table("SELECT key FROM tombstones")["key"].to_numpy().tolist())
                users = connection.rows("SELECT key, max(until) FROM tombstones WHERE until > 0 GROUP BY key")
                self._users = {row[0]: microseconds_of(row[1]) for row in users}
                sessions = connection.rows("SELECT key, max(until) FROM erasures WHERE subject = 'session' GROUP BY 1")
                self._sessions = {row[0]: microseconds_of(row[1]) for row in sessions}
                self._agents = [agent for (agent,) in connection.rows("SELECT DISTINCT agent FROM erasures")]
            self._count, self._read_at = count, now


_FILTERS: WeakKeyDictionary[Store, ErasureFilter] = WeakKeyDictionary()


def sieve_of(store: Store) -> ErasureFilter:
    return _FILTERS.get(store) or _FILTERS.setdefault(store, ErasureFilter(store.session_ids))
