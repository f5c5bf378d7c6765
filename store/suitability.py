"""Refuses a server on which results could be wrong.

Settling relies on one clock, on reading its own writes and on a session's temporary tables. Only one node gives those.
"""

import re

from canaryloop.errors import ConflictError
from canaryloop.store.database import Connection
from canaryloop.store.server import Server
from canaryloop.store.tables import TABLES

# The oldest version that the tests have run on. 26.1 refuses a ReplacingMergeTree with an empty sorting key.
OLDEST_VERSION = (26, 3)
_IDENTITY_CHECKS = 8


def check_server(server: Server, connection: Connection) -> None:
    """Raise unless the server is recent enough, is one node, and keeps sessions."""
    check_version(connection.value("SELECT version()"))
    for _ in range(_IDENTITY_CHECKS):
        # A load balancer may choose anew only for a new socket.
        server.close_sockets()
        server.check_identity(connection)
    # Settling would otherwise be the first to find that the privilege is missing, or that a proxy drops sessions.
    connection.execute("CREATE OR REPLACE TEMPORARY TABLE trial (number UInt8) ENGINE = Memory")
    if not connection.value("EXISTS TEMPORARY TABLE trial"):
        raise ConflictError(f"{server.address} does not keep sessions. Name ClickHouse itself, not a proxy before it.")


def check_version(version: str) -> None:
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_VERSION:
        oldest = ".".join(map(str, OLDEST_VERSION))
        raise ConflictError(f"The server runs ClickHouse {version}, and canaryloop needs {oldest} or later.")


def check_engines(connection: Connection, database: str) -> None:
    """Raise ConflictError if the database or one of our tables has an engine that is not local and durable."""
    engine = connection.value("SELECT engine FROM system.databases WHERE name = {name:String}", name=database)
    tables = connection.rows("SELECT name, engine FROM system.tables WHERE database = {name:String}", name=database)
    refuse_engines(database, engine, {row[0]: row[1] for row in tables})


def refuse_engines(database: str, engine: str, tables: dict[str, str]) -> None:
    advice = "canaryloop needs its data on one node, so give it a database with the Atomic engine and no tables."
    if engine not in ("Atomic", "Ordinary"):
        raise ConflictError(f"The database {database!r} has the {engine} engine. {advice}")
    for name in sorted(TABLES.keys() & tables.keys()):
        if not re.fullmatch(r"(?!Replicated|Shared)\w*MergeTree", tables[name]):
            raise ConflictError(f"The table {database}.{name} has the {tables[name]} engine. {advice}")
