"""Seeded changes to good input. FUZZ_SCALE multiplies their number, and FUZZ_SEED gives others."""

import json
import os
import random

from tests.limits.odd_values import ODD_VALUES

SCALE, SEED = int(os.environ.get("FUZZ_SCALE", "1")), int(os.environ.get("FUZZ_SEED", "0"))

ODD = [
    *ODD_VALUES,
    *(2**31, 2**32, 2**63, 2**64, -(2**63) - 1, 5e-324, 1e18, "1e999", "-0", "18446744073709551615"),
    *("1970-01-01", "9999-12-31", "2026-02-30T25:61:00", "9999w", "..", "%", "{a:String}", "\r\n", "\u2028", "İ", "🙂"),
    *([None], [{}], [""], {"": ""}, {"name": None}, {"\ud83d": "\ud83d"}, "[" * 2000),
    json.loads("[" * 300 + "]" * 300),
]  # fmt: skip
_ODD_BYTES = [
    *(bytes([byte]) for byte in b'\0\x7f\x80\xff\r\n"\\,;[]{}:-.e9'),
    b"\xff" * 9,
    b"\xed\xa0\xbd",
    b"\\ud83d",
]


class Mutator:
    def __init__(self):
        self.random = random.Random(SEED)

    def value(self, value):
        """With one part, at any depth, left out, repeated, moved or replaced."""
        paths = list(_paths(value, ()))
        for _ in range(self.random.choice((1, 1, 2))):
            value = self._change(value, self.random.choice(paths))
        return value

    def text(self, value):
        """As JSON, with a changed value or changed bytes."""
        if self.random.random() < 0.8:
            return json.dumps(self.value(value)).encode()
        return self.bytes(json.dumps(value, ensure_ascii=False, indent=self.random.choice((None, 1))).encode())

    def bytes(self, content):
        for _ in range(self.random.choice((1, 1, 2, 5))):
            start = self.random.randrange(len(content) + 1)
            end = start + self.random.choice((0, 1, 1, 1, 8, 200))
            odd = self.random.choice(_ODD_BYTES)
            middle = self.random.choice((b"", odd, odd, content[start:end] * 2, self.random.randbytes(end - start)))
            content = content[:start] + middle + content[end:]
        return content[: self.random.randrange(len(content) + 1)] if self.random.random() < 0.05 else content

    def cell(self):
        """An odd value as a form, a query or a table holds it."""
        odd = self.random.choice(ODD)
        return (odd if isinstance(odd, str) else json.dumps(odd)).encode(errors="surrogatepass")

    def _change(self, value, path):
        if not path:
            return self.random.choice(ODD)
        key, rest = path[0], path[1:]
        if not isinstance(value, dict | list) or key not in _keys(value):
            return value
        changed, lot = value.copy(), self.random.random()
        if rest or lot < 0.8:
            changed[key] = self._change(value[key], rest)
        elif lot < 0.9:
            del changed[key]
        elif isinstance(value, list):
            changed.append(value[key])
        else:
            changed[self.random.choice([*value, *(odd for odd in ODD if isinstance(odd, str))])] = value[key]
        return changed


def _keys(value):
    return value.keys() if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()


def _paths(value, path):
    yield path
    for key in _keys(value):
        yield from _paths(value[key], (*path, key))
