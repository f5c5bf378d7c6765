"""Runs `canaryloop` in real processes, forked from one that has done the seconds of imports already."""

import multiprocessing
import os
import re
import signal
import sys

import httpx2

from canaryloop.service.cli.main import main
from tests.service.running import environment, wait_until

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.kafka.preloaded"])


class Program:
    """A command that runs in `folder`. Its output goes to the file `log`, and by default so do its errors."""

    def __init__(self, folder, arguments, settings, errors="output.log"):
        folder.mkdir(parents=True)
        self.log, self.url, self.client = folder / "output.log", None, None
        self.log.touch()
        given = (folder, list(map(str, arguments)), environment(**settings), (self.log.name, errors))
        self.process = _CONTEXT.Process(target=_run, args=given)
        self.process.start()

    def wait_for(self, pattern, seconds=90):
        """Return the first match in the log, once there is one."""
        wait_until(lambda: re.search(pattern, self.log.read_text()) or not self.process.is_alive(), seconds, 0.05)
        found = re.search(pattern, self.log.read_text())
        assert found, self.log.read_text()
        return found

    def connect(self):
        """Wait until the program listens, and set `url` and `client`."""
        self.url = self.wait_for(r"(?:serving|probes) at (\S+)\n")[1]
        self.client = httpx2.Client(base_url=self.url, timeout=60, trust_env=False)

    def consumed(self):
        metrics = self.client.get("/metrics").text
        return sum(map(float, re.findall(r"^canaryloop_events_consumed_total (\S+)$", metrics, re.MULTILINE)))

    def send_signal(self, number):
        os.kill(self.process.pid, number)

    def wait(self, seconds=60):
        """Return the exit code, or None if the program is still running."""
        self.process.join(seconds)
        return self.process.exitcode

    def stop(self, number=signal.SIGTERM):
        self.send_signal(number)
        return self.wait()

    def close(self):
        if self.client:
            self.client.close()
        self.process.kill()
        self.process.join()


def _run(folder, arguments, variables, outputs):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    for descriptor, name in enumerate(outputs, 1):
        os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_APPEND), descriptor)
    sys.argv = ["canaryloop", *arguments]
    main()
