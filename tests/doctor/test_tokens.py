"""Requests that are turned away for their token are counted, with nothing that the caller chose."""

import json
import re

import pytest

from tests.access.test_rules import ENTRIES
from tests.doctor.sent import export, healthy, span
from tests.service.running import running_service

pytestmark = pytest.mark.slow

TOKENS = {
    "ops": {"secret": "a" * 32, "roles": ["admin"]},
    "dashboard": {"secret": "r" * 32, "roles": ["read"]},
    "shop-app": {"secret": "i" * 32, "roles": ["ingest"], "agent": "shop"},
}
INTAKE = [
    (each.method, re.sub(r"\{.*?\}", "zebra", each.path.replace("{rest:langsmith}", "datasets/zebra")))
    for each in ENTRIES
    if each.rule.role == "ingest"
]


def bearer(name):
    return {"Authorization": f"Bearer {TOKENS[name]['secret']}"}


@pytest.fixture
def service(tmp_path):
    with running_service(tmp_path, tokens=json.dumps(TOKENS)) as running:
        yield running


def ask(service, **query):
    return service.client.get("/v1/doctor", params=query, headers=bearer("ops")).json()


def test_every_intake_route_counts_what_it_turns_away_and_keeps_none_of_it(service):
    callers = {
        "no_token": {},
        "unknown_token": {"Authorization": "Bearer zebra"},
        "wrong_role:dashboard": bearer("dashboard"),
        "other_site": bearer("ops") | {"Host": "zebra.example"},
    }
    for headers in callers.values():
        for method, path in INTAKE:
            assert service.client.request(method, path, json=healthy("zebra"), headers=headers).status_code > 400
    service.client.get("/v1/compare")
    diagnosis = ask(service)
    counts = {code: sum(f["count"] for f in diagnosis["findings"] if f["subject"] == code) for code in callers}
    assert (diagnosis["status"], counts) == ("problem", dict.fromkeys(callers, len(INTAKE)))
    advice = {f["fix"]["route"]: f["fix"]["text"] for f in diagnosis["findings"] if f["subject"] == "no_token"}
    assert "OTEL_EXPORTER_OTLP_HEADERS" in advice["opentelemetry"]
    assert "LANGFUSE_SECRET_KEY" in advice["langfuse"]
    assert "LANGSMITH_API_KEY" in advice["langsmith"]
    assert "zebra" not in json.dumps(diagnosis) + service.log.read_text()


def test_a_token_for_another_agent_is_named_and_a_wrong_one_keeps_an_agent_from_being_healthy(service):
    post = service.client.post
    post("/v1/events", json=healthy("shop"), headers=bearer("shop-app"))
    assert ask(service, agent="shop")["status"] == "healthy"
    post("/v1/events", json=healthy("shop", "v2"), headers={"Authorization": "Bearer outdated"})
    assert ask(service, agent="shop")["status"] == "warning"
    post("/v1/events", json=healthy("bank"), headers=bearer("shop-app"))
    post("/v1/traces", json=export(span(1), name="bank", version="v1"), headers=bearer("shop-app"))
    found = {f["subject"]: f for f in ask(service, agent="shop")["findings"]}
    assert (found["wrong_agent:agent"]["level"], found["wrong_agent:agent"]["count"]) == ("problem", 3)
    assert "a token for that agent" in found["refused"]["fix"]["text"]
