"""Checks a case's regular expression, in a time that grows with its length alone.

Compiling one visits every character of every range, so a short pattern can take seconds. Parsing finds the same faults,
but for one that is looked for here.
"""

import re
from re import _parser  # type: ignore[attr-defined]

_LONGEST = 10_000


def usable_pattern(pattern: str) -> str:
    """The message of a ValueError continues a sentence that names the field."""
    if len(pattern) > _LONGEST:
        raise ValueError(f"is over the limit of {_LONGEST:,} characters")
    try:
        _check_looks_behind(_parser.parse(pattern))
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    return pattern


def _check_looks_behind(node: object) -> None:
    match node:
        case (_parser.ASSERT | _parser.ASSERT_NOT, (-1, _parser.SubPattern() as inner)):
            if len(set(inner.getwidth())) > 1:
                raise re.error("look-behind requires fixed-width pattern")
            _check_looks_behind(inner)
        case _parser.SubPattern(data=children) | [*children]:
            for child in children:
                _check_looks_behind(child)
