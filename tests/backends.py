"""Where the suite keeps its data: embedded, or on the server that TEST_CLICKHOUSE_URL names.

`TEST_CLICKHOUSE_URL=local` starts the server in `tests/clickhouse_server.py`.
"""

import os
from contextlib import ExitStack, closing
from functools import cache
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit
from uuid import uuid4

from canaryloop.settings import Settings
from canaryloop.store.database import Store
from canaryloop.store.server import Server
from tests.clickhouse_server import running_clickhouse

SERVER = os.environ.get("TEST_CLICKHOUSE_URL")
# Processes that share a server share this too.
REDACTION_KEY = "a key for the tests and for nothing else"

# Closed when the run ends.
leftovers = ExitStack()


def with_server(owner, settings):
    """Return a service's settings with a database on the server, if the suite runs on one."""
    if SERVER and "clickhouse_url" not in settings:
        settings = settings | {"clickhouse_url": database_url(owner)}
    return {"redaction_key": REDACTION_KEY} | settings if settings.get("clickhouse_url") else settings


@cache
def database_url(owner):
    """A database that does not exist yet and is dropped when the run ends. The same owner gets the same one."""
    url = urlsplit(_server_url())._replace(path=f"/canaryloop_test_{uuid4().hex}").geturl()
    leftovers.callback(_drop, url)
    return url


@cache
def _server_url():
    if SERVER != "local":
        return SERVER
    folder = leftovers.enter_context(TemporaryDirectory(prefix="canaryloop-server-"))
    return leftovers.enter_context(running_clickhouse(folder)).url()


def _drop(url):
    server = Server(url, Settings())
    with closing(Store(server.connect_bare)) as store, store.connection() as connection:
        connection.execute("DROP DATABASE IF EXISTS {name:Identifier} SYNC", name=server.database)
    server.close_sockets()
