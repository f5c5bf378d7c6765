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
# With `evidence`, these are all the fields of events, spans and their calls that may hold an end user's words.
TEXT_FIELDS = ("question", "answer", "sql", "text", "error", "args", "result")

_SHORTEST_KEY = 32
_WITHIN = r'(?:[^"\\]|\\.)'
_OPENING = rf'"(?:{"|".join(TEXT_FIELDS)})":\s*"|"(?:evidence|attributes)":\s*[\[{{]\s*(?:"{_WITHIN}*"\s*[:,]\s*)*"'
_TAG_END = rf"_[{TAG_LETTERS}]{{{TAG_LENGTH}}}\]"
_TAG = re.compile(_TAG_END.encode())
# `content` is not always last. No text can match, as its quotes are escaped, and no attribute, as it is no number.
_OWN_CONTENT = re.compile(rb',"content":\d+')
# An empty `error` says that nothing failed, and a `value` of 0 is a score. Other blanks are as good as not sent.
_BLANK_COUNTS = frozenset({"error", "value"})


class Redactor:
    """Redacts rows as the setting stored_text asks. It is thread-safe, and can be pickled."""

    def __init__(self, mode: StoredText, key: bytes, patterns: Mapping[str, str]) -> None:
        self.mode = mode
        self.placeholders = Placeholders(key, patterns)
        self._has_patterns = bool(patterns)

    def rows(self, rows: bytes) -> bytes:
        """Return JSON Lines redacted. The last line needs no ending, and redacting again changes nothing."""
        if self.mode == "verbatim":
            return rows
        redacted, done = bytearray(), 0
        for start, end in self._candidates(rows):
            redacted += rows[done:start]
            redacted += self._row(rows[start:end])
            done = end
        return bytes(redacted + rows[done:]) if done else rows

    def _candidates(self, rows: bytes) -> Iterator[tuple[int, int]]:
        """Yield the start and end of each row that may need a change. One search usually skips all the others."""
        start = 0
        while start < len(rows):
            hit = _candidate_pattern().search(rows, start)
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
        return _with_content_hash(json.encode(row))

    def _redacted(self, fields: Row) -> None:
        redact = self.placeholders.redact
        for name in TEXT_FIELDS:
            if text := fields.get(name):
                fields[name] = redact(text)
        if passages := fields.get("evidence"):
            fields["evidence"] = list(map(redact, passages))

    def _without_text(self, fields: Row) -> None:
        """Remove all text, but keep what metrics need: whether it failed, and which calls had equal arguments."""
        error, args = fields.get("error"), fields.get("args")
        for name in (*TEXT_FIELDS, "evidence"):
            fields.pop(name, None)
        if error is not None:
            fields["error"] = error and "true"
        if args:
            fields["args"] = args if PLACEHOLDER.fullmatch(args) else self.placeholders.of("args", args)


VERBATIM = Redactor("verbatim", b"", {})


def redactor_for(settings: Settings) -> Redactor:
    """Return the redactor of a lasting store. It may create a key in the data folder, which the caller holds."""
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
    """Return a redactor with a random key, for a store that ends with its process."""
    return Redactor(settings.stored_text, secrets.token_bytes(_SHORTEST_KEY), settings.redaction_patterns)


def with_content(rows: bytes) -> bytes:
    """Give rows that were built from redacted ones the `content` hash that redacting would give them."""
    return b"\n".join(map(_with_content_hash, rows.split(b"\n"))) if _TAG.search(rows) else rows


def without_content(row: bytes) -> bytes:
    return _OWN_CONTENT.sub(b"", row)


def key_in(path: Path) -> bytes:
    """Return the redaction key in a file, which is created if there is none."""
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
    """Write a new key, which is whole and on disk before any row depends on it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with private_file(path) as file:
        file.write_text(f"{secrets.token_hex(_SHORTEST_KEY)}\n")


def _with_content_hash(row: bytes) -> bytes:
    """Add the `content` hash to a row that has placeholders. Other rows get the table's own hash.

    The hash leaves out the placeholders' tags, so that the key neither decides a tie nor makes a copy look new. It
    leaves out the original values too, since a phone number could be guessed from a hash that has no key.
    """
    if not _TAG.search(row):
        return row
    text = json.encode(_without_blanks(json.decode(row)), order="sorted")
    digest = hashlib.blake2b(_TAG.sub(b"]", text), digest_size=8).digest()
    return b'%b,"content":%d}' % (row[:-1], int.from_bytes(digest))


def _without_blanks(row: Row) -> Row:
    """Return the row in a form that is equal for all spellings of an event that the table stores alike."""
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
def _candidate_pattern() -> Any:
    """Return a pattern for a sign of a personal value within a text. Ids, often long numbers, do not match it."""
    return linear(f"(?:{_OPENING}){_WITHIN}*?(?:{HINT}|{_TAG_END})".encode())
