"""Parses SQL before it runs, and refuses any write. The read-only connection is the second defence."""

import logging
import re
from dataclasses import dataclass

from sqlglot import Dialect, TokenType, exp
from sqlglot.errors import ParseError

from canaryloop.regression.runs.reasons import clip

logging.getLogger("sqlglot").setLevel(logging.CRITICAL)

_DIALECTS = {"postgresql": "postgres", "mssql": "tsql", "mariadb": "mysql"}
_WRITING = (exp.DML, exp.DDL, exp.Into, exp.Lock, exp.Command, exp.NextValueFor)
# These act outside the transaction, or run SQL that is given as a text. A name with escapes could be any of them.
_UNSAFE_FUNCTION = re.compile(
    r"""pg_(?!typeof$|size_pretty$|sleep$).* | dblink.* | .*_to_xml.* | ts_(stat|rewrite) | crosstab\d? | connectby
    | lo_(import|export|creat|create|unlink|put|from_bytea|open|truncate\d*) | lowrite | set_config | nextval | setval
    | (brin|gin)_.* | load_extension | load_file | writefile | get_lock | sys_(exec|eval) | open(query|rowset)
    | .*\\.*""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
# MySQL runs the text of a `/*!` comment, and a `/*+` hint can lift its time limit.
_UNSAFE_COMMENT = re.compile(r"/\*M?!|/\*\+.*(max_execution_time|set_var)", re.IGNORECASE | re.DOTALL)


class QueryError(Exception):
    """The SQL is at fault. The message continues a sentence whose subject is the query."""


@dataclass(frozen=True)
class Statement:
    # For SQLAlchemy's `text`, with every other colon escaped.
    text: str
    binds_asked_at: bool
    tree: exp.Expr

    def order(self, columns: list[str]) -> list[int] | None:
        """Return the columns that order the rows: all columns if a sort key is not selected, or None if unordered."""
        query = self.tree
        while isinstance(query, exp.Subquery) and not query.args.get("order"):
            query = query.this
        if not (order := query.args.get("order")):
            return None
        selected = [each.unalias() for each in query.selects] if isinstance(query, exp.Query) else []
        if any(each.is_star for each in selected):
            selected = []
        names, keys = [name.lower() for name in columns], []
        for key in (each.this for each in order.expressions):
            if key.is_int:
                keys.append(int(key.to_py()) - 1)
            elif isinstance(key, exp.Column) and not key.table and names.count(key.name.lower()) == 1:
                keys.append(names.index(key.name.lower()))
            elif key in selected:
                keys.append(selected.index(key))
            else:
                return list(range(len(columns)))
        return keys


def read_statement(sql: str, backend: str) -> Statement:
    """Parse SQL, and raise QueryError unless it is a single query that only reads."""
    dialect = Dialect.get(_DIALECTS.get(backend, backend)) or Dialect
    try:
        tokens = dialect().tokenize(sql)
        # The parser backtracks, without end on some texts.
        parser = dialect().parser(max_nodes=50_000 + 2 * len(sql))
        trees = [tree for tree in parser.parse(tokens, sql) if tree and not isinstance(tree, exp.Semicolon)]
    except Exception as error:  # Text that is not SQL raises more than SqlglotError.
        where = error.errors[0] if isinstance(error, ParseError) and error.errors else None
        cause = f"near {where['highlight']!r} in line {where['line']}" if where else str(error)
        raise QueryError(f"cannot be read as SQL: {clip(cause, 200)}") from None
    if len(trees) != 1:
        raise QueryError(f"was not run, since it has {len(trees)} statements and not one")
    if not isinstance(trees[0], exp.Query | exp.Values) or trees[0].find(*_WRITING) or _UNSAFE_COMMENT.search(sql):
        raise QueryError("was not run, since it is not a query that only reads")
    for call in trees[0].find_all(exp.Anonymous, exp.Dot):
        if _UNSAFE_FUNCTION.fullmatch(call.name):
            raise QueryError(f"was not run, since {clip(call.name, 60)}() can do more than read")
    tokens = [token for token in tokens if token.token_type != TokenType.SEMICOLON]
    pieces, position = [], tokens[0].start
    for token in tokens:
        if token.token_type == TokenType.COLON and re.match(r":asked_at\b", sql[token.start : token.start + 10]):
            pieces.append(sql[position : token.start])
            position = token.start + len(":asked_at")
    pieces.append(sql[position : tokens[-1].end + 1])
    return Statement("(:asked_at)".join(piece.replace(":", r"\:") for piece in pieces), len(pieces) > 1, trees[0])
