"""Lets a query name a time zone only by a plain name, since ClickHouse 26.3 reads the zone `file:PATH` from a file."""

import re
from collections.abc import Iterable, Sequence

from canaryloop.analysis.sql import functions
from canaryloop.analysis.sql.syntax_tree import Node
from canaryloop.errors import InputError

_REFUSAL = "A time zone must be written out as a plain name, as in 'Asia/Shanghai', and so must a type."
_NAME = r"'(?:\w[\w/+-]*)?'"
# A letter before a quote would make it a text in hexadecimal.
_TYPE = rf"(?:[\w(), =-]|(?<=[(, ]){_NAME})+"
_LITERAL = rf"{_NAME}|U?Int64_\d+"
# The origin of `toStartOfInterval` stands where a zone may. These give a time, which is never read as a zone.
_TIMES = {"todate", "todatetime", "todatetime64"}
# One of these stands for several arguments, and so hides which is the zone.
_MATCHERS = {"Asterisk", "QualifiedAsterisk", "ColumnsRegexpMatcher"}


def check_zones(function: str, arguments: Sequence[Node]) -> None:
    """Raise InputError if a call may be given a zone that is no plain name. `function` is in lower case."""
    if function in functions.CASTS:
        is_plain = len(arguments) > 1 and all(map(_is_type, arguments[1:]))
    elif (first := functions.FIRST_ZONE_ARGUMENT.get(function)) is not None:
        is_plain = all(map(_is_option, arguments[first:]))
    else:
        return
    if not is_plain or any(each.kind in _MATCHERS for each in arguments):
        raise InputError(f"{_REFUSAL} The options of {function} cannot be computed.")


def check_placeholders(text: str, names: Iterable[str]) -> None:
    """Do the same for the type in each `{name:Type}`, which ClickHouse reads before it gives a query's tree."""
    if any(re.search(rf"\{{`?{name}`?:(?!{_TYPE}\}})", text) for name in names):
        raise InputError(_REFUSAL)


def _is_type(node: Node) -> bool:
    return node.kind == "Literal" and bool(re.fullmatch(f"'{_TYPE}'", _written(node)))


def _is_option(node: Node) -> bool:
    if node.kind == "Literal":
        return bool(re.fullmatch(_LITERAL, _written(node)))
    return node.kind == "Function" and node.name.lower() in _TIMES


def _written(literal: Node) -> str:
    """Return a literal without the backslashes that the tree has before each quote."""
    return re.sub(r"\\+'", "'", literal.name)
