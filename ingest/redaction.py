"""Takes personal values, or all text, out of finished rows of events and spans, before they are written anywhere."""

import hashlib
import re
import secrets
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from msgspec import json

from canaryloop.errors import InputError
from canaryloop.language.redaction.patterns import linear
from canaryloop.language.redaction.placeholders import HINT, Placeholders
from canaryloop.language.redaction.view import PLACEHOLDER, TAG_LENGTH, TAG_LETTERS
from canaryloop.settings import Settings
from canaryloop.settings.redaction import StoredText
from canaryloop.store.private_files import private_file

Row = dict[str, Any]

KEY_FILE = "redaction.key"
# A row cannot grow by this factor, even if each character of it becomes a placeholder.
MOST_GROWTH = 64
# In rows of either table, and in their calls. With `evidence`, these are all that may hold an end user's words.
TEXT_FIELDS = ("question", "answer", "sql", "text", "error", "args", "result")

_SHORTEST_KEY = 32
_WITHIN = r'(?:[^"\\]|\\.)'
_OPENING = rf'"(?:{"|".join(TEXT_FIELDS)})":\s*"|"(?:evidence|attributes)":\s*[\[{{]\s*(?:"{_WITHIN}*"\s*[:,]\s*)*"'
_TAG_END = rf"_[{TAG_LETTERS}]{{{TAG_LENGTH}}}\]"
_TAG = re.compile(_TAG_END.encode())
# Not always the last field. Within a text its quotes would be escaped, and an attribute's value is no number.
_OWN_CONTENT = re.compile(rb',"content":\d+')
# An empty `error` says that nothing failed, and a `value` of 0 is a score. Other blanks are as good as not sent.
_BLANK_COUNTS = frozenset({"error", "value"})


class Redactor:
    """Any thread may use it, and it can be pickled."""

    def __init__(self, mode: StoredText, key: bytes, patterns: Mapping[str, str]) -> None:
        self.mode = mode
        self.placeholders = Placeholders(key, patterns)
        self._has_patterns = bool(patterns)

    def rows(self, rows: bytes) -> bytes:
        """JSON Lines, of which the last needs no ending. Doing it again changes nothing."""
        if self.mode == "verbatim":
            return rows
        redacted, done = bytearray(), 0
        for start, end in self._suspects(rows):
            redacted += rows[done:start]
            redacted += self._row(rows[start:end])
            done = end
        return bytes(redacted + rows[done:]) if done else rows

    def _suspects(self, rows: bytes) -> Iterator[tuple[int, int]]:
        """Where the rows are that may have to change. As a rule one search passes over all others."""
        start = 0
        while start < len(rows):
            hit = _suspect().search(rows, start)
            first = rows.rfind(b"\n", 0, hit.start()) + 1 if hit else len(rows)
            while start < first and (self.mode == "none" or self._has_patterns):
                end = _end_of_row(rows, start)
                if self.mode == "none" or self.placeholders.matches_a_pattern(rows[start:end].decode()):
                    yield start, end
                start = end + 1
            if not hit:
                return
            yield first, (end := _end_of_row(rows, first))
            start = end + 1

    def _row(self, line: bytes) -> bytes:
        row = json.decode(line)
        row.pop("content", None)
        change = self._without_text if self.mode == "none" else self._redacted
        for fields in (row, *(row.get("tools") or row.get("calls") or ())):
            change(fields)
        if attributes := row.get("attributes"):
            redact = self.placeholders.redact
            row["attributes"] = {name: redact(value, name) for name, value in attributes.items()}
        return _named(json.encode(row))

    def _redacted(self, fields: Row) -> None:
        redact = self.placeholders.redact
        for name in TEXT_FIELDS:
            if text := fields.get(name):
                fields[name] = redact(text)
        if passages := fields.get("evidence"):
            fields["evidence"] = list(map(redact, passages))

    def _without_text(self, fields: Row) -> None:
        """What the numbers need stays: that something failed, and which calls have the same arguments."""
        error, args = fields.get("error"), fields.get("args")
        for name in (*TEXT_FIELDS, "evidence"):
            fields.pop(name, None)
        if error is not None:
            fields["error"] = error and "true"
        if args:
            fields["args"] = args if PLACEHOLDER.fullmatch(args) else self.placeholders.of("args", args)


VERBATIM = Redactor("verbatim", b"", {})


def redactor_for(settings: Settings) -> Redactor:
    """For what is kept. With embedded ClickHouse, a key may be made in the data folder, which the caller holds."""
    if settings.stored_text == "verbatim":
        return VERBATIM
    if settings.redaction_key:
        key = settings.redaction_key.get_secret_value().encode()
    elif settings.clickhouse_url or settings.kafka_servers:
        raise InputError(
            "With a ClickHouse server or Kafka, every process needs the same redaction_key. "
            "Make one with `openssl rand -hex 32`, and set CANARYLOOP_REDACTION_KEY."
        )
    else:
        key = key_in(settings.data_dir / KEY_FILE)
    return Redactor(settings.stored_text, key, settings.redaction_patterns)


def passing_redactor(settings: Settings) -> Redactor:
    """For a store that ends with its process, as this key does."""
    return Redactor(settings.stored_text, secrets.token_bytes(_SHORTEST_KEY), settings.redaction_patterns)


def with_content(rows: bytes) -> bytes:
    """Rows that were made of redacted ones, named as redacting would name them."""
    return b"\n".join(map(_named, rows.split(b"\n"))) if _TAG.search(rows) else rows


def without_content(row: bytes) -> bytes:
    """A redacted row without the name that redacting gave it."""
    return _OWN_CONTENT.sub(b"", row)


def key_in(path: Path) -> bytes:
    try:
        if not path.exists():
            _make_key(path)
        key = path.read_bytes().strip()
    except OSError as error:
        raise InputError(f"The redaction key {path} cannot be used: {error.strerror}.") from error
    if len(key) < _SHORTEST_KEY:
        raise InputError(f"The redaction key {path} is damaged. Put it back, or delete it to have a new one made.")
    return key


def _make_key(path: Path) -> None:
    """It is whole and on disk before any row depends on it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with private_file(path) as file:
        file.write_text(f"{secrets.token_hex(_SHORTEST_KEY)}\n")


def _named(row: bytes) -> bytes:
    """A row that has placeholders gets its `content` here, and not from the table's own hash.

    Their tags are left out, so that no key decides a tie or makes a copy look new. The values are left out too, since
    a phone number could be guessed from a hash that had no key.
    """
    if not _TAG.search(row):
        return row
    text = json.encode(_without_blanks(json.decode(row)), order="sorted")
    digest = hashlib.blake2b(_TAG.sub(b"]", text), digest_size=8).digest()
    return b'%b,"content":%d}' % (row[:-1], int.from_bytes(digest))


def _without_blanks(row: Row) -> Row:
    """The same for every spelling of an event that the table would store alike."""
    filled: Row = {
        name: float(value) if name in ("latency_ms", "cost_usd", "value") else value
        for name, value in row.items()
        if value is not None and (name in _BLANK_COUNTS or value not in ("", [], {}))
    }
    if calls := filled.get("tools"):
        filled["tools"] = [{name: value for name, value in call.items() if value != ""} for call in calls]
    return {"revision": 0} | filled


def _end_of_row(rows: bytes, start: int) -> int:
    return end if (end := rows.find(b"\n", start)) >= 0 else len(rows)


@cache
def _suspect() -> Any:
    """A hint within a text, so that ids, which are often long numbers, cost nothing."""
    return linear(f"(?:{_OPENING}){_WITHIN}*?(?:{HINT}|{_TAG_END})".encode())
