"""Rollouts through a real service: its routes, its commands and a crash."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from canaryloop.errors import CanaryloopError, ConflictError, InputError, NotFoundError
from canaryloop.service.cli.remote import reach_service
from canaryloop.settings import Settings
from tests.analysis.given import START, sessions
from tests.service.in_process import LocalService, invoke, local_service
from tests.service.running import running_service, wait_until
from tests.service.traffic import lines


def send_traffic(service, revision=0, **completed):
    events = [event for version, share in completed.items() for event in sessions(version, 300, completed=share)]
    body = lines(event | {"time": event["time"].isoformat(), "revision": revision} for event in events)
    assert service.client.post("/v1/events", content=body).json()["rejected"] == []


def start(service, name, canary, **given):
    body = {"name": name, "agent": "bi", "control": "v1", "canary": canary, "started_at": START.isoformat()}
    return service.client.post("/v1/rollouts", json=body | given)


def report(service, name):
    return service.client.get(f"/v1/rollouts/{name}/report").raise_for_status().json()


def evaluated(service, name):
    """Return the report once it is fresh. A process evaluates by itself, and a local service when it is told to."""
    if isinstance(service, LocalService):
        service.tick(only="evaluate")
    wait_until(lambda: report(service, name)["evaluated_at"] and not report(service, name)["stale"])
    return report(service, name)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    # With so long an interval, any verdict comes from the prompt evaluation of a new rollout.
    with local_service(tmp_path_factory.mktemp("rollouts"), evaluate_seconds=3600) as running:
        send_traffic(running, v1=0.6, good=0.95, bad=0.2)
        yield running


def test_several_rollouts_run_at_once_each_by_its_own_rules(service):
    verdicts = {"one": "promote", "two": "rollback", "灰度.3": "wait", "four": "promote"}
    start(service, "one", "good"), start(service, "two", "bad"), start(service, "灰度.3", "unseen")
    start(service, "four", "bad", margins={"completion": "80pt"})
    assert {name: evaluated(service, name)["verdict"] for name in verdicts} == verdicts
    listed = {each["name"]: each["verdict"] for each in service.client.get("/v1/rollouts").json()["rollouts"]}
    assert listed.items() >= verdicts.items()
    compared = service.client.get("/v1/compare?control=v1&canary=bad").json()
    assert {key: report(service, "two")[key] for key in ("arms", "metrics")}.items() <= compared.items()


def test_many_starts_of_one_canary_make_one_rollout(service):
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda _: start(service, "raced", 7), range(6)))
    assert {(reply.status_code, reply.json()["number"], reply.json()["canary"]) for reply in replies} == {(200, 1, "7")}
    assert sum(reply.json()["created"] for reply in replies) == 1
    assert service.client.post("/v1/rollouts/raced/close").json()["closed_at"]


@pytest.mark.parametrize(
    ("given", "named"),
    [
        *[({"name": name}, "'name'") for name in ("a/b", "..", "", "a b", "a?b", "a%2Fb", "x" * 254)],
        ({"canary": 1.10}, "'canary'"),
        ({"canary": "v1"}, "both 'v1'"),
        ({"agent": "nobody", "control": ""}, "give `control`"),
        ({"shares": 0.1}, "none of that name"),
        ({"share": 10}, "'share'"),
        ({"guards": "handof"}, "'handoff'"),
        ({"started_at": "yesterday"}, "ISO 8601"),
    ],
)
def test_a_wrong_start_is_refused_with_its_cause(service, given, named):
    reply = start(service, **{"name": "refused", "canary": "good"} | given)
    assert (reply.status_code, named in reply.json()["detail"]) == (422, True), reply.text
    assert service.client.get("/v1/rollouts/refused").status_code == 404


def test_a_body_that_is_not_declared_as_json_or_is_not_unicode_is_refused_with_its_cause(service):
    body = json.dumps({"name": "refused", "agent": "bi", "canary": "good", "by": "\ud800"})
    for content_type, cause in [("application/x-www-form-urlencoded", "Content-Type"), ("application/json", "Unicode")]:
        reply = service.client.post("/v1/rollouts", content=body, headers={"Content-Type": content_type})
        assert (reply.status_code, cause.lower() in reply.json()["detail"].lower()) == (422, True)


def test_a_refusal_reaches_a_command_as_the_same_kind_of_error(service):
    start(service, "ended", "good")
    with reach_service(Settings(url=service.url), print) as remote:
        remote.call("POST", "/v1/rollouts/ended/close")
        for kind, sentence, path, body in [
            (NotFoundError, "^There is no rollout", "/v1/rollouts/none/close", {}),
            (ConflictError, "was closed", "/v1/rollouts/ended/share", {"share": 0.5}),
            (ConflictError, "was closed", "/v1/rollouts/ended/decision", {"verdict": "wait", "reason": "Why."}),
            (InputError, "'reason'", "/v1/rollouts/ended/decision", {"verdict": "wait", "reason": " "}),
            (CanaryloopError, "check --url", "/elsewhere", {}),
        ]:
            with pytest.raises(kind, match=sentence) as raised:
                remote.call("POST", path, json=body)
            assert raised.type is kind


def test_a_release_by_command_from_start_to_close(service):
    def run(*arguments, code=0):
        done = invoke("rollout", *arguments, "--url", service.url)
        assert done.returncode == code, done.stderr
        assert "\x1b" not in done.stdout + done.stderr
        return done

    begin = ("start", "发布", "--agent", "bi", "--control", "v1", "--canary", "bad", "--started-at", START.isoformat())
    assert run(*begin, "--share", "50%", "--margin", "completion=5pt").stdout.startswith("Started 发布 number 1")
    again = run(*begin, "--alpha", "1%", "--json")
    assert (json.loads(again.stdout)["rules"]["margins"]["completion"], "`alpha`" in again.stderr) == (0.05, True)
    evaluated(service, "发布")
    assert "25%" in run("share", "发布", "25%").stdout
    assert "measured: rollback" in run("decide", "发布", "wait", "--reason", "[red]看\x1b[2J", "--by", "on-call").stdout
    status = run("status", "发布").stdout
    for shown in ("share 25%", "OVERRIDE: wait, decided by on-call", r"[red]看\x1b[2J", "completion", "Verdict: wait"):
        assert shown in status
    run("close", "发布", "--not-promoted")
    assert service.client.get("/v1/rollouts/发布").json()["promoted"] is False
    assert "closed, override" in next(line for line in run("list").stdout.splitlines() if "发布" in line)
    history = run("history", "发布").stdout
    for shown in (
        "start: ",
        "rollback: completion",
        "share: 25%",
        "decision: wait",
        "close: not promoted",
        "1 of 1 eval",
    ):
        assert shown in history
    assert "No rollout can be called" in run("status", "../compare", code=2).stderr


@pytest.mark.slow
def test_rollouts_decisions_and_a_rollback_survive_sigkill(tmp_path):
    with running_service(tmp_path, evaluate_seconds=0.2) as first:
        send_traffic(first, v1=0.6, v2=0.2)
        start(first, "kept", "v2"), start(first, "decided", "v3")
        before = evaluated(first, "kept")
        assert before["verdict"] == "rollback"
        send_traffic(first, revision=1, v2=0.95)
        first.client.post("/v1/rollouts/decided/decision", json={"verdict": "promote", "reason": "Why."})
        first.stop(signal.SIGKILL)
    with running_service(tmp_path, evaluate_seconds=0.2) as second:
        assert [report(second, name)["verdict"] for name in ("kept", "decided")] == ["rollback", "promote"]
        after = evaluated(second, "kept")
        assert after["metrics"]["completion"]["status"] == "better"
        assert [after[key] for key in ("verdict", "reason", "rollback_at")] == [
            before[key] for key in ("verdict", "reason", "evaluated_at")
        ]
        wait_until(lambda: report(second, "kept")["evaluated_at"] != after["evaluated_at"])
