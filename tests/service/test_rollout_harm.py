"""The sessions that a rollout's page shows for the guard that failed, in Chromium."""

import json
from datetime import timedelta

import pytest
from playwright.sync_api import expect

from canaryloop.clock import utc_now
from tests.analysis.given import CANARY, CONTROL, score, turn
from tests.service.browser import browser, visitor  # noqa: F401
from tests.service.in_process import local_service

pytestmark = pytest.mark.slow

USERS = 300
MARKUP = "<img src=x onerror=alert(1)>"


def traffic(agent, minutes_ago, on_canary, **usual):
    """Two turns a session, of which the second differs on the canary as `on_canary(number)` says."""
    began, events = utc_now() - timedelta(minutes=minutes_ago), []
    for version in (CONTROL, CANARY):
        for number in range(USERS):
            name = f"{version}-{number}"
            shared = {"agent": agent, "version": version, "user_id": name, "latency_ms": 900 + number % 50} | usual
            second = {"question": f"Where is order {number}?", "answer": f"{version} says {MARKUP}"}
            if version == CANARY:
                second |= {"question": f"where is order {number}"} | on_canary(number)
            for offset, fields in enumerate([{"question": "你好", "answer": "Hello"}, second]):
                time = began + timedelta(seconds=number + offset / 2)
                events.append(turn(name, str(offset), **shared | fields) | {"time": time})
    return events


def scored(events):
    def value(each):
        return 0.9 if each["version"] == CONTROL else int(each["session_id"].rpartition("-")[2]) / USERS

    asked = [each for each in events if each["turn_id"] == "1"]
    scores = [score("tone", value(each), each["session_id"], "1") | {"agent": each["agent"]} for each in asked]
    return events + scores


ROLLOUTS = {
    "slow": (traffic("slow", 10, lambda n: {"latency_ms": 4000 + n} if n % 2 else {}), {}),
    "dear": (traffic("dear", 90, lambda n: {"cost_usd": 0.05 + n / 10_000}, cost_usd=0.01), {}),
    "erring": (traffic("erring", 10, lambda n: {"error": f"no route {MARKUP}"} if n % 2 else {}, error=False), {}),
    "rude": (
        scored(traffic("rude", 90, lambda n: {"scenario": "orders"} if n else {})),
        {"margins": {"score:tone": 0.05}, "directions": {"score:tone": "higher"}},
    ),
}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with local_service(tmp_path_factory.mktemp("harm")) as running:
        for agent, (events, rules) in ROLLOUTS.items():
            assert running.client.post("/v1/events", content=json.dumps(events, default=str)).json()["rejected"] == []
            body = {"name": agent, "agent": agent, "control": CONTROL, "canary": CANARY} | rules
            since = (utc_now() - timedelta(hours=2)).isoformat()
            running.client.post("/v1/rollouts", json=body | {"started_at": since}).raise_for_status()
        running.tick()
        yield running


@pytest.mark.parametrize(
    ("agent", "heading", "order", "shown"),
    [
        ("slow", "slowest sessions behind latency_p95", 299, "4,299 ms"),
        ("dear", "dearest sessions behind cost", 299, "$0.0799"),
        ("erring", "sessions behind error", 299, f"no route {MARKUP}"),
        ("rude", "sessions behind score:tone", 0, "900 ms"),
    ],
)
def test_the_turn_that_shows_the_harm_stands_beside_controls_answer(browser, service, agent, heading, order, shown):  # noqa: F811
    with visitor(browser, service.url) as page:
        page.goto(f"/rollouts/{agent}")
        expect(page.locator("#verdict-word")).to_contain_text("rollback")
        expect(page.locator("#harm h2")).to_contain_text(heading)
        expect(page.locator(".example")).to_have_count(5)
        first = page.locator(".example").first
        expect(first.locator("h3")).to_have_text(f"where is order {order}")
        ours, theirs = first.locator(".side").all()
        expect(ours).to_contain_text(shown)
        expect(theirs).to_contain_text(f"{CONTROL} says {MARKUP}")
        assert ours.bounding_box()["y"] == theirs.bounding_box()["y"]
        first.locator("h3 a").click()
        expect(page.locator("h1")).to_contain_text(f"{CANARY}-{order}")


def test_every_segment_and_metric_leads_to_its_sessions(browser, service):  # noqa: F811
    def listed(link):
        address = link.get_attribute("href")
        assert service.client.get(address).status_code == 200
        return [each["session_id"] for each in service.client.get(f"/v1{address}&limit=1000").json()["sessions"]]

    with visitor(browser, service.url, viewport={"width": 360, "height": 800}) as page:
        page.goto("/rollouts/rude")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        segments = page.locator("#segments")
        assert len(listed(segments.get_by_role("link", name="orders"))) == USERS - 1
        assert listed(segments.get_by_role("link", name="(none)")) == [f"{CANARY}-0"]
        page.goto("/rollouts/erring")
        assert len(listed(page.locator("#guards").get_by_role("link", name="error", exact=True))) == USERS / 2
