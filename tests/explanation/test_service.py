import json
import threading

import pytest

from canaryloop.analysis.explanation import rollouts
from tests.analysis.given import AGENT, CANARY, CONTROL, START, at
from tests.explanation.given import failing_tool, shop, visits
from tests.service.browser import browser, visitor  # noqa: F401
from tests.service.in_process import invoke, local_service

VERSIONS = ("--control", CONTROL, "--canary", CANARY)
SPAN = {"agent": AGENT, "version": CONTROL, "since": at(600).isoformat(), "until": at(700).isoformat()}


def lines(events):
    return "\n".join(json.dumps(event, default=str) for event in events)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with local_service(tmp_path_factory.mktemp("explained")) as service:
        events = failing_tool() + visits(CONTROL, 300, shop(40), first_minute=600, minutes=100)
        service.client.post("/v1/events", content=lines(events)).raise_for_status()
        start = {"name": "web", "agent": AGENT, "control": CONTROL, "canary": CANARY, "started_at": START.isoformat()}
        service.client.post("/v1/rollouts", json=start).raise_for_status()
        service.tick()
        yield service


def test_the_route_adds_causes_and_changes_nothing_else(service):
    query = {"control": CONTROL, "canary": CANARY}
    plain, full = (service.client.get("/v1/compare", params=query | more).json() for more in ({}, {"explain": True}))
    assert full.pop("causes")[0]["value"] == "退款<b>"
    assert full == plain


def test_the_commands_print_causes_with_links(service):
    compared = invoke("compare", *VERSIONS, "--explain", "--by", "scenario", "--url", service.url)
    assert "1. The tool “退款<b>” fails more often" in compared.stdout
    assert f"{service.url}/sessions?agent=" in compared.stdout
    flags = [part for name, value in SPAN.items() for part in (f"--{name}", value)]
    assert "80.0% against 2.0% before" in " ".join(invoke("explain", *flags, "--url", service.url).stdout.split())


@pytest.mark.parametrize(
    ("query", "status"),
    [({"metric": "nope"}, 422), ({"colour": "red"}, 422), ({"version": "v9"}, 404), ({"metric": "cost"}, 422)],
)
def test_a_wrong_question_is_refused(service, query, status):
    assert [service.client.get(path, params=query).status_code for path in ("/v1/explain", "/explain")] == [status] * 2


def test_a_span_with_no_sessions_says_so(service):
    assert "nothing to compare" in service.client.get("/explain?version=&since=&until=").text


def test_a_rollout_is_searched_once_and_a_slow_search_holds_nobody(service, monkeypatch):
    report, searches, released = service.runtime.rollouts.report("web"), [], threading.Event()
    find_leads = rollouts.find_leads

    def slowly(*arguments):
        searches.append(released.wait(60))
        return find_leads(*arguments)

    monkeypatch.setattr(rollouts, "find_leads", slowly)
    monkeypatch.setattr(rollouts, "_PATIENCE_SECONDS", 0)
    assert service.runtime.explain_rollout(report) is None
    released.set()
    monkeypatch.setattr(rollouts, "_PATIENCE_SECONDS", 60)
    assert [service.runtime.explain_rollout(report)[0].value for _ in range(3)] == ["退款<b>"] * 3
    assert searches == [True]


@pytest.mark.slow
def test_the_page_shows_the_cause_on_a_phone_and_its_form_asks_again(service, browser):  # noqa: F811
    with visitor(browser, service.url, viewport={"width": 360, "height": 800}) as page:
        page.goto(str(service.client.build_request("GET", "/explain", params=SPAN).url))
        assert "退款<b>" in page.locator(".cause h3").inner_text()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.get_by_label("Metric").select_option("tool_error")
        page.get_by_role("button", name="Explain").click()
        page.get_by_text("of the harm to tool_error").wait_for()
