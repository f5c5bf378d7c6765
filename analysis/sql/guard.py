"""Checks a query's syntax tree against what is allowed. The embedded engine has no grants that could do so."""

import re
from collections.abc import Collection

from canaryloop.analysis.sql import functions
from canaryloop.analysis.sql.syntax_tree import Node
from canaryloop.analysis.sql.views import VIEWS
from canaryloop.errors import InputError

ONLY_VIEWS = f"A query can read only the views {', '.join(VIEWS[:-1])} and {VIEWS[-1]}."
ONE_SELECT = "A query must be one SELECT, with no FORMAT, INTO OUTFILE or SETTINGS."
NO_SETTINGS = "A query cannot have SETTINGS."

# Only kinds of which ClickHouse prints every expression. It prints nothing of `APPLY` or of a named window.
_KINDS = {
    *("SelectWithUnionQuery", "SelectIntersectExceptQuery", "SelectQuery", "Subquery", "WithElement"),
    *("TablesInSelectQuery", "TablesInSelectQueryElement", "TableExpression", "TableIdentifier"),
    *("TableJoin", "ArrayJoin", "OrderByElement", "WindowDefinition"),
    *("ExpressionList", "Function", "Identifier", "Literal"),
    *("Asterisk", "QualifiedAsterisk", "ColumnsRegexpMatcher", "ColumnsTransformerList", "ColumnsExceptTransformer"),
}
_REFUSALS = {
    "Set": NO_SETTINGS,
    "WindowListElement": "A query cannot have a WINDOW clause. Write the window out after OVER.",
    "ColumnsApplyTransformer": "A query cannot use APPLY. Call the function on each column.",
}


def check_query(tree: Node, tables: Collection[str]) -> None:
    """Raise InputError unless the query only computes on the views. `tables` are all that a bare name could mean."""
    # Each clause about the output is a further child of the root.
    if tree.kind != "SelectWithUnionQuery" or len(tree.children) != 1:
        raise InputError(ONE_SELECT)
    for node in tree.walk():
        if node.kind not in _KINDS:
            raise InputError(_REFUSALS.get(node.kind, f"A query cannot use what ClickHouse calls {node.kind}."))
        if node.kind == "TableExpression":
            _check_source(node.children[0], tables)
        elif node.kind == "Function":
            _check_call(node)


def _check_source(source: Node, tables: Collection[str]) -> None:
    """Allow a subquery, a view, or a bare name of no table, which is either defined by WITH or unknown."""
    if source.kind == "Subquery" or (source.kind == "TableIdentifier" and source.name in VIEWS):
        return
    if source.kind != "TableIdentifier":
        raise InputError(f"The table function {source.name} is not allowed. {ONLY_VIEWS}")
    if not re.fullmatch(r"\w+", source.name):
        raise InputError(f"{source.name} is not allowed. {ONLY_VIEWS} Name them without a database.")
    if source.name in tables:
        raise InputError(f"The table {source.name} is not allowed, and WITH cannot reuse its name. {ONLY_VIEWS}")


def _check_call(call: Node) -> None:
    if not functions.is_allowed(call.name):
        raise InputError(f"The function {call.name} is not among those that a query may call.")
    name, arguments = call.name.lower(), call.children[0].children if call.children else []
    if name in functions.MEMBERSHIP and not all(map(_is_set, arguments[1:])):
        raise InputError("IN takes a list of values or a subquery, and no name. For an array, use has(array, value).")
    if name in functions.HIGHER_ORDER and len(arguments) > 1 and not _is_call(arguments[0], "lambda"):
        raise InputError(f"The first argument of {call.name} must be written out, as in x -> x + 1.")


def _is_set(node: Node) -> bool:
    """Return whether the right side of IN is anything but a name. No allowed function is a table function."""
    return node.kind in ("Subquery", "Literal", "Function")


def _is_call(node: Node, function: str) -> bool:
    return (node.kind, node.name) == ("Function", function)
