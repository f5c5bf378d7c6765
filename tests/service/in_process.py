"""Runs the service and the commands inside the test's own process, where a start costs no imports or migrations.

The service is the real one on a real loopback port, but no job runs until the test calls `tick`. A test whose subject
is the process itself, or the files in the data folder, uses `tests.service.running`.
"""

import io
import os
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack, chdir, closing, contextmanager, nullcontext, redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from unittest.mock import patch

import httpx2

from canaryloop.clock import utc_now
from canaryloop.service.cli.main import main
from canaryloop.service.http.listening import listen, url_of
from canaryloop.service.http.server import HttpServer
from canaryloop.service.runtime import Runtime
from canaryloop.settings import load_settings
from canaryloop.store.opening import open_store
from canaryloop.streams.intake.sink import open_sink
from tests import backends
from tests.engine import ENGINE
from tests.service.running import environment


@dataclass
class AdjustableClock:
    """The real time, plus whatever the test has skipped."""

    ahead: timedelta = timedelta(0)

    def __call__(self):
        return utc_now() + self.ahead


@dataclass
class LocalService:
    url: str
    client: httpx2.Client
    runtime: Runtime
    clock: AdjustableClock
    jobs: list = field(default_factory=list)
    ticked_at: datetime = field(default_factory=utc_now)

    def __post_init__(self):
        self._freshness, self.runtime.rollouts._freshness = self.runtime.rollouts._freshness, self

    def staleness(self, rollout, evaluation, now):
        """Do as the real check, without the real time since the last tick. A slow machine then makes nothing stale."""
        last = evaluation.time if evaluation else rollout.created_at
        return self._freshness.staleness(rollout, evaluation, min(now, max(last, now - (utc_now() - self.ticked_at))))

    def tick(self, seconds=0, *, only=None):
        """Skip that many seconds, and then call each job once, or those whose names start with `only`."""
        self.clock.ahead += timedelta(seconds=seconds)
        for job in self.jobs:
            if job.wanted() and job.name.startswith(only or ""):
                job.run()
        self.ticked_at = utc_now()


@contextmanager
def local_service(folder, *, port=0, clock=None, **variables):
    """Serve the data that belongs to `folder`, so that the same folder again is a restart.

    Settings are given as their variables would be, as for `running_service`. After skipping time, give the restart
    the former `clock`, or time runs backwards.
    """
    with patch.dict(os.environ, environment(**backends.with_server(folder, variables))):
        settings = load_settings(data_dir=Path(folder) / "data")
    clock, jobs = clock or AdjustableClock(), []
    with ExitStack() as stack:
        with ENGINE.standing_in():
            store = stack.enter_context(open_store(settings))
        sink = stack.enter_context(closing(open_sink(store, settings)))
        listener = stack.enter_context(listen(settings.host, port))
        runtime = Runtime(store, settings, sink, clock=clock)
        stack.enter_context(runtime.running(scheduler=lambda given: nullcontext(jobs.extend(given))))
        stack.enter_context(_serving(runtime, listener))
        client = stack.enter_context(httpx2.Client(base_url=url_of(listener), timeout=60, trust_env=False))
        yield LocalService(url_of(listener), client, runtime, clock, jobs)


@contextmanager
def _serving(runtime, listener):
    ready = threading.Event()
    server = HttpServer(runtime, ready.set)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        assert ready.wait(60), "The service did not start."
        yield
    finally:
        server.handle_exit(signal.SIGTERM, None)
        thread.join()


def invoke(*arguments, cwd=None, stdin="", **variables):
    """Run a `canaryloop` command to its end. The arguments and the result are those of `run_command`."""
    command = ["canaryloop", *map(str, arguments)]
    output, errors = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.getsignal(number))
        for context in (
            patch.dict(os.environ, environment(**variables)),
            patch.multiple(sys, argv=command, stdin=io.TextIOWrapper(io.BytesIO(stdin.encode()), "utf-8")),
            chdir(cwd or "."),
            redirect_stdout(output),
            redirect_stderr(errors),
            ENGINE.standing_in(),
        ):
            stack.enter_context(context)
        try:
            main()
        except SystemExit as end:
            code = end.code or 0
    return subprocess.CompletedProcess(command, code, *(each.buffer.getvalue().decode() for each in (output, errors)))
