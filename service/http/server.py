"""Runs the service: the socket, the periodic jobs and an orderly stop."""

import socket
from collections.abc import Callable, Sequence
from contextlib import closing
from datetime import datetime
from functools import partial
from types import FrameType

import uvicorn

from canaryloop.jobs import Job
from canaryloop.service.deadline import stopping_in_time
from canaryloop.service.http.app import create_app
from canaryloop.service.http.connections import KEEP_ALIVE_SECONDS
from canaryloop.service.http.http2 import refusing_http2
from canaryloop.service.http.listening import listen, url_of
from canaryloop.service.log import start_log
from canaryloop.service.runtime import Runtime
from canaryloop.settings import Settings
from canaryloop.store.database import Store
from canaryloop.streams.intake.sink import open_sink

# Within the 30 seconds that Kubernetes allows before it sends SIGKILL.
_LONGEST_DRAIN_SECONDS = 20


def run_service(
    store: Store,
    settings: Settings,
    on_ready: Callable[[str], None] | None = None,
    extra_jobs: Sequence[Job] = (),
    running_since: datetime | None = None,
) -> None:
    """Serve until SIGTERM or Ctrl-C, then answer the requests under way and return.

    `on_ready` gets the base URL once requests are taken. No request is answered until it returns.
    `running_since` is for a process that has evaluated rollouts before it serves, so that those are not stale.
    """
    start_log()
    with closing(open_sink(store, settings)) as sink, listen(settings.host, settings.port) as listener:
        runtime = Runtime(store, settings, sink, running_since)
        with stopping_in_time(runtime.stopping), runtime.running(extra_jobs):
            HttpServer(runtime, partial(on_ready, url_of(listener)) if on_ready else None).run([listener])


class HttpServer(uvicorn.Server):
    """Serves the application of a runtime, and tells the runtime when a signal asks it to stop."""

    def __init__(self, runtime: Runtime, on_ready: Callable[[], None] | None) -> None:
        config = uvicorn.Config(
            create_app(runtime),
            log_config=None,
            access_log=False,
            http=refusing_http2(runtime.intake_counters),
            ws="none",
            # Uvicorn would replace the peer's address with X-Forwarded-For, and a trusted proxy is known by the former.
            proxy_headers=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_LONGEST_DRAIN_SECONDS,
        )
        super().__init__(config)
        self._runtime = runtime
        self._on_ready = on_ready

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self._on_ready:
            self._on_ready()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Uvicorn's own handler raises the signal again after the drain, which would make a clean stop look failed."""
        self.should_exit = True
        self._runtime.stopping.set()
