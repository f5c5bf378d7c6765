"""`backup` and `restore` as a user runs them, beside services on real data folders."""

import json
import secrets
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from zipfile import ZipFile

import httpx2
import pytest

from canaryloop.regression.runs.run_file import dump_run
from canaryloop.settings import Settings
from canaryloop.store.opening import open_store
from tests import backends
from tests.analysis.given import turn
from tests.clickhouse_server import running_clickhouse
from tests.notifications.receivers import receiving
from tests.real_folders import real_folders
from tests.regression.made_runs import nasty_run
from tests.service.in_process import invoke, local_service
from tests.service.running import wait_until
from tests.support import CANARYLOOP, ROOT
from tests.traces import spans

__all__ = ["real_folders"]

pytestmark = [
    pytest.mark.usefixtures("real_folders"),
    pytest.mark.skipif(bool(backends.SERVER), reason="These choose their own stores"),
]

PHONE = "Call me on 13812345678"


def said(session, question="Hello", agent="live"):
    return turn(session, agent=agent, question=question) | {"time": 1.75e9}


def get(service, path, **query):
    return service.client.get(path, params=query).raise_for_status().json()


def post(service, path, **sent):
    return service.client.post(path, **sent).raise_for_status().json()


def succeed(*arguments, **given):
    done = invoke(*arguments, **given)
    assert done.returncode == 0, done.stderr
    return done.stdout


def refusal(*arguments, **given):
    done = invoke(*arguments, **given)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1), done.stderr
    return done.stderr


def stored(folder, sql):
    with open_store(Settings(data_dir=folder / "data")) as store, store.connection() as connection:
        return [value for (value,) in connection.rows(sql)]


def fill(service):
    post(service, "/v1/events", content=(ROOT / "examples/simulated-events.jsonl").read_bytes())
    post(service, "/v1/events", json=said("before", PHONE, "phone"))
    trace = spans.request([spans.agent(0), spans.chat(0, 2)])
    post(service, "/v1/traces", content=trace, headers={"Content-Type": "application/json"})
    for name in ("first", "second"):
        rollout = {"name": name, "agent": "bi", "control": "v2.2", "canary": "v2.3", "started_at": "2026-09-01"}
        post(service, "/v1/rollouts", json=rollout)
        service.tick()
        assert get(service, f"/v1/rollouts/{name}/report")["verdict"] == "rollback"
        if name == "first":
            post(service, "/v1/rollouts/first/close", json={})
    assert len(queue(service, reason="sample")) == 5
    for item, decision in zip(queue(service), ("confirmed", "confirmed", "dismissed"), strict=False):
        review = {"reviewer": "Li", "decision": decision} | ({"cause": "data"} if decision == "confirmed" else {})
        post(service, f"/v1/review/items/{item['id']}/reviews", json=review)
    post(service, "/v1/cases", json={"by": "Li", "case_id": "by-hand", "agent": "bi", "question": "上个月呢？"})
    post(service, "/v1/cases/by-hand/retire", json={"by": "Li", "reason": "A twin."})
    run = dump_run(nasty_run("nightly", "PF"))
    post(service, "/v1/runs", content=run, headers={"Content-Type": "application/x-ndjson"})


def queue(service, status="open", **filters):
    return get(service, "/v1/review/items", agent="bi", status=status, **filters)["items"]


def without(value, *names):
    if isinstance(value, dict):
        return {name: without(each, *names) for name, each in value.items() if name not in names}
    return [without(each, *names) for each in value] if isinstance(value, list) else value


def shown(service):
    """All that a user sees of the agent, but for what moves with the clock."""
    confirmed = queue(service, "confirmed")
    assert len(confirmed) == 2
    return {
        "report": get(service, "/v1/compare", agent="bi", control="v2.2", canary="v2.3"),
        "rollouts": [get(service, f"/v1/rollouts/{name}") for name in ("first", "second")],
        "closed report": get(service, "/v1/rollouts/first/report"),
        "history": get(service, "/v1/rollouts/first/history"),
        "queue": without(
            [queue(service), queue(service, reason="sample"), confirmed, queue(service, "dismissed")], "priority"
        ),
        "reviews": without([get(service, f"/v1/review/items/{each['id']}") for each in confirmed], "priority"),
        "cases": [service.client.get("/v1/cases").text, get(service, "/v1/case-list")],
        "revisions": get(service, "/v1/cases/by-hand"),
        "runs": [get(service, "/v1/runs"), service.client.get("/v1/runs/nightly").raise_for_status().text],
    }


