"""Wraps kafka-python's clients with our credentials and timeouts, and with errors that name their cause."""

import logging
import ssl
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

from kafka import errors
from kafka.net.compat import KafkaNetClient

from canaryloop.errors import InputError, UnavailableError
from canaryloop.settings import Settings

TIMEOUT_SECONDS = 5
_CONNECT_SECONDS = 3
_BACKOFF_SECONDS = 1


class RecordTooLargeError(UnavailableError):
    """The topic takes no record of this size. A smaller one may pass at once."""


class _LastCause(logging.Handler):
    """Remembers the last error that kafka-python logged, and keeps its repeated log lines out of ours.

    The library raises the same timeout for a closed port, a wrong password and an untrusted certificate. Only its log
    tells them apart.
    """

    cause: Exception | None = None

    def emit(self, record: logging.LogRecord) -> None:
        for argument in record.args if isinstance(record.args, tuple) else ():
            if isinstance(argument, Exception) and not isinstance(argument, errors.KafkaTimeoutError):
                # The deadline cuts the last attempt short, which says less than an earlier attempt's failure.
                self.cause = (self.cause or argument) if isinstance(argument, errors.RequestTimedOutError) else argument


_last_cause = _LastCause(logging.WARNING)
logging.getLogger("kafka").addHandler(_last_cause)
logging.getLogger("kafka").propagate = False


def tls_context(settings: Settings) -> ssl.SSLContext | None:
    if not settings.kafka_tls:
        return None
    try:
        context = ssl.create_default_context(cafile=settings.kafka_ca_file)
        if settings.kafka_cert_file:
            # An empty password, or OpenSSL would ask the terminal for that of an encrypted key.
            context.load_cert_chain(settings.kafka_cert_file, settings.kafka_key_file, password="")
    except OSError as error:
        raise InputError(f"Kafka's certificates and key must be PEM files with no password: {error}") from error
    return context


class Client:
    """One kafka-python client, for one thread at a time. It connects at its first use, and again after any failure.

    A client that has failed is never kept: it would hold on to unsent records, and send them long afterwards.
    """

    def __init__(self, kind: type, settings: Settings, **options: Any) -> None:
        self._kind, self._servers = kind, settings.kafka_servers
        self._options = _options(settings) | options
        self._client: Any = None
        self._failure, self._backoff_until = "", 0.0

    @contextmanager
    def use(self) -> Iterator[Any]:
        """Lend the client. Any failure is raised as UnavailableError, and again at once during the next second."""
        if time.monotonic() < self._backoff_until:
            raise UnavailableError(self._failure)
        try:
            if self._client is None:
                self._client = self._connect()
            yield self._client
        except errors.MessageSizeTooLargeError as error:
            self.close()
            raise RecordTooLargeError(
                "Kafka refuses a record as too large. Raise the topic's max.message.bytes."
            ) from error
        except errors.KafkaError as error:
            cause = _last_cause.cause if self._client is None and _last_cause.cause else error
            self._failure = f"Kafka at {self._servers} cannot be used: {_describe(cause)}."
            self.close()
            self._backoff_until = time.monotonic() + _BACKOFF_SECONDS
            raise UnavailableError(self._failure) from error

    def close(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            with suppress(errors.KafkaError):
                client.close()

    def _connect(self) -> Any:
        _last_cause.cause = None
        # A constructor that cannot connect leaves its network thread running. Its option `kafka_client` lets us end it.
        with ExitStack() as unless_connected:

            def open_network(**options: Any) -> Any:
                return unless_connected.enter_context(closing(KafkaNetClient(**options)))

            client = self._kind(kafka_client=open_network, **self._options)
            unless_connected.pop_all()
        return client


def _describe(cause: Exception) -> str:
    # A broker refuses a password and hangs up. If both come in one read, kafka-python drops the refusal, and only the
    # traceback shows that it was signing in.
    signing_in = any("sasl_authenticate" in frame.name for frame in traceback.extract_tb(cause.__traceback__))
    if signing_in and isinstance(cause, errors.KafkaConnectionError):
        return "Authentication failed: the broker hung up when it was given the username and password"
    return str(cause).rstrip(".: ")


def _options(settings: Settings) -> dict[str, Any]:
    options: dict[str, Any] = {
        "bootstrap_servers": settings.kafka_servers,
        "client_id": "canaryloop",
        "bootstrap_timeout_ms": _CONNECT_SECONDS * 1000,
        "request_timeout_ms": TIMEOUT_SECONDS * 1000,
        "reconnect_backoff_max_ms": 1000,
        "security_protocol": "SSL" if settings.kafka_tls else "PLAINTEXT",
        "ssl_context": tls_context(settings),
    }
    if settings.kafka_password:
        options |= {
            "security_protocol": f"SASL_{options['security_protocol']}",
            "sasl_mechanism": settings.kafka_sasl_mechanism,
            "sasl_plain_username": settings.kafka_username,
            "sasl_plain_password": settings.kafka_password.get_secret_value(),
        }
    return options
