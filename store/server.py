"""Connects to a ClickHouse server: credentials, TLS, timeouts, and a message for each way that it can fail."""

import logging
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any
from urllib.parse import unquote, urlsplit
from uuid import UUID

import clickhouse_connect
from clickhouse_connect.driver.exceptions import OperationalError
from clickhouse_connect.driver.httpclient import HttpClient
from clickhouse_connect.driver.httputil import get_pool_manager
from urllib3 import Timeout
from urllib3.exceptions import HTTPError

from canaryloop.errors import InputError, UnavailableError
from canaryloop.settings import Settings
from canaryloop.store.database import (
    DATABASE,
    GREETING_SECONDS,
    QUERY_SETTINGS,
    STATEMENT_SECONDS,
    SYSTEM_TABLES,
    Connection,
    describe_failure,
)
from canaryloop.store.parameters import divide_long_parameters
from canaryloop.store.server_logs import stop_logging

_log = logging.getLogger(__name__)

_CONNECT_SECONDS = 3
_UPLOAD_SECONDS = 30
# A connection that has been idle for longer has its server checked again before it is lent.
_RECHECK_AFTER_SECONDS = 2
# Threads beyond this number never wait: each gets a socket that is closed after use.
_KEPT_SOCKETS = 128
_IDENTITY = "serverUUID()"

_SERVER_SETTINGS = QUERY_SETTINGS | {
    # Temporary tables must outlive Python's work between two statements. The default is a minute.
    "session_timeout": 900,
    # These are the engine's defaults. A profile that changed them would drop rows or change results without an error.
    "input_format_allow_errors_num": 0,
    "input_format_allow_errors_ratio": 0,
    "input_format_defaults_for_omitted_fields": 1,
    "join_use_nulls": 0,
    "use_query_cache": 0,
}

_SIGN_IN_CODES = {192, 193, 194, 516}  # UNKNOWN_USER, WRONG_PASSWORD, REQUIRED_PASSWORD, AUTHENTICATION_FAILED
_PRIVILEGE_CODES = {164, 291, 497}  # READONLY, DATABASE_ACCESS_DENIED, ACCESS_DENIED
_SETTING_CODES = {115, 374, 452}  # UNKNOWN_SETTING, INVALID_SESSION_TIMEOUT, SETTING_CONSTRAINT_VIOLATION


class ServerRefusedError(UnavailableError):
    """The server answers, but retrying will not help until someone changes it or the settings."""


