"""An SRE's four questions, each answered in Chromium on the demo within two clicks of where it arises."""

import re
from datetime import datetime, timedelta

import httpx2
import pytest
from playwright.sync_api import expect

from tests.service.browser import browser, visitor  # noqa: F401
from tests.service.demo_process import running_demo
from tests.service.running import environment
from tests.service.test_trends import place_of_time
from tests.support import CANARYLOOP

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with running_demo(CANARYLOOP, cwd=tmp_path_factory.mktemp("demo"), env=environment()) as (_, _, urls):
        address = re.match(r"http://[^/]+", urls[0])[0]
        with httpx2.Client(base_url=address, timeout=60, trust_env=False) as client:
            yield client


@pytest.fixture
def page(browser, demo):  # noqa: F811
    with visitor(browser, str(demo.base_url).rstrip("/")) as opened:
        yield opened


def first_cause(page):
    """The search may still be running at first, and the page then shows it when it refreshes itself."""
    cause = page.locator(".cause").first
    expect(cause).to_be_visible(timeout=60_000)
    return cause


def test_support_says_that_this_user_had_a_bad_conversation_at_some_time(page, demo):
    query = {"agent": "support", "signal": "thumbs_down", "limit": 1}
    (session,) = demo.get("/v1/sessions", params=query).json()["sessions"]
    page.goto("/sessions?agent=support")
    page.get_by_label("User or session id").fill(session["user_id"])
    page.get_by_label("Around the time").fill(f"{datetime.fromisoformat(session['started_at']):%H:%M}")
    page.get_by_role("button", name="Find").click()
    page.get_by_role("link", name=session["question"]).first.click()
    expect(page.locator("h1")).to_contain_text(session["session_id"])
    expect(page.locator(".turn").get_by_text(re.compile("thumbs.down", re.IGNORECASE)).first).to_be_visible()


def test_completion_dropped_on_one_afternoon(page, demo):
    points = demo.get("/v1/trends", params={"agent": "orders", "metric": "completion", "step": "1h"}).json()["points"]
    lowest = min((each for each in points if each["sessions"] > 50), key=lambda each: each["value"])
    began = datetime.fromisoformat(lowest["time"]).replace(hour=13)
    page.goto("/trends?agent=orders")
    times = [(began + timedelta(hours=hours)).isoformat().replace("+00:00", "Z") for hours in (0, 5)]
    (left, y), (right, _) = (place_of_time(page, "#trend-completion", time) for time in times)
    page.mouse.move(left, y)
    page.mouse.down()
    page.mouse.move(right, y, steps=5)
    page.mouse.up()
    page.get_by_role("link", name="Why?").click()
    expect(first_cause(page).locator("h3")).to_contain_text("track_order")
    expect(first_cause(page)).to_contain_text("carrier unavailable for #")
    assert int(re.search(r"about (\d+)% of the harm", first_cause(page).inner_text())[1]) >= 75
    first_cause(page).get_by_role("link").click()
    expect(page.locator(".sessions tbody tr").first).to_contain_text("track_order failed")


def test_the_canary_is_worse_and_one_tool_is_why(page):
    page.goto("/rollouts/bi")
    expect(first_cause(page)).to_have_attribute("data-kind", "tool")
    expect(first_cause(page).locator("h3")).to_contain_text("query_stock")
    first_cause(page).get_by_role("link").click()
    page.locator(".sessions tbody tr").first.get_by_role("link").first.click()
    expect(page.locator(".turn").first).to_contain_text("query_stock")
    expect(page.locator("main")).to_contain_text("v2.3")


def test_a_rollback_on_latency_shows_a_slow_one(page):
    page.goto("/rollouts/orders")
    expect(first_cause(page).locator("h3")).to_contain_text("refund_item")
    expect(page.locator("#history canary-chart").first).to_be_visible(timeout=60_000)
    page.locator(".example h3 a").first.click()
    call = page.locator(".turn:focus .work summary").first
    expect(call).to_contain_text("refund_item")
    assert max(map(float, re.findall(r"([\d.]+) s\b", page.locator(".turn:focus").inner_text()))) > 10
