"""What the role `release` is told: verdicts, and nothing that an end user wrote. The traffic is simulated."""

import pytest

from tests.access.tokens import bearer, secret
from tests.analysis.given import START, sessions
from tests.service.in_process import invoke
from tests.service.traffic import lines

PRIVATE = "my card ends in 4242"
STARTED = {"agent": "private", "control": "a", "canary": "b", "started_at": START.isoformat()}


@pytest.fixture(scope="module")
def quoting(service):
    """Start three rollouts whose reasons quote an attribute: by a filter, by a segment, and by a decision."""
    events = [
        event
        | {"agent": "private", "session_id": f"{said}-{event['session_id']}", "time": str(event["time"])}
        | ({"user_id": f"{said}-{event['user_id']}", "attributes": {"said": said}} if "user_id" in event else {})
        for said, count, shares in [("hello", 1000, (0.6, 0.95)), (PRIVATE, 200, (0.9, 0.4))]
        for version, share in zip("ab", shares, strict=True)
        for event in sessions(version, count, completed=share)
    ]
    service.client.post("/v1/events", content=lines(events), headers=bearer("ingest")).raise_for_status()
    for name, options in {"filter": {"where": "said=none"}, "segment": {"by": "said"}, "decision": {}}.items():
        body = STARTED | options | {"name": name}
        service.client.post("/v1/rollouts", json=body, headers=bearer("release")).raise_for_status()
    decision = {"verdict": "rollback", "reason": f"It repeated '{PRIVATE}'."}
    service.client.post("/v1/rollouts/decision/decision", json=decision, headers=bearer("admin")).raise_for_status()
    service.tick(only="evaluate")


@pytest.mark.parametrize("name", ["filter", "segment", "decision"])
def test_it_gets_the_verdict_without_the_reason_that_a_reader_gets(service, quoting, name):
    def post(path, body):
        return service.client.post(path, json=body, headers=bearer("release"))

    full, gate = (service.client.get(f"/v1/rollouts/{name}/gate", headers=bearer(each)) for each in ("read", "release"))
    assert PRIVATE in full.json()["reason"]
    assert gate.json() | {"reason": ""} == full.json() | {"reason": ""}
    replies = [
        gate,
        post("/v1/rollouts", STARTED | {"name": name}),
        post(f"/v1/rollouts/{name}/share", {"share": 0.5}),
        post(f"/v1/flagger/{name}/start", {"metadata": STARTED}),
        *(post(f"/v1/flagger/{name}/{action}", {}) for action in ("promote", "rollback", "close")),
        post(f"/v1/rollouts/{name}/close", {}),
    ]
    assert {reply.status_code for reply in replies} == {200, 409}
    assert [reply.url.path for reply in replies if PRIVATE in reply.text] == []


def test_a_pipeline_starts_shares_gates_and_closes_with_it_but_cannot_decide_or_sign_in(service):
    commands = [
        ("rollout start job --agent ours --control a --canary b", 0),
        ("rollout share job 25%", 0),
        ("gate job --canary b", 3),
        ("rollout decide job promote --reason Mine", 2),
        ("rollout close job --not-promoted", 0),
    ]
    for command, code in commands:
        done = invoke(*command.split(), url=service.url, token=secret("release-ours"))
        assert done.returncode == code, done.stderr
    assert service.client.post("/sign-in", data={"token": secret("release")}).status_code == 403
