"""Finds the few texts of a column that a pattern matches, with one search over all of them."""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from canaryloop.language.redaction.patterns import linear
from canaryloop.language.traditional import TRADITIONAL_FORMS

Texts: TypeAlias = "pa.Array[Any] | pa.ChunkedArray[Any]"

# What a pattern sees before and after each text. A pattern may begin with START and finish with END, and must match
# neither anywhere else, so that no match spans two texts.
START, END = "\x02", "\x03"
# For character classes: the marks that end a clause, other than a question mark, and the common emoji.
PAUSE = r"\n\r,.;:!…~(—–，。；：！、～（"
EMOJI = r"\x{1f300}-\x{1faff}"
# One character of what may stand between two clauses.
GAP = rf"[\s{PAUSE}{EMOJI}?？*\-\x{{a0}}\x{{3000}}]"
# One character that does not end a sentence, and one that does not end a clause either.
IN_SENTENCE = rf"[^{START}{END}\n.!?。！？]"
IN_CLAUSE = rf"[^{START}{END}\n.!?。！？,，;；:：]"

# A ceiling, of which a pattern takes what its texts call for. With too little, RE2 is silently a hundred times slower.
_MOST_MEMORY = 128 * 2**20

_AS_TYPED = {" ": r"(?:[ \t\x{a0}\x{3000}]+)", "'": "['’‘`´＇]?", ",": "[,，]", "(": "(?:"}
_SYNTAX = re.compile(r"\\.|\[(?:\\.|[^\]\\])+\]|\{\d+,\d*\}|.", re.DOTALL)
_LAYOUT = re.compile(r"\n *")
_MARKS = tuple(pa.scalar(mark.encode(), pa.large_binary()) for mark in (START, END, ""))


class Match(NamedTuple):
    row: int
    text: bytes
    """The text between START and END."""
    start: int
    end: int


@cache
def wording(pattern: str) -> Any:
    """Compile a pattern for RE2, so that it matches UTF-8 text as people type it, in time linear in the text.

    Line breaks and indentation are layout, and no group captures. A space matches any run of spaces, a comma also
    matches a Chinese one, and an apostrophe matches a straight one, a curly one or none. Letter case does not matter,
    and a simplified Chinese character also matches its traditional forms.
    """
    tokens = _SYNTAX.findall(_LAYOUT.sub("", pattern))
    return linear(f"(?i){''.join(map(_as_typed, tokens))}".encode(), _MOST_MEMORY)


def any_of(*tables: Mapping[str, str]) -> str:
    """Return one pattern that matches what any pattern does in these tables of examples and their patterns."""
    return f"({'|'.join(pattern for table in tables for pattern in table.values())})"


def leading_bytes(texts: Texts, longest: int) -> pa.LargeBinaryArray:
    """Return the first `longest` bytes of each string or binary text, with a null read as an empty text."""
    binaries: Any = texts.cast(pa.large_binary())
    cut = pc.binary_slice(binaries, 0, longest).fill_null(b"")
    return cast(pa.LargeBinaryArray, cut.combine_chunks() if isinstance(cut, pa.ChunkedArray) else cut)


def first_matches(pattern: str, texts: pa.LargeBinaryArray, within: int) -> Iterator[Match]:
    """Yield the first match of the wording `pattern` in each text of `leading_bytes` that has one in `within` bytes."""
    if not len(texts):
        return
    marked = _marked(pc.binary_slice(texts, 0, within))
    _, offset_buffer, text_buffer = marked.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(marked) + 1)
    joined = text_buffer[: offsets[-1]].to_pybytes()
    spans = np.array([found.span() for found in wording(pattern).finditer(joined)], np.int64).reshape(-1, 2)
    rows, first = np.unique(offsets.searchsorted(spans[:, 0], "right") - 1, return_index=True)
    starts, ends = (spans[first].T - offsets[rows]).tolist()
    yield from map(Match, rows.tolist(), _marked(texts.take(rows)).to_pylist(), starts, ends)


def _marked(texts: Any) -> Any:
    """Return a new array of large binaries, which holds each text between START and END."""
    start, end, separator = _MARKS
    return pc.binary_join_element_wise(start, texts, end, separator)


def _as_typed(token: str) -> str:
    if token in TRADITIONAL_FORMS:
        return f"[{token}{TRADITIONAL_FORMS[token]}]"
    if token.startswith("["):
        return "".join(char + TRADITIONAL_FORMS.get(char, "") for char in token)
    return _AS_TYPED.get(token, token)
