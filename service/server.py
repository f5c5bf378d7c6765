"""Runs the service: the socket, the periodic jobs and an orderly stop."""

import errno
import logging
import socket
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from types import FrameType

import uvicorn

from canaryloop.analysis.rollouts.evaluator import Evaluator
from canaryloop.errors import ConflictError, InputError
from canaryloop.service.app import create_app
from canaryloop.service.state import Service
from canaryloop.settings import Settings
from canaryloop.store.database import Store
from canaryloop.store.events import insert_events
from canaryloop.store.writer import Buffer, Writer
from canaryloop.streams.jobs import Job, running_jobs

_SETTLE_EVERY_SECONDS = 0.5
_QUEUE_EVERY_SECONDS = 1
_LOOK_FOR_DUE_ROLLOUTS_SECONDS = 0.25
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

    `on_ready` gets the base URL once requests are taken. None is answered until it returns.
    `running_since` is for a process that has evaluated rollouts before it serves, so that those are not stale.
    """
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("canaryloop").setLevel(logging.INFO)
    sink = Writer(partial(insert_events, store))
    service = Service(store, settings, Buffer(settings.buffer_bytes), sink, running_since)
    evaluator = Evaluator(service.rollouts, service.settle, sink.failing_since, lambda: service.stopping)
    jobs = [
        Job("settle", _SETTLE_EVERY_SECONDS, service.settle),
        Job("evaluate", _LOOK_FOR_DUE_ROLLOUTS_SECONDS, evaluator.evaluate_due),
        Job("queue", _QUEUE_EVERY_SECONDS, service.fill_queue),
        *extra_jobs,
    ]
    with _listen(settings.host, settings.port) as listener, running_jobs(jobs):
        _Server(service, partial(on_ready, _url(listener)) if on_ready else None).run([listener])


class _Server(uvicorn.Server):
    def __init__(self, service: Service, on_ready: Callable[[], None] | None) -> None:
        config = uvicorn.Config(
            create_app(service),
            log_config=None,
            access_log=False,
            ws="none",
            timeout_graceful_shutdown=_LONGEST_DRAIN_SECONDS,
        )
        super().__init__(config)
        self._service = service
        self._on_ready = on_ready

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self._on_ready:
            self._on_ready()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Uvicorn's own handler raises the signal again after the drain, which would make a clean stop look failed."""
        self.should_exit = self._service.stopping = True


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise ConflictError(
                f"Port {port} on {host} is in use. Stop what holds it, or choose another with --port (0 picks one)."
            ) from None
        raise InputError(f"The service cannot listen on {host}, port {port}: {error.strerror}.") from error


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
