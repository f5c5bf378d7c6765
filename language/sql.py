"""Finds the tables that a piece of SQL reads."""

import logging
import re
from functools import lru_cache

_DIALECTS = ("mysql", "postgres", "tsql", "clickhouse")
_LONGEST = 20_000
_QUERY_OPENING = re.compile(r"(?:[\s(]|--[^\n]*+|/\*(?:(?!\*/).)*+\*/)*+(?:select|with)\b", re.IGNORECASE | re.DOTALL)
_LITERAL = re.compile(r"'[^']*'|(?<![\w.])\d+(?:\.\d+)?(?![\w.])")

# sqlglot quotes what it cannot parse in a warning, and end users' queries do not belong in a log.
logging.getLogger("sqlglot").setLevel(logging.CRITICAL)


def share_no_table(first: str, second: str) -> bool:
    """Return whether both queries name tables, and no name is in both. Schemas and letter case are ignored."""
    if not (first and second):
        return False
    first_tables, second_tables = _tables(first), _tables(second)
    return bool(first_tables and second_tables) and first_tables.isdisjoint(second_tables)


def is_query(text: str) -> bool:
    """Return whether the text opens as a query does and names a table. Whoever runs it must still bar writes."""
    return bool(_QUERY_OPENING.match(text) and _tables(text))


def _tables(sql: str) -> frozenset[str]:
    if len(sql) > _LONGEST:
        return frozenset()
    # Parsing is slow, and most queries differ from an earlier one only in their values.
    return _parse(_LITERAL.sub(lambda literal: "'1'" if literal[0].startswith("'") else "1", sql))


@lru_cache(maxsize=2048)
def _parse(sql: str) -> frozenset[str]:
    import sqlglot  # Slow to import, and most agents never need it.

    # The parser backtracks, and thirty joins without conditions would take it hours. A count, unlike a time limit,
    # gives the same answer in every process.
    most_nodes = 1000 + len(sql)
    for dialect in _DIALECTS:
        try:
            statements = [statement for statement in sqlglot.parse(sql, dialect, max_nodes=most_nodes) if statement]
        except Exception:  # Text that is not SQL raises more than SqlglotError, and must never stop settling.
            continue
        tables = {table.name.lower() for each in statements for table in each.find_all(sqlglot.exp.Table)}
        aliases = {cte.alias.lower() for each in statements for cte in each.find_all(sqlglot.exp.CTE)}
        return frozenset(tables - aliases - {""})
    return frozenset()
