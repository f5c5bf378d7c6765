"""Front ends and workers as real processes, on a topic and a database of their own."""

import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property
from itertools import count
from uuid import uuid4

import httpx2
from kafka import KafkaProducer

from canaryloop.settings import Settings
from canaryloop.store.opening import open_store
from canaryloop.streams.kafka.reader import Reader
from tests.backends import REDACTION_KEY
from tests.kafka.program import Program
from tests.service.running import wait_until


class Cluster(ExitStack):
    def __init__(self, folder, broker, clickhouse_url, **settings):
        super().__init__()
        self.topic = settings.get("kafka_topic") or f"events-{uuid4().hex[:8]}"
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

    def front_end(self, **settings):
        front_end = self._start(["serve", "--port", 0], settings)
        front_end.connect()
        return front_end

    def worker(self, joined=True, **settings):
        worker = self._start(["worker", "--port", 0], settings)
        worker.connect()
        if joined:
            worker.wait_for("has joined")
        return worker

    def command(self, *arguments, **settings):
        """Run a command to its end. Bytes of its output that are not UTF-8 come back as surrogates."""
        program = self._start(arguments, settings, errors="errors.log")
        code = program.wait(120)
        texts = (program.log.with_name(name).read_bytes() for name in ("output.log", "errors.log"))
        return subprocess.CompletedProcess(arguments, code, *(text.decode(errors="surrogateescape") for text in texts))

    def _start(self, arguments, settings, **options):
        folder = self._folder / f"{arguments[0]}-{next(self._numbers)}"
        return self.enter_context(closing(Program(folder, arguments, self.variables | settings, **options)))

    @contextmanager
    def application(self, **options):
        """A producer that is not ours, of a topic that exists."""
        self.offsets()
        with closing(KafkaProducer(bootstrap_servers=self.broker.address(), **options)) as producer:
            yield producer

    def offsets(self):
        return self.reader.offsets(self.topic)

    def wait_until_ready(self, program):
        wait_until(lambda: program.client.get("/readyz").is_success, 60, 0.05)

    def wait_until_stored(self, seconds=120):
        """Until the workers have committed every record."""
        wait_until(
            lambda: all(offsets.unstored == offsets.end for offsets in self.offsets().values()), seconds, every=0.2
        )

    @cached_property
    def store(self):
        return self.enter_context(open_store(self.settings))

    def rows(self, sql):
        with self.store.connection() as connection:
            return connection.rows(sql)


class Load:
    """Sends each body until it is acknowledged and never again, as a client would. `urls` are tried in turn.

    With `every`, a body is due that many seconds after the one before, until `hurry` is called.
    """

    def __init__(self, bodies, *urls, every=0.0, callers=4):
        self.acknowledged, self.failures = 0, []
        self._urls, self._counting = urls, threading.Lock()
        self._pace, self._hurried = threading.Condition(), 0
        self._client = httpx2.Client(timeout=30, trust_env=False)
        self._deadline = time.monotonic() + 240
        self._began, self._every = time.monotonic(), every
        self._pool = ThreadPoolExecutor(callers)
        self._sending = [self._pool.submit(self._send, body, number) for number, body in enumerate(bodies)]

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        try:
            for each in self._sending if kind is None else ():
                each.result()
        finally:
            self._deadline = 0
            self.hurry()
            self._pool.shutdown(cancel_futures=True)
            self._client.close()

    def hurry(self, but=0):
        """Send the bodies without waiting for their time, but for that many at the end."""
        with self._pace:
            self._hurried = len(self._sending) - but
            self._pace.notify_all()

    @property
    def under_way(self):
        return not all(each.done() for each in self._sending)

    def _send(self, body, number):
        with self._pace:
            self._pace.wait_for(lambda: number < self._hurried, self._began + self._every * number - time.monotonic())
        for attempt in count():
            assert time.monotonic() < self._deadline, f"Never acknowledged: {self.failures[-1:]}"
            time.sleep(0.2 if attempt else 0)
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
