"""Starts and stops a real service in a process of its own, on a free loopback port."""

import os
import re
import signal
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

import httpx2

from tests import backends
from tests.service.forked import ForkedProcess
from tests.support import CANARYLOOP


@dataclass
class RunningService:
    url: str
    process: subprocess.Popen | ForkedProcess
    data_dir: Path
    log: Path
    client: httpx2.Client

    def stop(self, number=signal.SIGTERM):
        """Send the signal and return the exit code."""
        self.process.send_signal(number)
        return self.process.wait(40)


@contextmanager
def running_service(folder, *, port=0, within=(), **settings):
    """Serve from `folder / "data"`, so that the same folder again is a restart. Settings are passed as variables.

    `within` is a command that runs the service in its own place, such as `prlimit`. Under pytest, the process is
    otherwise forked. A benchmark starts the installed program, since it measures the start and the memory too.
    """
    folder.mkdir(parents=True, exist_ok=True)
    settings = backends.with_server(folder, settings)
    data_dir, log = folder / "data", folder / "service.log"
    arguments, variables = ["serve", "--data-dir", str(data_dir), "--port", str(port)], environment(**settings)
    with log.open("wb") as output:
        if within or "PYTEST_VERSION" not in os.environ:
            command = [*within, CANARYLOOP, *arguments]
            process = subprocess.Popen(command, cwd=folder, env=variables, stdout=output, stderr=output)
        else:
            process = ForkedProcess(arguments, cwd=folder, env=variables, stdout=log, stderr=log)
    try:
        wait_until(lambda: _announced(log) or process.poll() is not None, seconds=60)
        url = _announced(log)
        assert url, f"The service did not start: {log.read_text()}"
        with httpx2.Client(base_url=url, timeout=60, trust_env=False) as client:
            service = RunningService(url, process, data_dir, log, client)
            yield service
        service.stop()
    finally:
        process.kill()
        process.wait()


def run_command(*arguments, cwd=None, **settings):
    """Run `canaryloop` to its end, with its output as text."""
    with NamedTemporaryFile("w+") as output, NamedTemporaryFile("w+") as errors:
        process = ForkedProcess(arguments, cwd=cwd, env=environment(**settings), stdout=output.name, stderr=errors.name)
        try:
            return subprocess.CompletedProcess(process.args, process.wait(120), output.read(), errors.read())
        finally:
            process.kill()


def environment(**settings):
    return os.environ | {f"CANARYLOOP_{name.upper()}": str(value) for name, value in settings.items()}


def wait_until(condition, seconds=20, every=0.02):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"Still not so after {seconds} seconds"
        time.sleep(every)


def _announced(log):
    found = re.search(r"serving at (http://\S+)\n", log.read_text())
    return found and found[1]