@contextmanager
def under_load(service):
    """Gives the sessions that have been acknowledged. No write may fail."""
    acknowledged, stop, numbers = [], threading.Event(), count()

    def send():
        with httpx2.Client(base_url=service.url, trust_env=False, timeout=60) as client:
            while not stop.is_set():
                number = next(numbers)
                sessions = [f"{number}-{each}" for each in range(20)]
                assert client.post("/v1/events", json=list(map(said, sessions))).json()["accepted"] == 20
                acknowledged.extend(sessions)

    def settle():
        while not stop.is_set():
            service.tick(only="settle")

    with ThreadPoolExecutor(3) as pool:
        senders = [pool.submit(work) for work in (send, send, settle)]
        try:
            wait_until(lambda: len(acknowledged) > 200)
            yield acknowledged
        finally:
            stop.set()
    for sender in senders:
        sender.result()


@pytest.fixture(scope="module")
def taken(real_folders, tmp_path_factory):
    """A backup of a service under load, what it showed, and the sessions that it had acknowledged before."""
    folder = tmp_path_factory.mktemp("original")
    with local_service(folder) as service:
        fill(service)
        with under_load(service) as acknowledged:
            before = list(acknowledged)
            assert service.url in succeed("backup", "backup.zip", "--url", service.url, cwd=folder)
        return folder / "backup.zip", shown(service), before


def test_a_backup_under_load_restores_all_that_was_shown_and_acknowledged(taken, tmp_path):
    file, before, acknowledged = taken
    assert succeed("restore", file, "--data-dir", tmp_path / "data").startswith("Restored ")
    assert [path.stat().st_mode & 0o777 for path in (file, tmp_path / "data/redaction.key")] == [0o600, 0o600]
    with local_service(tmp_path) as service:
        post(service, "/v1/events", json=said("after", PHONE, "phone"))
        service.tick()
        assert shown(service) == before
        assert "is held by" in refusal("restore", file, "--data-dir", tmp_path / "data")
    assert "overwrites nothing" in refusal("restore", file, "--data-dir", tmp_path / "data")
    settled = stored(tmp_path, "SELECT session_id FROM sessions FINAL WHERE agent = 'live' ORDER BY 1")
    assert settled == stored(tmp_path, "SELECT DISTINCT session_id FROM events WHERE agent = 'live' ORDER BY 1")
    assert set(settled) >= set(acknowledged)
    first, second = stored(tmp_path, "SELECT question FROM events FINAL WHERE agent = 'phone'")
    assert first == second != PHONE
    assert stored(tmp_path, "SELECT turn_id FROM turns FINAL WHERE agent = 'shop'") == [spans.trace_id(0)]


def test_data_moves_to_a_server_and_back(taken, tmp_path):
    file, before, _ = taken
    with running_clickhouse(tmp_path / "clickhouse") as clickhouse:
        server = {"clickhouse_url": clickhouse.url()}
        assert "no database 'canaryloop'" in refusal("backup", tmp_path / "direct.zip", **server)
        assert "the file redaction.key in the backup" in refusal("restore", file, **server)
        with ZipFile(file) as members:
            key = {"redaction_key": members.read("redaction.key").decode()}
        succeed("restore", file, **server, **key)
        with local_service(tmp_path / "on-server", **server, **key) as service:
            assert shown(service) == before
            direct = json.loads(succeed("backup", tmp_path / "direct.zip", "--json", **server, **key))
            served = json.loads(succeed("backup", tmp_path / "served.zip", "--json", "--url", service.url))
        assert direct["rows"]["reviews"] == served["rows"]["reviews"] == 3
    succeed("restore", tmp_path / "direct.zip", "--data-dir", tmp_path / "data", **key)
    with local_service(tmp_path, **key) as service:
        assert shown(service) == before


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_an_interrupted_restore_is_not_served_and_can_be_run_again(taken, tmp_path, number):
    file, _, acknowledged = taken
    data = tmp_path / "canaryloop-data"
    with subprocess.Popen([CANARYLOOP, "restore", file], cwd=tmp_path) as restore:
        wait_until(lambda: (data / "clickhouse/metadata/canaryloop/turns.sql").exists(), every=0.002)
        restore.send_signal(number)
    assert restore.returncode != 0
    assert "did not finish" in refusal("serve", "--port", 0, cwd=tmp_path)
    assert "did not finish" in refusal("backup", "again.zip", cwd=tmp_path)
    restored = json.loads(succeed("restore", file, "--json", cwd=tmp_path))["rows"]
    again = json.loads(succeed("backup", "again.zip", "--json", cwd=tmp_path))["rows"]
    assert again["events"] == restored["events"] > len(acknowledged)
    assert again["reviews"] == 3


