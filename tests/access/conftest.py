"""One service with tokens, and two agents that each have some of everything. All of one's data says `zebra`."""

import logging
import time
from dataclasses import dataclass

import pytest

from tests.access.tokens import PROXY_ADDRESS, SETTING, bearer
from tests.regression.made_runs import made_run
from tests.service.in_process import local_service
from tests.service.traffic import lines


@dataclass
class Holdings:
    agent: str
    item: str

    def __getattr__(self, kind):
        """The name of its rollout, case, run, control or canary."""
        return f"{self.agent}-{kind}"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    settings = {
        "tokens": SETTING,
        "maturity_minutes": 0,
        "other_requests_per_second": 100_000,
        "public_url": "https://canaryloop.example.com",
        "allowed_hosts": '["canaryloop.test", "*.inside.example"]',
        "proxy_addresses": f'["{PROXY_ADDRESS}"]',
        "proxy_header": "X-User",
        "proxy_users": '{"质检@example.com": {"roles": ["review"], "agent": "ours"}}',
        "browser_secret": "b" * 32,
        "browser_origins": '["https://shop.example.com"]',
    }
    with local_service(tmp_path_factory.mktemp("service"), **settings) as running:
        yield running


@pytest.fixture(autouse=True)
def no_secret_is_logged(caplog):
    caplog.set_level(logging.INFO, "canaryloop")
    caplog.set_level(logging.INFO, "uvicorn")
    yield
    assert not [record for record in caplog.get_records("call") if "hush-" in _logged(record)]


def _logged(record):
    """Return the text of a record of the service's. The test's own HTTP client logs the URLs that it is given."""
    return "" if record.name.startswith("httpx") else logging.Formatter().format(record)


@pytest.fixture(scope="module")
def without_tokens(tmp_path_factory):
    with local_service(tmp_path_factory.mktemp("open"), allowed_hosts='["canaryloop.test"]') as running:
        yield running


@pytest.fixture(params=["service", "without_tokens"])
def either(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def holdings(service):
    """Ours and theirs."""

    def call(method, path, **sent):
        return service.client.request(method, path, headers=bearer("admin"), **sent).raise_for_status().json()

    both = []
    for agent in ("ours", "zebra"):
        own, events = Holdings(agent, ""), []
        for number in range(6):
            common = {"agent": agent, "session_id": f"{agent}{number}", "turn_id": "1", "time": time.time() - 60}
            said = {"question": f"Where is the {agent} order {number // 3}?", "answer": agent, "scenario": agent}
            events.append(common | said | {"type": "turn", "version": (own.control, own.canary)[number % 2]})
            events.append(common | {"type": "feedback", "kind": "thumbs_down"})
        # The doctor has something to say of these: one is refused, and one is for the other agent's session.
        stray = {"type": "feedback", "kind": "thumbs_up", "agent": agent, "time": time.time(), "turn_id": "shared"}
        call("POST", "/v1/events", content=lines([*events, stray, stray | {"kind": "none"}]))
        versions = {"control": own.control, "canary": own.canary, "started_at": time.time() - 3600}
        call("POST", "/v1/rollouts", json={"name": own.rollout, "agent": agent} | versions)
        case = {"case_id": own.case, "agent": agent, "question": f"{agent}?", "scenario": agent, "tags": [agent]}
        call("POST", "/v1/cases", json=case | {"expected": {"type": "refusal"}})
        run = made_run(own.run, {own.case: "P"} | ({"ours-case": "F"} if agent == "zebra" else {}), agent=agent)
        call("POST", "/v1/runs", json=run.model_dump(mode="json"))
        both.append(own)
    service.tick()
    for own in both:
        own.item, decided = (each["id"] for each in call("GET", f"/v1/review/items?agent={own.agent}")["items"])
        call("POST", f"/v1/review/items/{decided}/reviews", json={"decision": "confirmed"})
    service.tick(service.runtime.settings.overview_seconds, only="overview")
    assert service.client.get("/v1/overview", headers=bearer("read")).text.count('"zebra"') >= 2
    return both
