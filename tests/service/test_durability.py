import itertools
import json
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import httpx2
import pytest

from canaryloop.settings import Settings
from canaryloop.store.opening import open_store
from tests.service.running import run_command, running_service, wait_until
from tests.service.traffic import lines, outcome, report_of, turn, turns_in, unfinished_post
from tests.support import CANARYLOOP

pytestmark = pytest.mark.slow


def query(data_dir, sql):
    with open_store(Settings(data_dir=data_dir)) as store, store.connection() as connection:
        return connection.rows(sql)


def session(number):
    return lines([turn(number), outcome(number)])


def load_until_stopped(service, number):
    """Sixteen callers send a session a request until the signal. Returns those sent, and those acknowledged."""
    numbers, sent, acknowledged = itertools.count(), [], []

    def call():
        with httpx2.Client(base_url=service.url, timeout=60, trust_env=False) as client:
            for each in numbers:
                sent.append(each)
                try:
                    client.post("/v1/events", content=session(each)).raise_for_status()
                except httpx2.TransportError:
                    return
                acknowledged.append(each)

    with ThreadPoolExecutor(16) as pool:
        callers = [pool.submit(call) for _ in range(16)]
        try:
            wait_until(lambda: len(acknowledged) >= 600, seconds=60)
        finally:
            service.stop(number)
    for caller in callers:
        caller.result()
    return sent, acknowledged


def test_sigkill_under_load_loses_nothing_acknowledged_and_resending_changes_no_number(tmp_path):
    with running_service(tmp_path) as service:
        sent, acknowledged = load_until_stopped(service, signal.SIGKILL)
    whole = query(service.data_dir, "SELECT session_id FROM events GROUP BY session_id HAVING uniqExact(type) = 2")
    assert {f"s{number}" for number in acknowledged} <= {name for (name,) in whole}
    ((inserts,),) = query(service.data_dir, "SELECT uniqExact(received) FROM events")
    assert inserts < len(acknowledged) / 2, "concurrent requests should share inserts"

    everything = b"".join(map(session, sent))
    with running_service(tmp_path) as service:
        unacknowledged = b"".join(map(session, set(sent) - set(acknowledged)))
        service.client.post("/v1/events", content=unacknowledged).raise_for_status()
        recovered = report_of(service)
        service.client.post("/v1/events", content=everything).raise_for_status()
        assert report_of(service) == recovered
    assert turns_in(recovered) == len(sent)
    (tmp_path / "all.jsonl").write_bytes(everything)
    clean = run_command("compare", tmp_path / "all.jsonl", "--control", "a", "--canary", "b", "--json")
    assert json.loads(clean.stdout) == recovered


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_the_request_under_way_finish_and_exits_with_0(number, tmp_path):
    def refuses_connections():
        try:
            service.client.get("/healthz")
        except httpx2.TransportError:
            return True
        return False

    with running_service(tmp_path) as service, unfinished_post(service, session(0)) as finish:
        service.client.get("/readyz")
        service.process.send_signal(number)
        wait_until(refuses_connections)
        assert finish().startswith(b"HTTP/1.1 200")
        assert service.process.wait(30) == 0
    assert service.log.read_text().splitlines() == [f"canaryloop is serving at {service.url}"]
    assert query(service.data_dir, "SELECT count() FROM events")[0][0] == 2


def test_a_connection_outlasts_the_five_seconds_for_which_clients_keep_an_idle_one(tmp_path):
    with running_service(tmp_path) as service, closing(HTTPConnection(service.url.removeprefix("http://"))) as caller:
        for number, idle_seconds in enumerate((0, 6)):
            time.sleep(idle_seconds)
            caller.request("POST", "/v1/events", session(number))
            assert json.load(caller.getresponse())["accepted"] == 2


def test_a_failing_insert_gives_503_and_readyz_says_why(tmp_path):
    query(tmp_path / "data", "ALTER TABLE events ADD CONSTRAINT broken CHECK agent != 'bi'")
    with running_service(tmp_path) as service:
        reply = service.client.post("/v1/events", content=session(0))
        assert (reply.status_code, reply.headers["Retry-After"]) == (503, "1")
        ready = service.client.get("/readyz")
        assert ready.status_code == 503
        assert "The last write failed" in ready.json()["detail"]
        assert 'canaryloop_events_accepted_total{type="turn"} 0.0' in service.client.get("/metrics").text
        assert service.client.post("/v1/events", content=lines([turn(0, "other")])).status_code == 200
        assert service.client.get("/readyz").status_code == 200


def test_import_waits_for_a_service_that_restarts_but_not_for_ever(tmp_path):
    file = tmp_path / "events.jsonl"
    file.write_bytes(session(0) + session(1))
    with running_service(tmp_path) as service:
        address = service.client.base_url
    gave_up = run_command("import", file, "--url", service.url, retry_seconds=0.2)
    assert gave_up.returncode == 2
    assert "0 events delivered" in gave_up.stderr

    command = [CANARYLOOP, "import", file, "--url", service.url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as patient:
        assert "Trying again" in patient.stderr.readline()
        with running_service(tmp_path, port=address.port) as service:
            assert patient.wait(60) == 0
            assert turns_in(report_of(service)) == 2


def test_a_rebuild_applies_new_prices_on_the_folder_or_through_the_service(tmp_path):
    def priced(usd):
        return json.dumps({"ours": {"input": usd, "output": 0}})

    def cost():
        return report_of(service)["metrics"]["cost"]["canary"]

    usage = {"cost_usd": None, "model": "ours", "input_tokens": 10**6, "output_tokens": 0}
    with running_service(tmp_path, prices=priced(1)) as service:
        service.client.post("/v1/events", content=lines([turn(0, **usage), turn(1, **usage)]))
        assert cost() == pytest.approx(1)
    done = run_command("rebuild", "--data-dir", service.data_dir, "--json", prices=priced(2))
    assert json.loads(done.stdout) == {"events": 2}
    with running_service(tmp_path, prices=priced(3)) as service:
        assert cost() == pytest.approx(2)
        assert run_command("rebuild", "--url", service.url).stdout == "Rebuilt the sessions of 2 events.\n"
        assert cost() == pytest.approx(3)
