"""Placeholder session ids, such as `default`, and the ids that their events are stored under instead.

A turn that is sent under a placeholder becomes a session of its own. The new id is a function of the event alone, so
order, retries and replays change nothing.
"""

import hashlib
import re
from typing import Any

from msgspec import json

from canaryloop.clock import microseconds_of
from canaryloop.events import read_time
from canaryloop.settings import Settings
from canaryloop.signals import MANUAL_QUERY

DERIVED_PREFIX = "no-session:"
"""A derived id is this prefix, the placeholder in lower case, a colon and a hash."""
_HASH_DIGITS = 16

IS_DERIVED_SQL = f"startsWith(session_id, '{DERIVED_PREFIX}')"
PLACEHOLDER_SQL = f"substring(session_id, {len(DERIVED_PREFIX) + 1}, -{_HASH_DIGITS + 1})"
"""The placeholder within a derived `session_id`."""
SENT_PLACEHOLDER_SQL = f"if({IS_DERIVED_SQL}, {PLACEHOLDER_SQL}, lowerUTF8(placeholder))"
"""The placeholder that a row of `events` was sent with, or else nothing."""

_COUNTER = re.compile(r"(?=.{1,16}$)\D*0*\d{0,2}\D*", re.DOTALL)


class SessionIds:
    """Recognises placeholder session ids, and derives the ids that replace them. It is thread-safe."""

    def __init__(self, settings: Settings) -> None:
        self.placeholders = frozenset(name.strip().lower() for name in settings.placeholder_sessions) - {""}
        self.anonymous_users = frozenset(name.strip().lower() for name in settings.anonymous_users)
        spellings = b"|".join(map(_in_any_case, sorted(self.placeholders))) or b"(?!)"
        self._may_be_placeholder = re.compile(b'"session_id":"(?:%b)"' % spellings)

    def is_placeholder(self, session_id: str) -> bool:
        return session_id.strip().lower() in self.placeholders

    def is_counter(self, turn_id: str) -> bool:
        """Return whether a turn id, such as `1` or `turn-02`, is likely to be used by other sessions too."""
        return bool(_COUNTER.fullmatch(turn_id)) or self.is_placeholder(turn_id)

    def of_turn(self, placeholder: str, turn_id: str, user_id: str = "") -> str:
        """Return the session id of a turn that was sent under a placeholder. A counter needs its user to be unique."""
        return _derived(placeholder, turn_id, self._known(user_id) if self.is_counter(turn_id) else "")

    def separate(self, rows: bytes) -> bytes:
        """Return rows of `events`, as JSON Lines, with no placeholder left in `session_id`."""
        if not self._may_be_placeholder.search(rows):
            return rows
        return b"\n".join(
            self._separated(line) if self._may_be_placeholder.search(line) else line for line in rows.split(b"\n")
        )

    def _separated(self, line: bytes) -> bytes:
        try:
            row = json.decode(line)
            if not self.is_placeholder(placeholder := row.get("session_id") or ""):
                return line
            row |= {"session_id": self._replacement(placeholder, row), "placeholder": placeholder}
        except (ValueError, KeyError, AttributeError, RecursionError):
            return line  # ClickHouse will say what is wrong with it.
        if "content" in row:
            # An earlier release may have stored the same event under the placeholder, and no two may share a name.
            row["content"] ^= 1
        return json.encode(row)

    def _replacement(self, placeholder: str, row: dict[str, Any]) -> str:
        """Return the session id to store. An empty one leaves the event to find its turn by turn id or by user."""
        turn_id, user_id = row.get("turn_id") or "", self._known(row.get("user_id") or "")
        if row["type"] == "turn":
            if user_id or not self.is_counter(turn_id):
                return self.of_turn(placeholder, turn_id, user_id)
            return _derived(placeholder, turn_id, row["version"], microseconds_of(read_time(row["time"])))
        if turn_id:
            return self.of_turn(placeholder, turn_id, user_id) if user_id and self.is_counter(turn_id) else ""
        if user_id and row.get("kind") == MANUAL_QUERY:
            return ""
        # The event belongs to no turn. If all such events shared one id, each would make settling read them all again.
        return _derived(placeholder, "", user_id, microseconds_of(read_time(row["time"])))

    def _known(self, user_id: str) -> str:
        return "" if user_id.strip().lower() in self.anonymous_users else user_id.strip()


def _derived(placeholder: str, *identity: object) -> str:
    digest = hashlib.blake2b(json.encode(identity), digest_size=_HASH_DIGITS // 2).hexdigest()
    return f"{DERIVED_PREFIX}{placeholder.strip().lower()}:{digest}"


def _in_any_case(name: str) -> bytes:
    """Return a pattern for a text within a JSON string. `re.IGNORECASE` knows only ASCII, and slows the search."""
    cases = (sorted({re.escape(json.encode(each)[1:-1]) for each in (char, char.upper())}) for char in name)
    return b"".join(b"(?:%b)" % b"|".join(forms) for forms in cases)
