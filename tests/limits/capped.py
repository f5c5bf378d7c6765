"""A service under a cap on memory, and the ways into it."""

import gzip
import re
import resource
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from tests.adoption.browser_tokens import ORIGIN, SECRET
from tests.service.running import running_service
from tests.service.traffic import lines, report_of, turn

MIB = 2**20
JSON, PROTOBUF = {"Content-Type": "application/json"}, {"Content-Type": "application/x-protobuf"}
BROWSER = {"browser_secret": SECRET, "browser_origins": f'["{ORIGIN}"]'}
# Those whose bodies are bounded by `buffer_bytes`.
WAYS_IN = {
    "events": ("/v1/events", {}),
    "traces": ("/v1/traces", PROTOBUF),
    "traces as JSON": ("/v1/traces", JSON),
    "logs": ("/v1/logs", PROTOBUF),
    "observations": ("/api/public/otel/v1/traces", PROTOBUF),
    "scores": ("/api/public/scores", JSON),
    "score events": ("/api/public/ingestion", JSON),
    "cases": ("/v1/case-imports?by=me", JSON),
    "runs": ("/v1/runs", {"Content-Type": "application/x-ndjson"}),
}
_ROOM_BYTES = 2048 * MIB


def bomb(filler=b"a", head=b""):
    """A few megabytes that unpack to twice the room under the cap."""
    return gzip.compress(head) + gzip.compress(filler * (16 * MIB // len(filler))) * (2 * _ROOM_BYTES // (16 * MIB))


@contextmanager
def capped_service(folder, **settings):
    """The cap is set once it has worked, since the address space of its threads depends on the machine."""
    if sys.platform != "linux":
        pytest.skip("Only Linux caps the memory of another process")
    with running_service(folder, **settings) as service:
        service.client.post("/v1/events", content=lines([turn(0), turn(1)]))
        report_of(service)
        cap = _status_bytes(service, "VmData") + _ROOM_BYTES
        resource.prlimit(service.process.pid, resource.RLIMIT_DATA, (cap, cap))
        yield service
        assert service.client.get("/healthz").status_code == 200
    assert_no_traceback(service)


@contextmanager
def cheaply(service, seconds=3, mebibytes=400):
    """The time is the processor's, so that a busy machine fails no test. The client's timeout catches a hang."""
    process = psutil.Process(service.process.pid)
    Path(f"/proc/{process.pid}/clear_refs").write_text("5")
    time, memory = sum(process.cpu_times()[:2]), _status_bytes(service, "VmRSS")
    yield
    assert sum(process.cpu_times()[:2]) - time < seconds
    assert _status_bytes(service, "VmHWM") - memory < mebibytes * MIB


def assert_no_traceback(service):
    log = service.log.read_text()
    assert "Traceback" not in log, log[:20_000]


def counted(service, series):
    """Return the value of a series that is written as /metrics writes it, or 0 if there is none yet."""
    found = re.search(rf"^canaryloop_{re.escape(series)} (\S+)$", service.client.get("/metrics").text, re.M)
    return float(found[1]) if found else 0


def findings(service, subject):
    return [each for each in service.client.get("/v1/doctor").json()["findings"] if each["subject"] == subject]


def _status_bytes(service, name):
    return 1024 * int(re.search(rf"{name}:\s*(\d+)", Path(f"/proc/{service.process.pid}/status").read_text())[1])
