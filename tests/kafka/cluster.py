"""Front ends and workers as real processes, on a topic and a database of their own."""

import re
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from uuid import uuid4

import httpx2
from kafka import KafkaProducer

from canaryloop.settings import Settings
from canaryloop.store.opening import open_store
from canaryloop.streams.kafka.reader import Reader
from tests.backends import REDACTION_KEY
from tests.service.running import environment, run_command, running_service, wait_until
from tests.support import CANARYLOOP


@dataclass
class RunningWorker:
    process: subprocess.Popen
    log: Path
    url: str = ""

    def get(self, path):
        return httpx2.get(self.url + path, trust_env=False, timeout=10)

    def wait_for(self, text, seconds=60):
        wait_until(lambda: text in self.log.read_text() or self.process.poll() is not None, seconds)
        assert text in self.log.read_text(), self.log.read_text()

    def consumed(self):
        counters = re.findall(r"^canaryloop_events_consumed_total (\S+)$", self.get("/metrics").text, re.MULTILINE)
        return sum(map(float, counters))

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(30)


class Cluster(ExitStack):
    def __init__(self, folder, broker, clickhouse_url, **settings):
        super().__init__()
        self.topic = f"events-{uuid4().hex[:8]}"
        self.variables = {
            "kafka_servers": broker.address(),
            "kafka_topic": self.topic,
            "kafka_group": self.topic,
            "clickhouse_url": clickhouse_url,
            "redaction_key": REDACTION_KEY,
        } | settings
        self.settings = Settings(**self.variables)
        self._folder, self.broker, self._numbers = folder, broker, count(1)
        self.reader = self.enter_context(closing(Reader(self.settings)))

    def front_end(self, port=0, **settings):
        folder = self._folder / f"front-end-{next(self._numbers)}"
        return self.enter_context(running_service(folder, port=port, **self.variables | settings))

    def worker(self, joined=True, **settings):
        log = self._folder / f"worker-{next(self._numbers)}.log"
        variables = environment(**self.variables | settings)
        with log.open("wb") as output:
            command = [CANARYLOOP, "worker", "--port", "0"]
            process = subprocess.Popen(command, cwd=self._folder, env=variables, stdout=output, stderr=output)
        self.callback(process.wait)
        self.callback(process.kill)
        worker = RunningWorker(process, log)
        worker.wait_for("has joined" if joined else "probes at")
        worker.url = re.search(r"probes at (\S+)", log.read_text())[1]
        return worker

    def command(self, *arguments, **settings):
        return run_command(*arguments, **self.variables | settings)

    @contextmanager
    def application(self, **options):
        """A producer that is not ours, of a topic that exists."""
        self.offsets()
        with closing(KafkaProducer(bootstrap_servers=self.broker.address(), **options)) as producer:
            yield producer

    def offsets(self):
        return self.reader.offsets(self.topic)

    def wait_until_stored(self, seconds=120):
        """Until the workers have committed every record."""
        wait_until(
            lambda: all(offsets.unstored == offsets.end for offsets in self.offsets().values()), seconds, every=0.2
        )

    def rows(self, sql):
        with open_store(self.settings) as store, store.connection() as connection:
            return connection.rows(sql)


class Load:
    """Sends each body until it is acknowledged and never again, as a client would. `urls` are tried in turn.

    With `every`, a body is due that many seconds after the one before.
    """

    def __init__(self, bodies, *urls, every=0.0, callers=4):
        self.acknowledged, self.failures = 0, []
        self._urls, self._counting = urls, threading.Lock()
        self._client = httpx2.Client(timeout=30, trust_env=False)
        self._deadline = time.monotonic() + 240
        self._pool = ThreadPoolExecutor(callers)
        self._sending = [
            self._pool.submit(self._send, body, time.monotonic() + every * number) for number, body in enumerate(bodies)
        ]

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        try:
            for each in self._sending if kind is None else ():
                each.result()
        finally:
            self._deadline = 0
            self._pool.shutdown(cancel_futures=True)
            self._client.close()

    @property
    def under_way(self):
        return not all(each.done() for each in self._sending)

    def _send(self, body, due):
        for attempt in count():
            assert time.monotonic() < self._deadline, f"Never acknowledged: {self.failures[-1:]}"
            time.sleep(0.2 if attempt else max(0, due - time.monotonic()))
            reply, began = None, time.monotonic()
            with suppress(httpx2.TransportError):
                reply = self._client.post(f"{self._urls[attempt % len(self._urls)]}/v1/events", content=body)
            if reply is not None and reply.status_code != 503:
                assert (reply.status_code, reply.json().get("rejected")) == (200, []), reply.text
                with self._counting:
                    self.acknowledged += reply.json()["accepted"]
                    self.ended = time.perf_counter()
                return
            self.failures.append((reply, time.monotonic() - began))
