import os
import re
import signal
import socket
import subprocess
import time

import httpx2
import pytest

from tests.service.demo_process import running_demo
from tests.service.running import wait_until
from tests.support import CANARYLOOP

pytestmark = pytest.mark.slow


def get(url):
    return httpx2.get(url, timeout=60, trust_env=False).raise_for_status()


def count_turns(url):
    return sum(arm["turns"] for arm in get(url).json()["arms"].values())


@pytest.fixture
def surroundings(tmp_path):
    """The working folder is the temporary one too, so whatever the demo leaves behind is found in it."""
    return {"cwd": tmp_path, "env": os.environ | {"TMPDIR": str(tmp_path)}}


def test_the_demo_prints_its_verdicts_serves_live_traffic_and_leaves_nothing_behind(tmp_path, surroundings):
    surroundings["env"] |= {
        "CANARYLOOP_DATA_DIR": str(tmp_path / "real-data"),
        "CANARYLOOP_CLICKHOUSE_URL": "http://127.0.0.1:1/unused",
        "CANARYLOOP_MATURITY_MINUTES": "100000",
    }
    started = time.monotonic()
    with running_demo(CANARYLOOP, **surroundings) as (process, printed, urls):
        assert time.monotonic() - started < 20
        assert "simulated" in printed
        assert re.search(r"v2\.3.*\brollback\b.*v1\.9.*\bpromote\b", printed, re.DOTALL | re.IGNORECASE)

        harmful, healthy, slow, *pages = urls
        assert (harmful.endswith("/v1/rollouts/bi/report"), get(harmful).json()["share"]) == (True, 0.25)
        assert [get(url).json()["verdict"] for url in (harmful, healthy, slow)] == ["rollback", "promote", "rollback"]
        assert {get(url).status_code for url in pages} == {200}

        (page,) = [url for url in pages if url.endswith("/rollouts/bi")]
        assert "Send all traffic back to v2.2." in get(page).text

        (review,) = [url for url in pages if url.endswith("/review")]
        queued = get(review.replace("/review", "/v1/review/items?limit=1")).json()
        assert queued["total"] >= int(re.search(r"into ([\d,]+) items", printed)[1].replace(",", "")) / 2 > 0

        before = count_turns(healthy)
        wait_until(lambda: count_turns(healthy) > before, seconds=60)

        assert list(tmp_path.iterdir())
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=60)[0]
    assert process.returncode == 0
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_demo_stopped_while_it_starts_leaves_nothing_behind(tmp_path, surroundings, stop):
    command = [CANARYLOOP, "demo", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **surroundings) as process:
        try:
            wait_until(lambda: list(tmp_path.glob("canaryloop-*/clickhouse")))
            time.sleep(0.5)
            process.send_signal(stop)
            assert "Traceback" not in process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 128 + stop
    assert list(tmp_path.iterdir()) == []


def test_a_port_in_use_is_named(tmp_path, surroundings):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        done = subprocess.run([CANARYLOOP, "demo", "--port", port], capture_output=True, text=True, **surroundings)
    assert done.returncode != 0
    assert port in done.stderr
    assert "Traceback" not in done.stderr
    assert list(tmp_path.iterdir()) == []
