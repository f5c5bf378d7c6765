"""Finds the few texts of a column that a pattern matches, with one search over all of them."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from canaryloop.text.redaction.patterns import linear

Texts = pa.Array | pa.ChunkedArray

# What a pattern sees before and after each text. No pattern may match across one.
START, END = "\x02", "\x03"

_SPACE = r"[ \t\x{a0}\x{3000}]+"
_APOSTROPHE = "['’‘`´＇]?"


def compile_wording(pattern: str) -> Any:
    """Compile a pattern for RE2 so that it matches text as people type it.

    Line breaks and indentation are layout. A space matches any run of spaces, and an apostrophe matches a straight
    one, a curly one or none. Letter case does not matter.
    """
    pattern = re.sub(r"\n *", "", pattern).replace(" ", _SPACE).replace("'", _APOSTROPHE)
    return linear(f"(?i){pattern}".encode())


def leading_bytes(texts: Texts, longest: int) -> pa.Array:
    """Return the first `longest` bytes of each string or binary text, with a null read as an empty text."""
    cut = pc.binary_slice(texts.cast(pa.large_binary()), 0, longest).fill_null(b"")
    return cut.combine_chunks() if isinstance(cut, pa.ChunkedArray) else cut


def matching_rows(pattern: Any, texts: pa.Array) -> Iterator[int]:
    """Yield the rows of `leading_bytes` in which the pattern matches, each between START and END."""
    if not len(texts):
        return
    start, end, nothing = (pa.scalar(mark.encode(), pa.large_binary()) for mark in (START, END, ""))
    marked = pc.binary_join_element_wise(start, texts, end, nothing)
    offsets = np.frombuffer(marked.buffers()[1], np.int64, len(marked) + 1)
    joined = marked.buffers()[2].to_pybytes()[: offsets[-1]]
    position = 0
    while found := pattern.search(joined, position):
        row = int(offsets.searchsorted(found.start(), "right")) - 1
        yield row
        position = int(offsets[row + 1])
