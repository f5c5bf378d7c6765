"""Runs one query: has ClickHouse parse it, checks the tree, and runs the very text that was checked, within limits."""

import json
import threading
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any

import humanize
from clickhouse_connect.driver.binding import bind_query
from clickhouse_connect.driver.exceptions import ClickHouseError
from pydantic import BaseModel, Field

from canaryloop.analysis.sessions.environments import Exclusions, find_exclusions
from canaryloop.analysis.sql.failures import describe_query_error
from canaryloop.analysis.sql.guard import NO_SETTINGS, ONE_SELECT, ONLY_VIEWS, check_query
from canaryloop.analysis.sql.syntax_tree import read_tree
from canaryloop.analysis.sql.time_zones import check_placeholders
from canaryloop.analysis.sql.views import create_views
from canaryloop.errors import InputError, UnavailableError
from canaryloop.settings import Settings
from canaryloop.store.database import Connection, Store
from canaryloop.strict_model import StrictModel

_LONGEST_TEXT = 20_000
_WAIT_SECONDS = 5
_GRACE_SECONDS = 5
_RUNNING = threading.Lock()
_NARROW = "Narrow it, for example by `agent` and `day`."

_SYNTAX_ERROR, _UNKNOWN_TABLE, _TIMEOUT, _READONLY, _MEMORY, _TOO_MUCH = 62, 60, 159, 164, 241, 396
# Those of a busy server, a full disk, and a user whom the server refuses.
_OF_THE_SERVER = {202, 243, 452, 497, 516}
# Those of a damaged file. A query's own arithmetic can fail "while reading" too, with other codes.
_OF_DAMAGE = {33, 39, 40, 107, 246, 271, 432}


class SqlRequest(StrictModel):
    query: str = Field(min_length=1, max_length=_LONGEST_TEXT, description="One SELECT in ClickHouse's SQL.")
    parameters: dict[
        Annotated[str, Field(pattern="^[A-Za-z_][A-Za-z0-9_]*$")], Annotated[str, Field(max_length=_LONGEST_TEXT)]
    ] = Field({}, max_length=100, description="The value of each `{name:Type}` in the query, as text.")
    all_environments: bool = Field(False, description="Include the test environments that reports leave out.")


class SqlColumn(BaseModel):
    name: str
    type: str = Field(description="ClickHouse's name for it.")


class SqlResult(BaseModel):
    columns: list[SqlColumn]
    rows: list[dict[str, Any]] = Field(description="By column. Times are in UTC, and a NaN or an infinity is null.")


@dataclass(frozen=True)
class Limits:
    """What one query may take. A query that passes a limit fails, so a result is never cut short."""

    seconds: float = 30
    memory_bytes: int = 2**30
    rows: int = 100_000
    result_bytes: int = 32 * 2**20

    def engine_settings(self) -> dict[str, Any]:
        return {
            "max_execution_time": self.seconds,
            "max_memory_usage": self.memory_bytes,
            "max_result_rows": self.rows,
            "max_result_bytes": self.result_bytes,
            "timeout_overflow_mode": "throw",
            "result_overflow_mode": "throw",
            # The other cores, and the disk, stay free for ingest.
            "max_threads": 1,
            "max_bytes_before_external_sort": 0,
            "max_bytes_before_external_group_by": 0,
            "max_temporary_data_on_disk_size_for_query": 1,
            # The limits are checked between blocks.
            "max_block_size": 8192,
            "date_time_output_format": "iso",
            "output_format_json_quote_64bit_integers": 0,
            "output_format_json_quote_denormals": 0,
            # A server would otherwise answer 200, and put a late error into the result.
            "wait_end_of_query": 1,
            "http_write_exception_in_output_format": 0,
            # A second line of defence. It comes last, since no setting can be changed after it.
            "readonly": 1,
        }


LIMITS = Limits()


def run_query(store: Store, settings: Settings, request: SqlRequest) -> SqlResult:
    """Return a query's result. Raise InputError if it is not allowed, is wrong or passes a limit."""
    if not _RUNNING.acquire(timeout=_WAIT_SECONDS):
        raise UnavailableError("Another query is running, and the service runs one at a time. Try again shortly.")
    result: Future[SqlResult] = Future()

    def run() -> None:
        try:
            result.set_result(_run(store, settings, request))
        except Exception as error:
            result.set_exception(error)
        finally:
            _RUNNING.release()

    # ClickHouse cannot stop within one call of a function. The caller does not wait for that, but the next query does.
    threading.Thread(target=run, name="sql", daemon=True).start()
    if not wait([result], LIMITS.seconds + _GRACE_SECONDS).done:
        raise InputError(_too_slow())
    return result.result()


