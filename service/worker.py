"""Runs a worker: the consumer, the periodic jobs when they fall to it, its probes and an orderly stop."""

import asyncio
import logging
import os
import signal
import socket
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager
from tempfile import TemporaryDirectory

import uvicorn
from fastapi import FastAPI

from canaryloop.errors import CanaryloopError, UnavailableError
from canaryloop.ingest.redaction import redactor_for
from canaryloop.monitoring.counters import WORKER, count_consumed
from canaryloop.service.deadline import stopping_in_time
from canaryloop.service.http.access.admission import Admission
from canaryloop.service.http.access.routing import enforce_rules
from canaryloop.service.http.connections import KEEP_ALIVE_SECONDS, BoundedProtocol
from canaryloop.service.http.listening import listen, url_of
from canaryloop.service.http.probes import NO_TELEMETRY, probe_router
from canaryloop.service.http.problems import add_error_handlers
from canaryloop.service.log import start_log
from canaryloop.service.runtime import Runtime
from canaryloop.settings import Settings
from canaryloop.store.database import Store
from canaryloop.streams.intake.sink import check_store
from canaryloop.streams.kafka.lag import LagWatch
from canaryloop.streams.kafka.sink import KafkaSink
from canaryloop.streams.kafka.storing import Storer
from canaryloop.streams.kafka.worker import consume

_log = logging.getLogger(__name__)


def run_worker(store: Store, settings: Settings, on_started: Callable[[str | None], None]) -> None:
    """Work until SIGTERM or Ctrl-C. `on_started` gets the URL of the probes, if there is a port for them.

    Anything unforeseen ends the process at once, with exit code 2: a new one starts from the committed offsets.
    """
    start_log()
    with ExitStack() as stack:
        port = settings.worker_port
        listener = None if port is None else stack.enter_context(listen(settings.host, port))
        sink = stack.enter_context(closing(KafkaSink(settings, redactor_for(settings))))
        runtime = Runtime(store, settings, sink)
        storer = Storer(
            store, settings, runtime.stopping, count_consumed, runtime.intake_counters, runtime.name_limiter
        )
        stack.callback(storer.close)
        folder = stack.enter_context(TemporaryDirectory(prefix="canaryloop-worker-"))
        stack.enter_context(stopping_in_time(runtime.stopping))
        stack.enter_context(runtime.running(is_worker=True))
        asyncio.run(_Worker(runtime, sink.watch, storer).run(listener, folder, on_started))


class _Worker:
    def __init__(self, runtime: Runtime, watch: LagWatch, storer: Storer) -> None:
        self._runtime, self._watch, self._storer = runtime, watch, storer
        self._joined = False

    async def run(self, listener: socket.socket | None, folder: str, on_started: Callable[[str | None], None]) -> None:
        stopping = self._runtime.stopping
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        async with _serving(self._probe_app(), listener):
            on_started(url_of(listener) if listener else None)
            # Faust cannot start without a broker and the topic.
            while self._watch.trouble and not stopping.is_set():
                await asyncio.sleep(0.1)
            try:
                if not stopping.is_set():
                    await consume(self._runtime.settings, self._storer, self._watch, stopping, folder, self._on_joined)
            except Exception as error:
                _log.critical("The worker ends: %s", error, exc_info=not isinstance(error, CanaryloopError))
                os._exit(2)

    def _on_joined(self) -> None:
        if not self._joined:
            _log.info("The worker has joined the group %s.", self._runtime.settings.kafka_group)
        self._joined = True

    def _probe_app(self) -> FastAPI:
        app = FastAPI(openapi_url=None, telemetry=NO_TELEMETRY)
        app.include_router(probe_router(self._check_ready, WORKER))
        enforce_rules(app, Admission(self._runtime.settings, self._runtime.store, self._runtime.intake_counters))
        add_error_handlers(app)
        return app

    async def _check_ready(self) -> None:
        if failure := self._watch.trouble or self._storer.trouble:
            raise UnavailableError(failure)
        if not self._joined:
            raise UnavailableError("The worker has not joined its group yet.")
        await check_store(self._runtime.store)


class _ProbeServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave signals to the worker, whose probes must answer until it has drained."""
        yield


@asynccontextmanager
async def _serving(app: FastAPI, listener: socket.socket | None) -> AsyncIterator[None]:
    """Serve `app` during the block. It shares Faust's event loop, so a stuck loop fails the liveness probe."""
    if listener is None:
        yield
        return
    # With proxy_headers, X-Forwarded-For would replace the peer, by which a trusted proxy is known.
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        http=BoundedProtocol,
        ws="none",
        proxy_headers=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=1,
    )
    server = _ProbeServer(config)
    serving = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.should_exit = True
        await serving
