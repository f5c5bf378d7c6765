"""Checks a query's syntax tree against what is allowed. The embedded engine has no grants that could do so."""

import re
from collections.abc import Collection

from canaryloop.analysis.sql import functions
from canaryloop.analysis.sql.syntax_tree import Node
from canaryloop.analysis.sql.time_zones import check_zones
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
    _check_constants(tree)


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
    check_zones(name, arguments)


def _check_constants(tree: Node) -> None:
    """Refuse what could make a constant of many rows. Searching it for each row would run past the time limit."""
    nodes = list(tree.walk())
    calls = [node for node in nodes if node.kind == "Function" and node.children]
    tables = [child for node in nodes if node.kind in ("TableExpression", "WithElement") for child in node.children]
    sets = [call.children[0].children[-1] for call in calls if _takes_rows(call)]
    of_rows = set(map(id, [*tables, *sets]))
    has_value = any(node.kind == "Subquery" and id(node) not in of_rows for node in nodes)
    if has_value and (collecting := [call.name for call in calls if functions.collects_rows(call.name)]):
        raise InputError(
            f"A query with {collecting[0]} cannot use a subquery as a value. Use IN (SELECT ...) or a join."
        )


def _takes_rows(call: Node) -> bool:
    return call.name.lower() in {*functions.MEMBERSHIP, "exists"} and bool(call.children[0].children)


def _is_set(node: Node) -> bool:
    """Return whether the right side of IN is anything but a name. No allowed function is a table function."""
    return node.kind in ("Subquery", "Literal", "Function")


def _is_call(node: Node, function: str) -> bool:
    return (node.kind, node.name) == ("Function", function)
