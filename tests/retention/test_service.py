"""Erasure and retention as a user meets them: routes, commands and pages."""

import json
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import httpx2
import pytest

from tests import backends
from tests.access.tokens import SETTING, bearer
from tests.real_folders import real_folders
from tests.retention.scene import SESSION, USER, WORD, files_with
from tests.retention.served import HERS, OTHERS, her_item, send
from tests.service.in_process import invoke, local_service
from tests.service.running import running_service, wait_until
from tests.service.traffic import report_of, turn, turns_in
from tests.traces import spans

__all__ = ["real_folders"]

pytestmark = [
    pytest.mark.usefixtures("real_folders"),
    pytest.mark.skipif(bool(backends.SERVER), reason="It reads the data folder"),
]

PLANTED = (USER, WORD, SESSION)


def command(*arguments, **settings):
    done = invoke(*arguments, **settings)
    assert done.returncode == 0, done.stderr
    return done.stdout


def queued(service):
    service.tick()
    return her_item(service)


def test_an_admin_erases_by_route_while_replays_go_on_and_it_is_on_record(tmp_path):
    with local_service(tmp_path, tokens=SETTING) as service:
        client, path = service.client, f"/v1/users/{quote(USER)}"
        client.headers.update(bearer("admin"))
        trace = [spans.agent(0, service="bi", user__id=USER, gen_ai__input__messages=spans.said("user", WORD))]
        send(service, OTHERS + HERS)
        assert spans.post(service, trace).is_success
        assert client.post(
            f"/v1/review/items/{queued(service)['id']}/reviews", json={"decision": "confirmed"}
        ).is_success
        assert files_with(tmp_path, PLANTED)

        assert client.delete(path, headers=bearer("review")).status_code == 403
        assert client.delete(path, params={"agent": "bi"}, headers=bearer("admin-ours")).status_code == 403
        assert client.delete(path, params={"by": "another"}).status_code == 403
        assert client.delete(path, params={"agnet": "bi"}).status_code == 422
        assert client.delete("/v1/sessions/unknown").status_code == 404
        stop = threading.Event()

        def replay():
            while not stop.wait(0.2):
                send(service, HERS + OTHERS)
                spans.post(service, trace)
                service.tick(only="settle")

        with ThreadPoolExecutor() as pool:
            replaying = pool.submit(replay)
            try:
                erased = client.delete(path, timeout=300).json()
            finally:
                stop.set()
            replaying.result()
        assert (erased["sessions"], erased["erasure"]["by"]) == (2, "admin")
        assert files_with(tmp_path, PLANTED) == set()
        assert turns_in(report_of(service)) == 20
        assert client.get("/v1/erasures").json() == {"erasures": [erased["erasure"]]}
        assert client.get("/v1/erasures", headers=bearer("admin-ours")).json() == {"erasures": []}
        assert "The text was erased" in client.get("/cases", params={"status": "retired"}).text


# Runs the command that follows, and kills it once an erasure has rewritten the events and before it reaches the rest.
KILLED_HALFWAY = """
import os, signal, sys
from canaryloop.retention import removal
from canaryloop.service.cli.main import main

removal.wait_for_copying = lambda store: os.kill(os.getpid(), signal.SIGKILL)
sys.argv.pop(0)
main()
"""


@pytest.mark.slow
def test_an_erasure_that_is_killed_is_finished_at_the_next_start(tmp_path):
    with running_service(tmp_path, within=[sys.executable, "-c", KILLED_HALFWAY]) as service:
        send(service, OTHERS + HERS)
        her_item(service)
        with pytest.raises(httpx2.TransportError):
            service.client.delete(f"/v1/sessions/{SESSION}")
        assert service.process.wait(10) == -signal.SIGKILL
    assert files_with(tmp_path, PLANTED)
    with local_service(tmp_path) as service:
        service.tick()
        assert files_with(tmp_path, PLANTED) == set()
        assert turns_in(report_of(service)) == 20


def test_erasures_are_listed_and_repeated_on_a_restored_backup(tmp_path):
    backup, listed, restored = tmp_path / "backup.zip", tmp_path / "erasures.json", tmp_path / "restored"
    with local_service(tmp_path / "first") as service:
        send(service, [*OTHERS, *HERS, turn(1, session_id="..")])
        queued(service)
        command("backup", backup, "--url", service.url)
        assert "which had 1 session of it" in command("erase", "--user", USER, "--by", "li", "--url", service.url)
        assert json.loads(command("erase", "--session", "..", "--json", "--url", service.url))["sessions"] == 1
    listed.write_text(command("erase", "--list", "--data-dir", tmp_path / "first/data"))
    assert json.loads(listed.read_text())["erasures"][0]["by"] == "li"
    assert USER not in listed.read_text()
    command("restore", backup, "--data-dir", restored / "data")
    assert files_with(restored, PLANTED)
    assert "Repeated 2 erasures" in command("erase", "--repeat", listed, "--data-dir", restored / "data")
    assert files_with(restored, PLANTED) == set()
    with local_service(restored) as service:
        send(service, HERS)
        command("erase", "--repeat", listed, "--url", service.url)
        assert service.client.get("/v1/erasures").json() == json.loads(listed.read_text())
        assert turns_in(report_of(service)) == 20


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ((), "Give one of"),
        (("--user", "a", "--data-dir", "missing"), "There is no data in missing"),
        (("--user", "\udcff"), "not valid text"),
        (("--repeat", "missing.json"), "cannot be read"),
    ],
)
def test_the_command_refuses_what_is_unclear_and_makes_no_folder(tmp_path, arguments, said):
    done = invoke("erase", *arguments, cwd=tmp_path)
    assert (done.returncode, said in done.stderr, list(tmp_path.iterdir())) == (2, True, [])


def expire_until_gone(service, folder, values):
    wait_until(lambda: service.tick(only="expire") or not files_with(folder, values), 60, 0.5)


def test_the_settings_expire_text_and_then_numbers_and_the_pages_say_so(tmp_path):
    with local_service(tmp_path) as service:
        send(service, OTHERS + HERS)
        item, report = queued(service), report_of(service)
    # A period of about two seconds, so that a row is left alone for only a second after it came.
    with local_service(tmp_path, text_retention_days=0.00002) as service:
        expire_until_gone(service, tmp_path, [WORD])
        assert service.client.post("/v1/rebuild").is_success
        assert report_of(service) == report
        for page in ("/review", f"/review/items/{item['id']}"):
            assert "The text has expired." in service.client.get(page).text
        assert "The text has expired." in command("review", "show", item["id"], "--url", service.url)
    with local_service(tmp_path, number_retention_days=0.00002) as service:
        send(service, [turn(number, time=time.time() + 3600) for number in (100, 101)])
        expire_until_gone(service, tmp_path, PLANTED)
        report = report_of(service)
        assert "expired" in [warning["code"] for warning in report["warnings"]]
        assert [arm["sessions"] + arm["immature_sessions"] for arm in report["arms"].values()] == [1, 1]
