"""Compiles and runs the patterns from the settings. RE2 keeps a search linear in the length of the text."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import re2

from canaryloop.language.redaction.view import HIDDEN, PLAIN_FORMS, Found

# Each search may read to the end of the text, so their number is bounded too.
MOST_MATCHES = 1000

_SYNTAX = re.compile(r"\\Q.*?(?:\\E|$)|\\[pP]\{\^|\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]\\])*+\]|.", re.DOTALL)
_ANCHORS = frozenset({"^", "$", r"\A", r"\z"})


def linear(pattern: str | bytes, most_memory: int = 32 * 2**20) -> Any:
    """Compile for RE2, which otherwise logs to the standard error by itself."""
    options = re2.Options()
    options.log_errors, options.max_mem = False, most_memory
    return re2.compile(pattern, options)


def occurs_in(pattern: str, text: str) -> bool:
    """Return whether an RE2 pattern matches anywhere in the text. RE2 reads a long text far quicker than `re` does."""
    return _for_bytes(pattern).search(text.encode(errors="replace")) is not None


def compile_pattern(pattern: str) -> Any:
    """Compile a pattern to run on a view. A ValueError's message continues a sentence that names the pattern."""
    try:
        compiled = linear("".join(re.escape(PLAIN_FORMS[char]) if char in PLAIN_FORMS else char for char in pattern))
    except re2.error as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
        raise ValueError(f"is not RE2, which has no lookaround and no backreferences: {cause}") from None
    # A whole row is searched before its texts are, and there they would match in other places.
    if not _ANCHORS.isdisjoint(_SYNTAX.findall(pattern)):
        raise ValueError(r"has ^ or $, but is looked for anywhere in a text. Use \b")
    if any(match.start() == match.end() for match in compiled.finditer("a 1")):
        raise ValueError("matches the empty text")
    return compiled


def find_pattern(name: str, compiled: Any, view: str) -> Iterator[Found]:
    """Yield the matches, or their groups named `value`. After MOST_MATCHES, the rest of the text is one match."""
    group = compiled.groupindex.get("value", 0)
    for count, match in enumerate(compiled.finditer(view)):
        start, end = match.span(group) if count < MOST_MATCHES else (match.start(), len(view))
        if view[start:end].strip(HIDDEN):
            yield Found(start, end, name, view[start:end])
        if count == MOST_MATCHES:
            return


@cache
def _for_bytes(pattern: str) -> Any:
    """Compile a pattern for bytes, which spares RE2's wrapper the counting of characters."""
    return linear(pattern.encode())
