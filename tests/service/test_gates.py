"""The gate's route and command, and Flagger's hooks. Most verdicts are set by hand: tests/deploy measures them."""

import itertools
import json
import os
import subprocess
from contextlib import ExitStack, contextmanager
from subprocess import PIPE
from types import SimpleNamespace

import pytest

from canaryloop.errors import CanaryloopError, UnavailableError
from canaryloop.service.cli.commands import gate as command
from tests.analysis.given import START, sessions
from tests.service.in_process import invoke, local_service
from tests.service.running import environment
from tests.service.traffic import lines, turn
from tests.support import CANARYLOOP

names = (f"发布-{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with local_service(tmp_path_factory.mktemp("service")) as service:
        yield service


def start(service, verdict="wait", *, name=None, canary="b"):
    name = name or next(names)
    body = {"name": name, "agent": "bi", "control": "a", "canary": canary}
    deadline = {"deadline": "0.1s"} if verdict == "inconclusive" else {}
    service.client.post("/v1/rollouts", json=body | deadline).raise_for_status()
    if verdict in ("promote", "rollback"):
        decide(service, name, verdict)
    if verdict == "inconclusive":
        service.tick(1, only="evaluate")
    assert service.client.get(f"/v1/rollouts/{name}/report").json()["verdict"] == verdict
    return name


def decide(service, name, verdict):
    service.client.post(f"/v1/rollouts/{name}/decision", json={"verdict": verdict, "reason": "测试"}).raise_for_status()


def hook(service, name, action, phase="Progressing", **metadata):
    body = {"name": "bi", "namespace": "default", "phase": phase, "checksum": "85d557f47b"}
    return service.client.post(f"/v1/flagger/{name}/{action}", json=body | ({"metadata": metadata} if metadata else {}))


@contextmanager
def waiting_gate(service, name):
    arguments = [CANARYLOOP, "gate", name, "--wait", "--timeout", "10m", "--url", service.url]
    with subprocess.Popen(arguments, env=environment(), stdout=PIPE, stderr=PIPE, text=True) as process:
        try:
            assert process.stderr.readline().startswith("Waiting: ")
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize(("verdict", "code"), [("promote", 0), ("rollback", 1), ("wait", 3), ("inconclusive", 4)])
def test_every_gate_gives_the_verdict_in_its_callers_terms(service, verdict, code):
    name = start(service, verdict)
    reply = service.client.get(f"/v1/rollouts/{name}/gate", params={"canary": "b"})
    assert (reply.status_code, reply.json()["verdict"]) == (200, verdict)
    for action in ("promote", "rollback"):
        status = 200 if action == verdict else 409
        assert hook(service, name, action).status_code == status
        assert hook(service, name, action, canary="b", token="secret").status_code == status
        assert service.client.post(f"/v1/flagger/{name}/{action}").status_code == status
    done = invoke("gate", name, "--canary", "b", "--json", url=service.url)
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (code, verdict)


@pytest.mark.parametrize("verdict", ["promote", "rollback"])
def test_another_canary_and_a_closed_rollout_get_no_verdict(service, verdict):
    name = start(service, verdict)
    for canary in ("c", ""):
        assert hook(service, name, verdict, canary=canary).status_code == 409
        assert service.client.get(f"/v1/rollouts/{name}/gate", params={"canary": canary}).json()["verdict"] == "wait"
        assert hook(service, name, "close", "Failed", canary=canary).json()["closed_at"] is None
    other = invoke("gate", name, "--canary", "c", url=service.url)
    assert (other.returncode, other.stdout) == (2, "") and "'b', not 'c'" in other.stderr

    closed = hook(service, name, "close", "Succeeded" if verdict == "promote" else "Failed", canary="b").json()
    assert closed["closed_at"] and closed["promoted"] is (verdict == "promote")
    assert hook(service, name, verdict).status_code == 409
    done = invoke("gate", name, "--wait", url=service.url)
    assert done.returncode == 2 and "was closed" in done.stderr


def test_a_harmed_segment_holds_every_gate_though_the_total_is_better(service):
    events = [
        event
        | {"agent": "segmented", "session_id": f"{scenario}-{event['session_id']}", "time": str(event["time"])}
        | ({"user_id": f"{scenario}-{event['user_id']}"} if "user_id" in event else {})
        for scenario, count, shares in [("orders", 1000, (0.6, 0.95)), ("refund", 200, (0.9, 0.4))]
        for version, share in zip("ab", shares, strict=True)
        for event in sessions(version, count, completed=share, scenario=scenario)
    ]
    name, options = next(names), {"agent": "segmented", "control": "a", "canary": "b", "started_at": START.isoformat()}
    service.client.post("/v1/events", content=lines(events)).raise_for_status()
    service.client.post("/v1/rollouts", json=options | {"name": name}).raise_for_status()
    service.tick(only="evaluate")
    assert service.client.get(f"/v1/rollouts/{name}/report").json()["arms"]["canary"]["users"] == 1200
    assert service.client.get(f"/v1/rollouts/{name}/report").json()["metrics"]["completion"]["status"] == "better"
    assert service.client.get(f"/v1/rollouts/{name}/gate", params={"canary": "b"}).json()["verdict"] == "wait"
    assert [hook(service, name, action).status_code for action in ("promote", "rollback")] == [409, 409]
    done = invoke("gate", name, url=service.url)
    assert (done.returncode, "Where scenario is 'refund'" in done.stdout) == (3, True)
    hook(service, name, "close")


def test_an_unknown_rollout_or_parameter_is_an_error(service):
    assert {hook(service, "none", action).status_code for action in ("promote", "rollback", "close")} == {404}
    assert service.client.get(f"/v1/rollouts/{start(service)}/gate?canry=b").status_code == 422
    done = invoke("gate", "none", "--wait", url=service.url)
    assert done.returncode == 2 and "no rollout 'none'" in done.stderr


def test_flagger_starts_a_rollout_from_strings_and_never_shows_the_token(service):
    name = next(names)
    options = {"agent": "bi", "control": "a", "canary": "1.10", "margins": "handoff=1pt", "token": "secret"}
    first = hook(service, name, "start", "Waiting", **options)
    assert (first.json()["canary"], first.json()["rules"]["margins"]["handoff"]) == ("1.10", 0.01)
    assert "secret" not in first.text
    assert hook(service, name, "start", "Waiting", **options).json()["number"] == 1
    shared = hook(service, name, "start", share="10%", **options).json()
    assert (shared["number"], shared["share"], shared["notes"]) == (1, 0.1, [])

    wrong = hook(service, name, "start", "Failed", margin="handoff=1pt", **options)
    assert wrong.status_code == 422 and "'margin'" in wrong.text and "secret" not in wrong.text
    assert service.client.get(f"/v1/rollouts/{name}").json()["closed_at"] is None


def test_a_start_that_had_to_wait_does_not_take_over_a_rollout_whose_canary_has_served(service):
    name, options = next(names), {"agent": "left-over", "control": "a", "canary": "b"}
    started = hook(service, name, "start", **options).json()
    service.client.post("/v1/events", content=lines([turn(1, "left-over", time=started["started_at"])]))
    service.tick(only="evaluate")
    assert service.client.get(f"/v1/rollouts/{name}/report").json()["arms"]["canary"]["turns"]
    assert hook(service, name, "start", **options).json()["number"] == 1
    assert hook(service, name, "start", "Waiting", **options).json()["number"] == 2


@pytest.mark.parametrize("said", [{}, {"promoted": True}, {"promoted": False}])
def test_flagger_takes_only_the_control_of_a_rollout_that_was_closed_by_hand_for_a_revert(service, said):
    name = start(service)
    service.client.post(f"/v1/rollouts/{name}/close", json=said).raise_for_status()
    assert hook(service, name, "rollback", "WaitingPromotion", canary="b").status_code == 409
    assert hook(service, name, "start", agent="bi", canary="a").json()["created"] is False
    assert hook(service, name, "promote", canary="a").status_code == 409
    reverted = hook(service, name, "rollback", "WaitingPromotion", canary="a")
    assert (reverted.status_code, reverted.json()["state"]) == (200, "reverted")
    assert service.client.get(f"/v1/rollouts/{name}/gate", params={"canary": "a"}).json()["verdict"] == "wait"


def test_a_waiting_release_of_the_last_control_is_judged_if_another_version_has_served_since(service):
    name, options = next(names), {"agent": "replaced", "canary": "a"}
    hook(service, name, "start", agent="replaced", control="a", canary="b").raise_for_status()
    closed = hook(service, name, "close", "Failed", canary="b").json()
    service.client.post("/v1/events", content=lines([turn(1, "replaced", version="c", time=closed["closed_at"])]))
    started = hook(service, name, "start", "Waiting", **options).json()
    assert (started["number"], started["control"], started["canary"]) == (2, "c", "a")


@pytest.mark.parametrize(("serving", "promoted"), [("a", False), ("b", True), ("c", None)])
def test_a_close_that_names_the_serving_version_tells_whether_it_is_a_promotion(service, serving, promoted):
    path = f"/v1/rollouts/{start(service)}/close"
    assert service.client.post(path, json={"serving": serving, "promoted": True}).status_code == 422
    rollout = service.client.post(path, json={"serving": serving}).json()
    assert (bool(rollout["closed_at"]), rollout["promoted"]) == (serving != "c", promoted)


def test_the_timeout_exits_as_wait(service, monkeypatch):
    # Only the gate's pauses take time, so that a slow first answer cannot use up the timeout.
    pauses = []
    monkeypatch.setattr(command, "time", SimpleNamespace(monotonic=lambda: sum(pauses), sleep=pauses.append))
    done = invoke("gate", start(service), "--wait", "--timeout", "1s", url=service.url)
    assert done.returncode == 3 and done.stdout.startswith("wait: ") and "Waiting: " in done.stderr


@pytest.mark.slow
def test_a_waiting_gate_does_not_slide_onto_the_next_rollout(service):
    name = start(service)
    with waiting_gate(service, name) as process:
        start(service, "promote", name=name, canary="c")
        assert process.wait(120) == 2
        assert "'c' has taken its name" in process.stderr.read()


@pytest.mark.slow
def test_a_waiting_gate_rides_out_a_restart(tmp_path):
    with ExitStack() as before_restart, ExitStack() as gate:
        first = before_restart.enter_context(local_service(tmp_path))
        process = gate.enter_context(waiting_gate(first, name := start(first)))
        before_restart.close()
        assert "Trying again" in process.stderr.readline()
        assert invoke("gate", name, url=first.url).returncode == 2
        with local_service(tmp_path, port=first.client.base_url.port) as second:
            decide(second, name, "promote")
            assert process.wait(120) == 0


@pytest.mark.slow
def test_a_closed_pipe_is_not_a_rollback(service):
    reading, writing = os.pipe()
    os.close(reading)
    arguments = [CANARYLOOP, "gate", start(service), "--url", service.url]
    done = subprocess.run(arguments, env=environment(), stdout=writing, stderr=writing)
    os.close(writing)
    assert done.returncode not in (0, 1)


def test_a_crash_exits_as_an_error(monkeypatch):
    monkeypatch.setattr(command, "await_verdict", lambda *_: 1 / 0)
    done = invoke("gate", "bi")
    assert done.returncode == 2 and "ZeroDivisionError" in done.stderr


def test_an_address_that_never_answers_is_not_waited_on_for_ever():
    def ask():
        raise UnavailableError("Away.")

    with pytest.raises(UnavailableError):
        command.await_verdict(ask, float("inf"), 0)


def test_a_reply_of_something_else_is_no_verdict():
    with pytest.raises(CanaryloopError, match="not a reply of canaryloop"):
        command.await_verdict(lambda: {"verdict": "promote"}, 0, 0)
