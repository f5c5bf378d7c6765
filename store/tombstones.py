"""Hashes of what has been erased, and the sieve that keeps it out of every insert of events and spans."""

import hashlib
import threading
import time
from collections.abc import Collection
from datetime import datetime
from typing import Any, Literal
from weakref import WeakKeyDictionary

import msgspec
import pyarrow as pa

from canaryloop.clock import microseconds_of
from canaryloop.events import read_time
from canaryloop.store.database import Connection, Store

# A `moment` is a user and a time, which is all that names some events. With no agent, it names an evaluation among the
# spans. A `trace` has no agent, and a `quote` has a case in the agent's place. `changed` is a session that stays, and
# loses an event.
Kind = Literal["user", "session", "turn", "moment", "trace", "quote", "changed"]

# For this long, a process may not know of another's tombstones.
STALE_SECONDS = 1.0


def key_of(kind: Kind, agent: str, name: object) -> int:
    """It takes no secret, so it outlasts any change of keys. MD5 is the quickest one-way hash that both sides have."""
    digest = hashlib.md5(f"{kind}\n{agent}\n{name}".encode(), usedforsecurity=False).digest()
    return int.from_bytes(digest[:8], "little")


def key_sql(kind: Kind, agent: str, name: str) -> str:
    """`key_of`, for two expressions."""
    return f"reinterpretAsUInt64(MD5(concat('{kind}\\n', toString({agent}), '\\n', {name})))"


USER = key_sql("user", "agent", "user_id")
SESSION = key_sql("session", "agent", "session_id")
TURN = key_sql("turn", "agent", "turn_id")
MOMENT = key_sql("moment", "agent", "user_id, ' ', toString(toUnixTimestamp64Micro(time))")
EVALUATION = key_sql("moment", "''", "user_id, ' ', toString(start_us)")
CHANGED = key_sql("changed", "agent", "session_id")
TRACE = key_sql("trace", "''", "trace_id")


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
    """Of `events` or of `spans`."""

    type: Any = None
    agent: Any = None
    session_id: Any = None
    turn_id: Any = None
    user_id: Any = None
    time: Any = None
    trace_id: Any = None
    kind: Any = None
    start_us: Any = None

    def moment(self, agent: str) -> int:
        """The key of its user and time."""
        time = self.start_us if self.time is None else microseconds_of(read_time(self.time))
        return key_of("moment", agent, f"{self.user_id} {time}")


_decode = msgspec.json.Decoder(_Row).decode


class Sieve:
    """One for each store, from `sieve_of`. Any thread may use it."""

    def __init__(self) -> None:
        self._reading = threading.Lock()
        self._read_at = -float("inf")
        self._count = 0
        self._keys: frozenset[int] = frozenset()
        self._users: dict[int, datetime] = {}

    def look_again(self) -> None:
        """The next insert knows of all tombstones that are stored by now."""
        with self._reading:
            self._read_at = -float("inf")

    def sift(self, connection: Connection, rows: bytes) -> bytes:
        """JSON Lines, without those that are erased. With no tombstones it costs one count a second.

        An erased turn that no sweep has seen gets tombstones of its own, since other rows may name only it. So does an
        erased user's feedback, which may have been made of a span.
        """
        self._catch_up(connection)
        if not self._count:
            return rows
        lines, kept, found = rows.splitlines(keepends=True), [], set()
        for line in lines:
            try:
                row = _decode(line)
            except (msgspec.DecodeError, UnicodeDecodeError):
                row = _Row()  # ClickHouse will say what is wrong with it.
            if not self._is_erased(row):
                kept.append(line)
            elif row.type == "turn":
                found |= {key_of("session", row.agent, row.session_id), key_of("turn", row.agent, row.turn_id)}
            elif row.type == "feedback" and self._is_of_erased_user(row):
                found.add(row.moment(""))
        if unknown := found - self._keys:
            add_tombstones(connection, unknown, needs_sweep=True)
            self.look_again()
            return self.sift(connection, b"".join(kept))
        return rows if len(kept) == len(lines) else b"".join(kept)

    def _is_erased(self, row: _Row) -> bool:
        keys, agent = self._keys, row.agent
        if row.trace_id is not None:
            # Whose a span is shows only in its trace's turn.
            is_signed = row.kind == "evaluation" and bool(row.user_id)
            return key_of("trace", "", row.trace_id) in keys or (is_signed and row.moment("") in keys)
        if row.session_id:
            named = key_of("session", agent, row.session_id)
        elif row.turn_id:
            named = key_of("turn", agent, row.turn_id)
        elif row.user_id:
            named = row.moment(agent)
        else:
            return False
        return named in keys or self._is_of_erased_user(row)

    def _is_of_erased_user(self, row: _Row) -> bool:
        until = self._users.get(key_of("user", row.agent, row.user_id)) if self._users and row.user_id else None
        return until is not None and read_time(row.time) <= until

    def _catch_up(self, connection: Connection) -> None:
        with self._reading:
            if (now := time.monotonic()) - self._read_at < STALE_SECONDS:
                return
            if (count := connection.value("SELECT count() FROM tombstones")) != self._count:
                self._keys = frozenset(connection.table("SELECT key FROM tombstones")["key"].to_numpy().tolist())
                users = connection.rows("SELECT key, max(until) FROM tombstones WHERE until > 0 GROUP BY key")
                self._users = {row[0]: row[1] for row in users}
            self._count, self._read_at = count, now


_SIEVES: WeakKeyDictionary[Store, Sieve] = WeakKeyDictionary()


def sieve_of(store: Store) -> Sieve:
    return _SIEVES.get(store) or _SIEVES.setdefault(store, Sieve())
