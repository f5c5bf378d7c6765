"""A front end, a worker or a command in a process of its own."""

import re
import signal

import httpx2

from tests.service.forked import ForkedProcess
from tests.service.running import environment, wait_until


class Program:
    """A command that runs in `folder`. Its output goes to the file `log`, and by default so do its errors."""

    def __init__(self, folder, arguments, settings, errors="output.log"):
        folder.mkdir(parents=True)
        self.log, self.url, self.client = folder / "output.log", None, None
        self.log.touch()
        variables = environment(**settings)
        self.process = ForkedProcess(arguments, cwd=folder, env=variables, stdout=self.log, stderr=folder / errors)

    def wait_for(self, pattern, seconds=90):
        """Return the first match in the log, once there is one."""
        wait_until(lambda: re.search(pattern, self.log.read_text()) or self.process.poll() is not None, seconds, 0.05)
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
        self.process.send_signal(number)

    def wait(self, seconds=60):
        return self.process.wait(seconds)

    def stop(self, number=signal.SIGTERM):
        self.send_signal(number)
        return self.wait()

    def close(self):
        if self.client:
            self.client.close()
        self.process.kill()
        self.process.wait()