class Server:
    """The ClickHouse server that `clickhouse_url` names, and the sockets to it."""

    def __init__(self, url: str, settings: Settings) -> None:
        parts = urlsplit(url)
        if parts.query or parts.fragment:
            raise InputError("clickhouse_url takes no options. In a password, write '?' as %3F and '#' as %23.")
        in_url = unquote(parts.password or "")
        apart = settings.clickhouse_password.get_secret_value() if settings.clickhouse_password else ""
        if in_url and apart and in_url != apart:
            raise InputError("clickhouse_url holds another password than clickhouse_password. Give only one.")
        if settings.clickhouse_ca_file and parts.scheme != "https":
            raise InputError("clickhouse_ca_file is set, so clickhouse_url must begin with https://.")
        try:
            trust = ssl.create_default_context(cafile=settings.clickhouse_ca_file)
        except OSError as error:
            raise InputError(f"clickhouse_ca_file cannot be read as certificates in PEM form: {error}") from error
        self.database = unquote(parts.path.strip("/")) or DATABASE
        self.address = parts.netloc.rpartition("@")[2]
        self._user = unquote(parts.username or "") or "default"
        self._identity: UUID | None = None
        self._warned_of_query_log = False
        # With a pool of its own, the client ignores HTTP_PROXY and HTTPS_PROXY.
        self._pool = get_pool_manager(ssl_context=trust, maxsize=_KEPT_SOCKETS)
        self._options: dict[str, Any] = {
            "interface": parts.scheme,
            "host": parts.hostname,
            "port": parts.port,
            "username": self._user,
            "password": apart or in_url,
            "pool_mgr": self._pool,
            "connect_timeout": _CONNECT_SECONDS,
            "send_receive_timeout": GREETING_SECONDS,
            # Parameters hold users' ids, and proxies log URLs.
            "form_encode_query_params": True,
        }

    def connect(self) -> Connection:
        connection = self._connect(database=self.database, settings=_SERVER_SETTINGS, tz_mode="aware")
        connection.timeout = GREETING_SECONDS
        self.check_identity(connection)
        if not stop_logging(connection) and not self._warned_of_query_log:
            self._warned_of_query_log = True
            _log.warning(
                "The profile of the ClickHouse user %r forbids log_queries = 0. So system.query_log grows with "
                "canaryloop's statements, and keeps the ids of erased users. Allow the setting, or give the log a TTL.",
                self._user,
            )
        return connection

    def connect_bare(self) -> Connection:
        """Connect without the database, which may be missing, and the settings, which an old server may not know."""
        return self._connect()

    def close_sockets(self) -> None:
        self._pool.clear()

    def check_identity(self, connection: Connection) -> None:
        """Raise unless the server that answers is the one that answered first."""
        identity = connection.value(f"SELECT {_IDENTITY}")
        self._identity = self._identity or identity
        if identity != self._identity:
            connection.failed = True
            raise ServerRefusedError(
                f"{self.address} answers as different ClickHouse servers, and canaryloop needs always the same one. "
                "Name one node in clickhouse_url, not a load balancer. If the server was replaced, restart canaryloop."
            )

    def describe(self, error: Exception) -> UnavailableError:
        """Return the error to raise for a failure of the client, with advice where the cause is known."""
        where, code = f"ClickHouse at {self.address}", getattr(error, "code", None)
        cause = _root_cause(error)
        if code in _SIGN_IN_CODES:
            return ServerRefusedError(
                f"{where} refused the user {self._user!r} or its password. "
                "Check clickhouse_url and clickhouse_password."
            )
        if code in _PRIVILEGE_CODES:
            return ServerRefusedError(f"The user {self._user!r} lacks a privilege on {where}: {error}")
        if code in _SETTING_CODES:
            return ServerRefusedError(f"{where} does not allow a setting that canaryloop needs: {error}")
        if isinstance(cause, ssl.SSLCertVerificationError):
            return ServerRefusedError(
                f"The certificate of {where} is not trusted: {cause.verify_message.rstrip('.')}. "
                "It must be for that host, and signed by the system's authorities or by clickhouse_ca_file."
            )
        if isinstance(cause, ssl.SSLError) and cause.reason in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
            return ServerRefusedError(f"{where} does not speak TLS on that port. Its HTTPS port is usually 8443.")
        if code is None and isinstance(cause, OSError | HTTPError):
            return UnavailableError(f"{where} does not answer: {cause}.")
        return describe_failure(error)

    def _connect(self, **options: Any) -> Connection:
        client = clickhouse_connect.get_client(**self._options, **options)
        assert isinstance(client, HttpClient)
        client.http_retries = 0
        return _ServerConnection(client, self)


class _ServerConnection(Connection):
    client: HttpClient

    def __init__(self, client: HttpClient, server: Server) -> None:
        super().__init__(client)
        self._server = server
        self._answered = -float("inf")
        self._lost: Exception | None = None

    def execute(self, sql: str, **parameters: Any) -> None:
        # `command` keeps all parameters in the URL, which is limited to 1 MiB. `raw_query` sends them in the body.
        with self._call(STATEMENT_SECONDS):
            self.client.raw_query(*self._bind(sql, parameters))

    @cached_property
    def sees_parts(self) -> bool:
        grants = ", ".join(f"SELECT ON {table}" for table in SYSTEM_TABLES)
        with self._call(GREETING_SECONDS):
            return self.client.raw_query(f"CHECK GRANT {grants}").strip() == b"1"

    def check(self) -> None:
        if time.monotonic() - self._answered > _RECHECK_AFTER_SECONDS:
            self.timeout = GREETING_SECONDS
            self._server.check_identity(self)

    def _bind(self, sql: str, parameters: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        return divide_long_parameters(sql, parameters)

    @contextmanager
    def _call(self, seconds: float, *, uploading: bool = False) -> Iterator[None]:
        # Tidying up after a call that got no answer must not wait all over again.
        if self._lost:
            raise self._lost
        seconds = self.timeout or seconds
        # urllib3 sends the body under the limit for connecting.
        connect = min(seconds, _UPLOAD_SECONDS if uploading else _CONNECT_SECONDS)
        self.client.timeout = Timeout(connect=connect, read=seconds)
        with super()._call(seconds):
            try:
                yield
            except OperationalError as error:
                self._lost = error
                raise
        self._answered = time.monotonic()


def _root_cause(error: BaseException) -> BaseException:
    """Return the socket's own error, from under those that urllib3 and the client wrap it in."""
    while not isinstance(error, OSError) and (inner := error.__cause__ or error.__context__):
        error = inner
    return error
