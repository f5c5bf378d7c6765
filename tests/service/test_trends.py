"""The routes, the command and the page of trends, on a simulated week with a six-hour outage of one tool."""

import html
import json
import random
import re
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs, parse_qsl, urlsplit

import pytest
from playwright.sync_api import expect

from canaryloop.clock import utc_now
from tests.service.browser import browser, visitor  # noqa: F401
from tests.service.in_process import invoke, local_service

MARKUP = "<b>%{x}</b><img src=x onerror=alert(1)>'\"$x^2$"
CANARY, TOOL, MODEL = f"新版{MARKUP}", f"查询{MARKUP}", f"</script>{MARKUP}"
START = (utc_now() - timedelta(days=5)).replace(hour=0, minute=0, second=0, microsecond=0)
OUTAGE = range(60, 66)


def hour(number):
    return (START + timedelta(hours=number)).isoformat().replace("+00:00", "Z")


def week(per_hour=60):
    draw = random.Random(0)
    for number in range(119 * per_hour):
        at = number / per_hour
        version = CANARY if at >= 96 and draw.random() < 0.2 else "v1"
        failed = draw.random() < (0.3 if int(at) in OUTAGE else 0.02)
        common = {"agent": "bi", "session_id": f"s{number}", "time": hour(at)}
        tools = [{"name": "find", "latency_ms": 40}, {"name": TOOL, "latency_ms": 300, "error": "No." * failed or None}]
        usage = {"latency_ms": draw.lognormvariate(7, 0.4), "cost_usd": draw.random() / 50, "tools": tools}
        yield common | usage | {"type": "turn", "turn_id": "1", "version": version, "model": [MODEL, "m"][number % 2]}
        yield common | {"type": "outcome", "completed": draw.random() < (0.5 if failed else 0.93)}
        if number % 10 == 0:
            yield common | {"type": "score", "name": MARKUP, "value": draw.random()}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with local_service(tmp_path_factory.mktemp("trends"), review_time_zone="Asia/Shanghai") as running:
        assert "No trends yet" in running.client.get("/trends").text
        running.client.post("/v1/events", json=list(week())).raise_for_status()
        rollout = {"name": "next", "agent": "bi", "control": "v1", "canary": CANARY, "started_at": hour(96)}
        running.client.post("/v1/rollouts", json=rollout).raise_for_status()
        yield running


def read(service, path, **query):
    reply = service.client.get(path, params=query)
    assert reply.status_code == 200, reply.text
    return reply.json()


def query_of(address):
    return dict(parse_qsl(urlsplit(address).query))


def test_the_route_gives_points_of_events_that_were_only_just_sent(service):
    points = read(service, "/v1/trends", agent="bi", metric="completion", since=hour(60), until=hour(61))["points"]
    completed = [each["completed"] for each in week() if each["type"] == "outcome"][3600:3660]
    assert points == [{"time": hour(60), "version": "v1", "value": sum(completed) / 60, "sessions": 60}]


def test_days_begin_in_the_zone_of_the_pages(service):
    spend = read(service, "/v1/trends/spend")["points"]
    assert {datetime.fromisoformat(each["time"]).astimezone(UTC).hour for each in spend} == {16}
    assert sum(each["usd"] for each in spend) == pytest.approx(sum(each.get("cost_usd", 0) for each in week()))


@pytest.mark.parametrize("path", ["/v1/trends", "/trends"])
@pytest.mark.parametrize(
    ("query", "status"),
    [
        ({"metric": "speed"}, 422),
        ({"step": "5m"}, 422),
        ({"verison": "v1"}, 422),
        ({"since": hour(2), "until": hour(1)}, 422),
        ({"since": "Tuesday"}, 422),
        ({"agent": "none"}, 404),
        ({"version": "v9"}, 404),
        ({"metric": "score:none"}, 200),
        ({"since": hour(-900), "until": hour(-800)}, 200),
        ({"since": hour(9000)}, 200),
        ({"since": hour(3.2), "until": hour(3.3), "step": "1d"}, 200),
        ({"where": "scenario=none", "version": "", "since": ""}, 200),
    ],
)
def test_odd_queries_get_a_clear_answer(service, path, query, status):
    assert service.client.get(path, params={"agent": "bi"} | query).status_code == status


def test_the_command_prints_a_metric_the_spend_and_the_tools(service):
    def printed(*arguments):
        done = invoke("trends", *arguments, "--url", service.url)
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert json.loads(printed("cost", "--step", "1h", "--json")) == read(service, "/v1/trends", metric="cost")
    assert "Time (Asia/Shanghai)" in printed()
    assert MODEL in printed("spend", "--version", "v1")
    assert printed("tools", "--since", hour(60), "--until", hour(66)).splitlines()[2].startswith(TOOL)


def test_prometheus_has_each_tools_calls_and_failures(service):
    read(service, "/v1/trends")
    service.tick(only="overview")
    lines = service.client.get("/metrics").text.splitlines()
    calls = sum(each.get("version") == "v1" for each in week())
    labels = '{agent="bi",tool="find",version="v1",window="7d"}'
    assert f"canaryloop_version_tool_calls{labels} {calls}.0" in lines
    assert f"canaryloop_version_tool_failures{labels} 0.0" in lines