def _run(store: Store, settings: Settings, request: SqlRequest) -> SqlResult:
    with store.connection() as connection:
        connection.discard()
        excluded = Exclusions() if request.all_environments else find_exclusions(connection, settings)
        create_views(connection, excluded)
        tables = connection.rows("SELECT name FROM system.tables WHERE database = currentDatabase() OR is_temporary")
        with _blaming_the_query():
            text = _as_one_statement(connection, request.query)
            parameters = _bound(text, request.parameters)
            check_placeholders(text, parameters)
            for name, value in LIMITS.engine_settings().items():
                connection.client.set_client_setting(name, value)
            check_query(read_tree(_explain(connection, text, parameters)), {name for (name,) in tables})
            reply = json.loads(connection.formatted(text, "JSONCompact", parameters))
    columns = [SqlColumn(**column) for column in reply["meta"]]
    names = [column.name for column in columns]
    rows = [*reply["data"], *([reply["totals"]] if "totals" in reply else [])]
    return SqlResult(columns=columns, rows=[dict(zip(names, row, strict=True)) for row in rows])


def _as_one_statement(connection: Connection, query: str) -> str:
    """Return the query as ClickHouse writes it, with no comment or semicolon. It is only parsed for that."""
    # The second call proves that the new text is one statement too.
    return str(connection.value("SELECT formatQuery({query:String}) AS text, formatQuery(text)", query=query))


def _explain(connection: Connection, text: str, parameters: dict[str, str]) -> list[str]:
    """Return the lines of the query's syntax tree, with its parameters filled in. No name is looked up for that."""
    # ClickHouse prints an alias as it is, so one with a line break could pass for further nodes of the tree.
    if ("`" in text and "\\n" in text) or any("\n" in value for value in parameters.values()):
        raise InputError("A query cannot have a line break in a parameter, or in quotes if it has a quoted name.")
    try:
        # Without the brackets, INTO OUTFILE or FORMAT would apply to EXPLAIN itself.
        lines = connection.formatted(f"EXPLAIN AST (\n{text}\n)", None, parameters)
    except ClickHouseError as error:
        if _code_of(error) == _SYNTAX_ERROR:
            raise InputError(ONE_SELECT) from None
        raise
    return lines.decode(errors="replace").split("\n")[:-1]


def _bound(text: str, parameters: dict[str, str]) -> dict[str, str]:
    """Return the parameters, or none if the text has no placeholder: the client would then paste them in at each %."""
    _, for_clickhouse = bind_query(text.replace("%", "+"), parameters)
    return parameters if for_clickhouse else {}


@contextmanager
def _blaming_the_query() -> Iterator[None]:
    """Turn an error that the query caused into InputError, so that it is not taken for an outage or for damage."""
    try:
        yield
    except ClickHouseError as error:
        code = _code_of(error)
        if code is None or code in _OF_THE_SERVER or (code in _OF_DAMAGE and "while reading" in str(error).lower()):
            raise
        memory, size = _size_text(LIMITS.memory_bytes), _size_text(LIMITS.result_bytes)
        messages = {
            _TIMEOUT: _too_slow(),
            _MEMORY: f"The query needs more than {memory} of memory. {_NARROW}",
            _TOO_MUCH: f"The result has more than {LIMITS.rows:,} rows or {size}. Add a LIMIT, or group the rows.",
            _READONLY: NO_SETTINGS,
            _UNKNOWN_TABLE: f"{describe_query_error(error)} {ONLY_VIEWS}",
        }
        raise InputError(messages.get(code, describe_query_error(error))) from None


def _too_slow() -> str:
    return f"The query took more than {LIMITS.seconds:g} seconds. {_NARROW}"


def _size_text(size: int) -> str:
    return humanize.naturalsize(size, binary=True, format="%.0f")


def _code_of(error: ClickHouseError) -> int | None:
    return getattr(error, "code", None)
