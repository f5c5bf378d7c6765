"""Refuses a server on which results could be wrong.

Settling relies on one clock, on reading its own writes and on a session's temporary tables. Only one node gives those.
"""

import re

from canaryloop.errors import ConflictError
from canaryloop.store.database import Connection
from canaryloop.store.migrate import TABLES
from canaryloop.store.server import Server

# The first with CREATE OR REPLACE TEMPORARY TABLE.
OLDEST_VERSION = (25, 11)
_GREETINGS = 8


def check_server(server: Server, connection: Connection) -> None:
    check_version(connection.value("SELECT version()"))
    for _ in range(_GREETINGS):
        # A load balancer may choose anew only for a new socket.
        server.close_sockets()
        server.recognise(connection)
    # Settling would otherwise be the first to find that the privilege is missing, or that a proxy drops sessions.
    connection.execute("CREATE OR REPLACE TEMPORARY TABLE trial (number UInt8) ENGINE = Memory")
    if not connection.value("EXISTS TEMPORARY TABLE trial"):
        raise ConflictError(f"{server.address} does not keep sessions. Name ClickHouse itself, not a proxy before it.")


def check_version(version: str) -> None:
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_VERSION:
        oldest = ".".join(map(str, OLDEST_VERSION))
        raise ConflictError(f"The server runs ClickHouse {version}, and canaryloop needs {oldest} or later.")


def check_engines(connection: Connection, database: str) -> None:
    engine = connection.value("SELECT engine FROM system.databases WHERE name = {name:String}", name=database)
    tables = connection.rows("SELECT name, engine FROM system.tables WHERE database = {name:String}", name=database)
    refuse_engines(database, engine, {row[0]: row[1] for row in tables})


def refuse_engines(database: str, engine: str, tables: dict[str, str]) -> None:
    advice = "canaryloop needs its data on one node, so give it a database with the Atomic engine and no tables."
    if engine not in ("Atomic", "Ordinary"):
        raise ConflictError(f"The database {database!r} has the {engine} engine. {advice}")
    for name in sorted(TABLES & tables.keys()):
        if not re.fullmatch(r"(?!Replicated|Shared)\w*MergeTree", tables[name]):
            raise ConflictError(f"The table {database}.{name} has the {tables[name]} engine. {advice}")
