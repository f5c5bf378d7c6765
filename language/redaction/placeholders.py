"""Replaces personal values in a text with keyed placeholders. JSON stays JSON."""

import hmac
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

from canaryloop.language.redaction import numbers, secrets
from canaryloop.language.redaction.numbers import find_numbers
from canaryloop.language.redaction.patterns import compile_pattern, find_pattern, occurs_in
from canaryloop.language.redaction.secrets import find_fragments, find_secrets
from canaryloop.language.redaction.view import TAG_LENGTH, TAG_LETTERS, Found, places_in, view_of


def _escaped(words: Iterable[str]) -> str:
    return "|".join("".join(rf"\\+u{ord(char):04x}" for char in word) for word in words)


_PHONE_NAMES, _AFTER_PHONE_NAME = numbers.PHONE_HINT
# For RE2. A text in which the built-in rules find something has a match, and so has that text as a JSON string.
HINT = "|".join(
    [
        *secrets.HINTS,
        *numbers.HINTS,
        f"(?i:{_escaped(secrets.KEY_WORDS)})",
        f"(?i:{_PHONE_NAMES}|{_escaped(numbers.PHONE_WORDS)}){_AFTER_PHONE_NAME}",
        r"[０-９＠]|\\+u(?i:00[2-7a]|ff(?:0[89bde]|1\d|20)|201[0-4]|3000)",
    ]
)

_TAG = str.maketrans("0123456789abcdef", TAG_LETTERS)
_JSON_OPENING = re.compile(r'\s*+[\[{"]')
_JSON_TOKEN = re.compile(r'("(?:[^"\\]++|\\.)*+")(\s*+:)?|-?\d[\d.eE+-]*+|\}')
# One value's placeholder can lay bare the next, which was glued to it.
_MOST_PASSES = 4
_LONGEST_NAME = 40
# Starting a search costs more than reading a short string, so this many strings of JSON are first searched as one.
_STRINGS_AT_ONCE = 16
# The digit keeps a word such as "phone" in one string from matching with a number in the next.
_BETWEEN_STRINGS = "\n0\n"


class Placeholders:
    """Redacts texts under one key. It is thread-safe, and can be pickled."""

    def __init__(self, key: bytes, patterns: Mapping[str, str]) -> None:
        self._key = key
        self._patterns = {name: compile_pattern(pattern) for name, pattern in sorted(patterns.items())}

    def of(self, kind: str, value: str) -> str:
        digest = hmac.digest(self._key, f"{kind}:{value}".encode(errors="replace"), "sha256")
        return f"[{kind}_{digest.hex()[:TAG_LENGTH].translate(_TAG)}]"

    def redact(self, text: str, name: str = "") -> str:
        """Replace the personal values in a text. `name` is its key in JSON, which may say what a number is."""
        label = _label(name)
        for _ in range(_MOST_PASSES):
            if not (occurs_in(HINT, label + text) or self.matches_a_pattern(text)):
                break
            if _is_json(text):
                return self._in_json(text, name)
            before, text = text, self._in_prose(text, view_of(label))
            if text == before:
                break
        return text

    def matches_a_pattern(self, text: str) -> bool:
        """Return whether a pattern from the settings may match the text, or a string within it if it is JSON."""
        if not self._patterns:
            return False
        view = view_of(text)
        return any(occurs_in(pattern.pattern, view) for pattern in self._patterns.values())

    def _in_json(self, text: str, outer_name: str) -> str:
        """Redact JSON, and rewrite only the strings and numbers that change."""
        values, parts, done = _values_in(text, outer_name), [], 0
        while some := list(islice(values, _STRINGS_AT_ONCE)):
            joined = _BETWEEN_STRINGS.join([_label(name) + value for _, value, name in some])
            if not (self._patterns or occurs_in(HINT, joined)):
                continue
            for token, value, name in some:
                if (redacted := self.redact(value, name)) != value:
                    # Half a surrogate pair stays an escape.
                    written = json.dumps(redacted, ensure_ascii=False).encode(errors="backslashreplace").decode()
                    parts += [text[done : token.start()], written, token[2] or ""]
                    done = token.end()
        return "".join([*parts, text[done:]])

    def _in_prose(self, text: str, label: str) -> str:
        view, skip = view_of(text), len(label)
        found = [each for name, pattern in self._patterns.items() for each in find_pattern(name, pattern, view)]
        found += [
            each._replace(start=each.start - skip, end=each.end - skip)
            for find in (find_secrets, find_numbers, find_fragments)
            for each in find(label + view)
            if each.start >= skip
        ]
        if not found:
            return text
        place, parts, done = places_in(text), [], 0
        for start, end, kind, value in _merged(found):
            parts += [text[done : place(start)], self.of(kind, value)]
            done = place(end)
        return "".join([*parts, text[done:]])


def _label(name: str) -> str:
    return f"{name[-_LONGEST_NAME:]}: " if name else ""


def _values_in(text: str, outer_name: str) -> Iterator[tuple[re.Match[str], str, str]]:
    """Yield each key, string and number of a JSON text: its token, its text, and the key that it stands under."""
    name = outer_name
    for token in _JSON_TOKEN.finditer(text):
        string, colon = token.groups()
        if not string and token[0] == "}":
            name = outer_name
            continue
        value = token[0] if not string else json.loads(string) if "\\" in string else string[1:-1]
        yield token, value, "" if colon else name
        if colon:
            name = value


def _merged(found: list[Found]) -> list[Found]:
    """Sort the finds, and join those that overlap so that nothing is left of either."""
    merged: list[Found] = []
    for each in sorted(found, key=lambda each: (each.start, -each.end)):
        if merged and each.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(merged[-1].end, each.end))
        else:
            merged.append(each)
    return merged


def _is_json(text: str) -> bool:
    if not _JSON_OPENING.match(text):
        return False
    try:
        json.loads(text, parse_int=str)
    except (ValueError, RecursionError):
        return False
    return True
