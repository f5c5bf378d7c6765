"""Validates a case's regular expression, in a time that depends only on its length.

`re.compile` visits every character of every range, so a short pattern could hold up a request for seconds. Python has
no public way only to parse, so this uses the private parser. That finds the same faults as compiling, except for a
look-behind of varying width, which is checked here. A test holds the result equal to that of `re.compile`.
"""

import re
from re import _parser  # type: ignore[attr-defined]

_MAX_LENGTH = 10_000


def usable_pattern(pattern: str) -> str:
    """Return the pattern, or raise a ValueError whose message continues a sentence that names the field."""
    if len(pattern) > _MAX_LENGTH:
        raise ValueError(f"is over the limit of {_MAX_LENGTH:,} characters")
    try:
        _check_lookbehinds(_parser.parse(pattern))
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    return pattern


def _check_lookbehinds(node: object) -> None:
    match node:
        case (_parser.ASSERT | _parser.ASSERT_NOT, (-1, _parser.SubPattern() as inner)):
            if len(set(inner.getwidth())) > 1:
                raise re.error("look-behind requires fixed-width pattern")
            _check_lookbehinds(inner)
        case _parser.SubPattern(data=children) | [*children]:
            for child in children:
                _check_lookbehinds(child)