def test_a_restored_service_tells_no_channel_of_the_past(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")

    def roll_back(service, name):
        post(service, "/v1/rollouts", json={"name": name, "agent": name, "control": "v1", "canary": "v2"})
        post(service, f"/v1/rollouts/{name}/decision", json={"verdict": "rollback", "reason": "By eye."})

    def tick_until(service, condition):
        wait_until(lambda: service.tick(10) or condition(), 60)

    with receiving("slack") as slack:
        channels = json.dumps({"slack": slack.channel()})
        with local_service(tmp_path / "original", channels=channels) as service:
            service.tick()
            roll_back(service, "sent")
            tick_until(service, lambda: len(slack.titles) == 1)
            slack.replies = [(503, "", {})]
            roll_back(service, "unsent")
            tick_until(service, lambda: not slack.replies)
            succeed("backup", tmp_path / "backup.zip", "--url", service.url)
            tick_until(service, lambda: len(slack.titles) == 2)
        succeed("restore", tmp_path / "backup.zip", "--data-dir", tmp_path / "data")
        with local_service(tmp_path, clock=service.clock, channels=channels) as service:
            for _ in range(3):
                service.tick(10)
            assert len(slack.titles) == 2
            roll_back(service, "new")
            tick_until(service, lambda: len(slack.titles) == 3)
    assert slack.titles == ["Roll back: sent", "Roll back: unsent", "Roll back: new"]


def test_one_backup_runs_at_a_time_and_a_caller_that_leaves_makes_way(tmp_path, caplog):
    with local_service(tmp_path, stored_text="verbatim") as service:
        # More than the sockets hold, even compressed.
        for part in range(6):
            events = [said(f"{part}-{each}") | {"answer": secrets.token_hex(8000)} for each in range(500)]
            assert post(service, "/v1/events", json=events)["accepted"] == 500
        with service.client.stream("POST", "/v1/backup") as unread:
            assert unread.status_code == 200
            assert "409. A backup is already under way" in refusal("backup", tmp_path / "b.zip", "--url", service.url)
            post(service, "/v1/events", json=said("meanwhile"))
        wait_until(lambda: service.client.post("/v1/backup").status_code == 200, every=0.2)
        assert "Traceback" not in caplog.text
    assert list(tmp_path.glob("b.zip*")) == []


def test_the_command_names_its_source_or_what_is_wrong(tmp_path):
    with local_service(tmp_path) as service:
        assert "reach that one with --url" in refusal("backup", tmp_path / "a.zip", "--data-dir", tmp_path / "data")
        both = {"data_dir": tmp_path / "data", "url": service.url}
        assert f"from {service.url}" in succeed("backup", tmp_path / "a.zip", **both)
        assert "cannot be written" in refusal("backup", tmp_path / "missing/a.zip", **both)
    assert f"from {tmp_path / 'data'}" in succeed("backup", tmp_path / "b.zip", data_dir=tmp_path / "data")
    assert "no data in gone" in refusal("backup", "c.zip", "--data-dir", "gone", cwd=tmp_path)
    assert "cannot be read" in refusal("restore", "c.zip", "--data-dir", "gone", cwd=tmp_path)
    assert not (tmp_path / "gone").exists()
