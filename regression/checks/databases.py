"""Runs queries on the named databases, over connections that refuse to write."""

import asyncio
import sqlite3
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Engine, NullPool, create_engine, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError

from canaryloop.regression.agents.calls import in_thread
from canaryloop.regression.checks.statements import QueryError, Statement, read_statement
from canaryloop.regression.runs.reasons import clip
from canaryloop.settings.checks import Database

_MAX_CHARACTERS = 200_000_000
_MAX_CONNECTIONS = 8
_GUARDED = ("sqlite", "postgresql", "mysql", "mariadb")


class DatabaseError(Exception):
    """The database or its settings are at fault, and not the case or the agent. The message is a whole sentence."""


@dataclass(frozen=True)
class Table:
    rows: list[tuple[Any, ...]]
    order: list[int] | None


class Source:
    """One account of one database. Each query opens its own connection, so that none can affect the next."""

    def __init__(self, name: str, url: str, database: Database) -> None:
        self._name, self._database = name, database
        self._slots = asyncio.Semaphore(_MAX_CONNECTIONS)
        try:
            self._engine = _engine(url)
        except ImportError as error:
            raise DatabaseError(f"The database {name!r} needs its driver installed: {error}.") from None
        except (ArgumentError, ValueError):
            raise DatabaseError(f"The database {name!r} has a url that SQLAlchemy has no dialect for.") from None
        self._backend = self._engine.dialect.name
        if self._backend not in _GUARDED and not database.read_only_account:
            raise DatabaseError(
                f"A connection to {self._backend} cannot be made read-only. Give the database {name!r} an account "
                "that can only read, and set read_only_account."
            )

    async def query(self, sql: str, asked_at: datetime | None = None) -> Table:
        """Return the rows of a query that only reads, or raise QueryError or DatabaseError."""
        try:
            # The database ends a long query itself. This is for one that does not answer at all.
            async with self._slots, asyncio.timeout(2 * self._database.seconds + 10):
                return await in_thread(lambda: self.execute(read_statement(sql, self._backend), asked_at))
        except TimeoutError:
            raise DatabaseError(f"The database {self._name!r} did not answer.") from None

    def execute(self, statement: Statement, asked_at: datetime | None = None) -> Table:
        parameters = {}
        if statement.binds_asked_at:
            if asked_at is None:
                raise QueryError("uses :asked_at, which the case does not give")
            moment = asked_at.astimezone(UTC)
            parameters["asked_at"] = f"{moment:%Y-%m-%d %H:%M:%S}" if self._backend == "sqlite" else moment
        try:
            # Leaving the block rolls back.
            with self._engine.connect() as connection:
                deadline = time.monotonic() + self._database.seconds
                self._guard(connection, deadline)
                return self._fetch(connection, statement, parameters, deadline)
        except QueryError:
            raise
        except Exception as error:  # Drivers raise errors of their own.
            raise DatabaseError(f"The database {self._name!r} cannot be used: {_cause(error)}.") from None

    def _guard(self, connection: Connection, deadline: float) -> None:
        milliseconds = max(1, round(1000 * self._database.seconds))
        if isinstance(driver := connection.connection.driver_connection, sqlite3.Connection):
            driver.execute("PRAGMA query_only = ON")
            # A file that is no database fails here, and is not held against a query.
            driver.execute("SELECT count(*) FROM sqlite_master").fetchall()
            driver.set_authorizer(_authorize)
            driver.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
        elif self._backend == "postgresql":
            connection.exec_driver_sql("SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY")
            connection.exec_driver_sql(f"SET statement_timeout = {milliseconds}")
            connection.commit()
        elif self._backend in ("mysql", "mariadb"):
            connection.exec_driver_sql("SET SESSION TRANSACTION READ ONLY")
            if getattr(connection.dialect, "is_mariadb", False):
                connection.exec_driver_sql(f"SET SESSION max_statement_time = {milliseconds / 1000}")
            else:
                connection.exec_driver_sql(f"SET SESSION max_execution_time = {milliseconds}")
            connection.commit()

    def _fetch(self, connection: Connection, statement: Statement, parameters: dict[str, Any], until: float) -> Table:
        rows, size = [], 0
        try:
            with connection.execution_options(stream_results=True).execute(text(statement.text), parameters) as result:
                for row in result:
                    rows.append(tuple(row))
                    size += sum(len(cell) for cell in row if isinstance(cell, str | bytes))
                    if len(rows) > self._database.max_rows:
                        raise QueryError(f"gave more than {self._database.max_rows:,} rows")
                    if size > _MAX_CHARACTERS:
                        raise QueryError(f"gave more than {_MAX_CHARACTERS:,} characters")
                    if time.monotonic() > until:
                        raise TimeoutError
                return Table(rows, statement.order(list(result.keys())))
        except Exception as error:
            if isinstance(error, QueryError) or (isinstance(error, DBAPIError) and error.connection_invalidated):
                raise
            if time.monotonic() > until:
                raise QueryError(f"timed out after {self._database.seconds:g} s") from None
            raise QueryError(f"failed: {_cause(error)}") from None


class Databases:
    def __init__(self, databases: Mapping[str, Database]) -> None:
        self._databases = databases
        self._sources: dict[tuple[str, str], Source] = {}

    def source(self, name: str | None, role: str | None) -> Source:
        """Return a role's account, or raise DatabaseError. No name means the only database, or else `default`."""
        name = name or (next(iter(self._databases)) if len(self._databases) == 1 else "default")
        if not (database := self._databases.get(name)):
            known = ", ".join(self._databases) or "none"
            raise DatabaseError(f"The setting `databases` has no {name!r}. It has {known}.")
        if not (url := database.roles.get(role or "", database.url)):
            whom = f"the role {role!r}" if role else "a case with no role"
            raise DatabaseError(f"The database {name!r} has no connection for {whom}.")
        if (key := (name, url.get_secret_value())) not in self._sources:
            self._sources[key] = Source(*key, database)
        return self._sources[key]


def _engine(address: str) -> Engine:
    url = make_url(address.strip())
    if url.get_backend_name() != "sqlite":
        return create_engine(url, poolclass=NullPool)
    file = url.database or ":memory:"
    path = Path(file.removeprefix("file:") if url.query.get("uri") else file).expanduser()
    uri = "file::memory:" if file == ":memory:" else f"{path.resolve().as_uri()}?mode=ro"
    return create_engine("sqlite://", creator=lambda: sqlite3.connect(uri, uri=True), poolclass=NullPool)


def _authorize(action: int, subject: str | None, *_: str | None) -> int:
    """Deny ATTACH and VACUUM INTO, which can create files, and every pragma but the one that full-text search needs."""
    pragma = action == sqlite3.SQLITE_PRAGMA and subject != "data_version"
    return sqlite3.SQLITE_DENY if pragma or action == sqlite3.SQLITE_ATTACH else sqlite3.SQLITE_OK


def _cause(error: Exception) -> str:
    cause = str(error.orig if isinstance(error, DBAPIError) else error)
    return clip(cause.partition("\n")[0]).rstrip(".") or type(error).__name__
