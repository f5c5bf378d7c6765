"""Runs a worker: the consumer, the periodic jobs when they fall to it, its probes and an orderly stop."""

import asyncio
import logging
import os
import signal
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, closing
from tempfile import TemporaryDirectory

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client.aiohttp import make_aiohttp_handler
from starlette.datastructures import Headers

from canaryloop.errors import CanaryloopError, ForbiddenError, UnavailableError, UnknownCallerError
from canaryloop.monitoring.counters import WORKER, count_consumed, count_refused_name, time_insert
from canaryloop.service.http.access.caller import Caller
from canaryloop.service.http.access.credentials import Credentials
from canaryloop.service.http.access.sites import Sites
from canaryloop.service.http.listening import listen, url_of
from canaryloop.service.log import start_log
from canaryloop.service.memory import release_job
from canaryloop.service.upkeep import Upkeep
from canaryloop.settings import Settings
from canaryloop.store.database import Store
from canaryloop.streams.intake.sink import check_store
from canaryloop.streams.kafka.lag import LagWatch
from canaryloop.streams.kafka.storing import Storer
from canaryloop.streams.kafka.worker import consume

_log = logging.getLogger(__name__)


def run_worker(store: Store, settings: Settings, on_started: Callable[[str | None], None]) -> None:
    """Work until SIGTERM or Ctrl-C. `on_started` gets the URL of the probes, if there is a port for them.

    Anything unforeseen ends the process at once, with exit code 2: a new one starts from the committed offsets.
    """
    start_log()
    store.around_insert = time_insert
    with ExitStack() as stack:
        port = settings.worker_port
        listener = None if port is None else stack.enter_context(listen(settings.host, port))
        watch = stack.enter_context(closing(LagWatch(settings)))
        upkeep = Upkeep(store, settings, watch.stored_until)
        upkeep.name_limiter.on_refusal = count_refused_name
        storer = stack.enter_context(
            closing(
                Storer(store, settings, upkeep.stopping, count_consumed, upkeep.intake_counters, upkeep.name_limiter)
            )
        )
        folder = stack.enter_context(TemporaryDirectory(prefix="canaryloop-worker-"))
        stack.enter_context(upkeep.running([watch.job, release_job(store)], is_worker=True))
        asyncio.run(_Worker(upkeep, watch, storer).run(listener, folder, on_started))


class _Worker:
    def __init__(self, upkeep: Upkeep, watch: LagWatch, storer: Storer) -> None:
        self._upkeep, self._watch, self._storer = upkeep, watch, storer
        self._joined = False
        self._sites, self._credentials = Sites(upkeep.settings), Credentials(upkeep.settings)

    async def run(self, listener: socket.socket | None, folder: str, on_started: Callable[[str | None], None]) -> None:
        stopping = self._upkeep.stopping
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        async with self._answering(listener):
            on_started(url_of(listener) if listener else None)
            # Faust cannot start without a broker and the topic.
            while self._watch.trouble and not stopping.is_set():
                await asyncio.sleep(0.1)
            try:
                if not stopping.is_set():
                    await consume(self._upkeep.settings, self._storer, self._watch, stopping, folder, self._join)
            except Exception as error:
                _log.critical("The worker ends: %s", error, exc_info=not isinstance(error, CanaryloopError))
                os._exit(2)

    def _join(self) -> None:
        if not self._joined:
            _log.info("The worker has joined the group %s.", self._upkeep.settings.kafka_group)
        self._joined = True

    @asynccontextmanager
    async def _answering(self, listener: socket.socket | None) -> AsyncIterator[None]:
        app = web.Application(middlewares=[self._admit])
        app.router.add_get("/healthz", self._check_health)
        app.router.add_get("/readyz", self._check_readiness)
        app.router.add_get("/metrics", make_aiohttp_handler(WORKER))
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            if listener:
                await web.SockSite(runner, listener).start()
            yield
        finally:
            await runner.cleanup()

    @web.middleware
    async def _admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """The same rules as a front end has for these routes."""
        try:
            self._sites.check_host(request.headers.get("host", ""))
            if request.match_info.handler not in (self._check_health, self._check_readiness):
                self._caller_of(request).require("read", for_all_agents=True)
        except UnknownCallerError as error:
            return web.json_response({"detail": str(error)}, status=401, headers={"WWW-Authenticate": "Bearer"})
        except ForbiddenError as error:
            return web.json_response({"detail": str(error)}, status=403)
        return await handler(request)

    def _caller_of(self, request: web.Request) -> Caller:
        headers = Headers(raw=[(name.lower(), value) for name, value in request.raw_headers])
        return self._credentials.identify(headers, request.remote)

    async def _check_health(self, request: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    async def _check_readiness(self, request: web.Request) -> web.Response:
        try:
            if trouble := self._watch.trouble or self._storer.trouble:
                raise UnavailableError(trouble)
            if not self._joined:
                raise UnavailableError("The worker has not joined its group yet.")
            await check_store(self._upkeep.store)
        except UnavailableError as error:
            return web.json_response({"detail": self._caller_of(request).why_not_ready(error)}, status=503)
        return await self._check_health(request)