def place_of(page, figure, at, line=0):
    return place_of_time(page, figure, hour(at), line)


def place_of_time(page, figure, time, line=0):
    """Where on the screen a chart has the point of an hour."""
    chart = page.locator(f"{figure} canary-chart")
    chart.scroll_into_view_if_needed()
    page.wait_for_selector(f"{figure} canary-chart:state(drawn)")
    script = """(chart, [time, line]) => {
        const index = chart.steps.bounds.indexOf(time), trace = chart.plot.data[line];
        const { xaxis, yaxis } = chart.plot._fullLayout, box = chart.getBoundingClientRect();
        const along = (axis, values) => axis._offset + axis.d2p(values[index]);
        return [box.left + along(xaxis, trace.x), box.top + along(yaxis, trace.y)];
    }"""
    return chart.evaluate(script, [time, line])


@pytest.mark.slow
def test_a_point_shows_its_value_and_opens_its_sessions(browser, service):  # noqa: F811
    with visitor(browser, service.url, timezone_id="America/Denver") as page:
        page.route("**/sessions?*", lambda route: route.fulfill(body="The list."))
        page.goto("/trends?agent=bi")
        page.mouse.move(*place_of(page, "#trend-completion", 62))
        (point,) = read(service, "/v1/trends", since=hour(62), until=hour(63))["points"]
        expect(page.locator("#trend-completion .chart-tip")).to_contain_text(f"{point['value']:.1%} of 60 sessions")
        span = {"agent": "bi", "version": "v1", "since": hour(62), "until": hour(63)}
        assert query_of(page.get_by_role("link", name="Why?").get_attribute("href")) == span | {"metric": "completion"}
        page.mouse.click(*place_of(page, "#trend-completion", 62))
        page.wait_for_url("**/sessions?*")
        assert query_of(page.url) == span | {"outcome": "failed"}


@pytest.mark.slow
def test_a_dragged_span_leads_to_its_explanation(browser, service):  # noqa: F811
    with visitor(browser, service.url) as page:
        page.goto("/trends?agent=bi")
        (left, y), (right, _) = (place_of(page, "#trend-completion", at) for at in (60, 65))
        page.mouse.move(left, y)
        page.mouse.down()
        page.mouse.move(right, y, steps=5)
        page.mouse.up()
        expect(page.get_by_role("link", name="Zoom in")).to_be_visible()
        why = page.get_by_role("link", name="Why?").get_attribute("href")
        span = {"since": hour(60), "until": hour(66)}
        assert query_of(why) == {"agent": "bi", "metric": "completion", "version": "v1"} | span
        page.get_by_role("link", name="Zoom in").click()
        failures = page.locator("#tools tbody tr").first.get_by_role("link").last
        assert query_of(failures.get_attribute("href")) == {"agent": "bi", "version": "v1", "failing_tool": TOOL} | span


@pytest.mark.slow
def test_the_keyboard_and_the_table_reach_the_same_points(browser, service):  # noqa: F811
    with visitor(browser, service.url) as page:
        page.goto("/trends?agent=bi&metric=latency_p95&version=v1")
        page.wait_for_selector("canary-chart:state(drawn)").focus()
        page.keyboard.press("End")
        for name in ("Sessions", "Why?"):
            links = (page.locator(part).get_by_role("link", name=name).first for part in (".choice", "#points"))
            one, other = (query_of(link.get_attribute("href").replace("%2B00%3A00", "Z")) for link in links)
            assert one == other and one["since"] == hour(118)
        page.keyboard.press("Shift+ArrowLeft")
        why = query_of(page.locator(".choice").get_by_role("link", name="Why?").get_attribute("href"))
        assert (why["since"], why["until"]) == (hour(117), hour(119))


@pytest.mark.slow
@pytest.mark.parametrize(("width", "scheme"), [(1360, "light"), (360, "dark")])
def test_names_stay_text_and_the_page_fits(browser, service, width, scheme):  # noqa: F811
    with visitor(browser, service.url, viewport={"width": width, "height": 800}, color_scheme=scheme) as page:
        page.goto("/trends")
        page.mouse.move(*place_of(page, "#trend-tool_failures", 62))
        expect(page.locator("#trend-tool_failures .chart-tip")).to_contain_text(TOOL)
        for chart in page.locator("canary-chart").all():
            chart.scroll_into_view_if_needed()
            expect(chart.locator(".trace").first).to_be_attached()
        for part, text in [("#trend-spend", MODEL), ("#rollouts", CANARY), (".figures", f"score:{MARKUP}")]:
            expect(page.locator(part)).to_contain_text(text)
        expect(page.locator("#trend-completion .shapelayer path")).to_have_count(1)
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_links_of_the_page_as_it_first_opens_lead_to_trends(service):
    links = re.findall(r'(?:href|data-zoom)="(/trends\?[^"]*)"', service.client.get("/trends").text)
    by_parameters = {tuple(parse_qs(urlsplit(each).query, True)): each for each in map(html.unescape, links)}
    assert {("agent",), ("agent", "step"), ("agent", "metric")} <= set(by_parameters)
    assert {service.client.get(each).status_code for each in by_parameters.values()} == {200}
