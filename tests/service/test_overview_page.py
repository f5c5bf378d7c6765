"""The overview's cards, tables and links, and what a browser gets when it is refused, in Chromium."""

import json
import re
from datetime import timedelta
from urllib.parse import parse_qsl, urlsplit

import pytest
from playwright.sync_api import expect

from canaryloop.analysis.sessions.session_filter import SessionFilter
from canaryloop.clock import utc_now
from tests.access.tokens import TOKENS, bearer, secret
from tests.analysis.given import sessions, turn
from tests.service.browser import browser, visitor  # noqa: F401
from tests.service.in_process import invoke, local_service
from tests.service.test_rollout_pages import SHIFT, assert_fits, refresh, run_shown, start, traffic, viewport
from tests.support import ROOT

pytestmark = pytest.mark.slow

LONG_NAME = "the-quality-lead-of-the-payments-team"
SETTING = json.dumps(TOKENS | {LONG_NAME: {"secret": secret("long"), "roles": ["admin"]}})


def send(service, events):
    assert service.client.post("/v1/events", json=events).json()["rejected"] == []
    service.tick(service.runtime.settings.overview_seconds)


def ago(event, **span):
    return event | {"time": (utc_now() - timedelta(**span)).isoformat()}


def sign_in(page, token, address="/"):
    page.goto(address)
    page.get_by_label("Token").fill(secret(token))
    page.get_by_role("button", name="Sign in").click()
    expect(page.locator(".who")).to_be_visible()


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with local_service(tmp_path_factory.mktemp("overview"), tokens=SETTING) as running:
        running.client.headers.update(bearer("admin"))
        events = traffic("shop", v1=0.6, good=0.95, bad=0.2)
        events = [each | {"error": False} if each["type"] == "turn" else each for each in events]
        events += [ago(turn("old", agent="shop", version="monday"), days=3)]
        events += [ago(turn("young", agent="new", cost_usd=0.004, latency_ms=850), seconds=5)]
        start(running, "gain", "shop", "good", guards=["completion", "error"], margins={"error": "20pt"})
        start(running, "kept", "shop", "bad")
        send(running, events)
        yield running


@pytest.fixture
def page(browser, service):  # noqa: F811
    with visitor(browser, service.url, statuses=[401, 404]) as opened:
        opened.clock.install()
        sign_in(opened, "long")
        yield opened


def test_a_kept_rollback_names_what_it_was_rolled_back_on(service, page):
    later = sessions("bad", 300, completed=0.2, cost_usd=5, latency_ms=500)
    dearer = [each | {"agent": "shop", "time": (each["time"] + SHIFT).isoformat(), "revision": 9} for each in later]
    send(service, [each for each in dearer if each["type"] == "turn"])
    assert service.client.get("/v1/rollouts/kept/report").json()["metrics"]["cost"]["status"] == "worse"
    page.reload()
    card = page.locator("#rollout-kept")
    expect(card).to_contain_text("completion 60.0% → 19.9%")
    expect(card).to_contain_text("Rolled back on")
    expect(card).not_to_contain_text("cost")


def test_a_card_shows_its_proven_gain(page):
    expect(page.locator("#rollout-gain")).to_contain_text("completion 60.0% → 95.0%")
    expect(page.locator("#rollout-gain")).not_to_contain_text("0.0% → 0.0%")


def test_closed_lately_says_how_each_ended_and_has_those_that_were_replaced(service, page):
    for name, body in [("refused", {"promoted": False}), ("taken", {"promoted": True}), ("again", None)]:
        start(service, name, "shop", "good", guards=["completion"])
        service.tick(only="evaluate")
        if body:
            assert service.client.get(f"/v1/rollouts/{name}/report").json()["verdict"] == "promote"
            service.client.post(f"/v1/rollouts/{name}/close", json=body).raise_for_status()
    start(service, "again", "shop", "next")
    page.reload()
    assert page.locator("#closed .badge").all_inner_texts() == ["replaced", "promoted", "not promoted"]
    assert page.locator("#closed .good").all_inner_texts() == ["promoted"]
    page.locator("#closed").get_by_role("link", name="again").click()
    expect(page.locator("#earlier")).to_contain_text("number 1 of 2")


def test_the_week_has_the_versions_that_served_earlier_in_it(page):
    expect(page.locator("#agent-shop")).not_to_contain_text("monday")
    page.get_by_role("link", name="Week").click()
    expect(page.locator("#agent-shop tr", has_text="monday").locator("td").first).to_have_text("1")


def test_young_sessions_and_approximate_latencies_are_named(page):
    expect(page.locator("#agent-new td").first).to_have_text("0 +1 not yet mature")
    expect(page.locator("#figures")).to_contain_text("mature: 30 min after its start")
    expect(page.locator("#figures")).to_contain_text("approximate, to 0.5%")
    expect(page.locator("#agent-new thead")).to_contain_text("Latency p95 ≈")


def test_each_agent_and_each_number_leads_to_its_sessions(service, page):
    card = page.locator("#agent-shop")
    expect(card.get_by_role("link", name="Trends")).to_have_attribute("href", "/trends?agent=shop")
    expect(card.get_by_role("link", name="Sessions")).to_have_attribute("href", "/sessions?agent=shop")
    row = card.locator("tr", has_text="good")
    assert set(row.locator("td:not(:has(a))").all_inner_texts()) <= {"n/a"}
    queries = [dict(parse_qsl(urlsplit(link.get_attribute("href")).query)) for link in row.locator("td a").all()]
    assert {(each.pop("agent"), each["version"]) for each in queries} == {("shop", "good")}
    counted, *others = map(SessionFilter.model_validate, queries)
    assert {"cost", "latency"} < {each.sort for each in others} and others[0].outcome == "failed"
    text = "SELECT count() AS n FROM sessions WHERE version = 'good' AND started >= {a:String} AND started < {b:String}"
    span = {"a": f"{counted.since:%F %T.%f}", "b": f"{counted.until:%F %T.%f}"}
    (recount,) = service.client.post("/v1/sql", json={"query": text, "parameters": span}).json()["rows"]
    assert (counted.until - counted.since, str(recount["n"])) == (
        timedelta(days=1),
        row.locator("td").first.inner_text(),
    )


def test_a_link_keeps_the_focus_while_its_span_moves(service, page):
    link = page.locator("#agent-shop td a").first
    link.focus()
    before = link.get_attribute("href")
    service.tick(service.runtime.settings.overview_seconds)
    refresh(page)
    expect(link).not_to_have_attribute("href", before)
    expect(link).to_be_focused()


def test_a_rollout_that_has_yet_to_begin_says_so(service, page):
    begins = utc_now() + timedelta(days=1)
    start(service, "tomorrow", "shop", "good", started_at=begins.isoformat())
    for _ in range(2):
        reason = service.client.get("/v1/rollouts/tomorrow/report").json()["reason"]
        assert reason == f"The rollout has yet to begin. Traffic counts from {begins:%F %T} UTC."
        service.tick(only="evaluate")
    for address, part in [("/", "#rollout-tomorrow"), ("/rollouts/tomorrow", "#verdict")]:
        page.goto(address)
        expect(page.locator(part)).to_contain_text(f"Nothing yet: it begins at {begins:%F %H:%M} UTC.")
        expect(page.locator(part)).not_to_contain_text("Too little data")


def test_a_difference_is_called_adjusted_wherever_it_is_shown(service, page):
    expect(page.locator("#rollout-kept")).to_contain_text("pt adjusted")
    page.goto("/rollouts/kept")
    expect(page.locator("#verdict")).to_contain_text("the adjusted difference of")
    expect(page.locator("#guards")).to_contain_text("Differences are adjusted")
    shown = invoke("rollout", "status", "kept", "--url", service.url, token=secret("read"))
    assert "Differences are adjusted" in shown.stdout


def test_an_ended_sign_in_is_no_outage(page):
    page.goto("/?window=7d")
    page.context.clear_cookies()
    refresh(page)
    expect(page.get_by_role("alert")).to_contain_text("Your sign-in has ended", timeout=20_000)
    expect(page.get_by_role("alert")).not_to_contain_text("Check the service")
    page.get_by_role("link", name="Sign in again").click()
    page.get_by_label("Token").fill(secret("read"))
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("link", name="Week")).to_have_attribute("aria-current", "true")


@pytest.mark.parametrize("width", [360, 730, 1010])
def test_signed_in_with_seven_pages_nothing_scrolls_sideways(service, page, width):
    page.set_viewport_size(viewport(width)["viewport"])
    item = service.client.get("/v1/review/items?agent=shop").json()["items"][0]["id"]
    lists = ("/", "/rollouts/kept", "/review", "/cases", "/runs", "/digest", "/doctor", "/nothing")
    for address in (*lists, f"/review/items/{item}", "/sessions/old?agent=shop"):
        page.goto(address)
        page.locator(".top nav").evaluate("""nav => ["Sessions", "Trends"]
            .filter(name => !nav.textContent.includes(name))
            .forEach(textContent => nav.append(Object.assign(document.createElement("a"), {textContent})))""")
        assert page.evaluate("document.documentElement.scrollWidth") <= width, address
        assert page.locator(".top nav").evaluate("nav => nav.scrollWidth - nav.clientWidth") == 0, address


def test_a_browser_gets_a_page_at_any_address_and_a_program_gets_json(browser, service):  # noqa: F811
    with visitor(browser, service.url, statuses=[401, 404]) as page:
        for address in ("/nothing/here", "/rollouts/", "/metrics"):
            assert page.goto(address).status == 401
            expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
        sign_in(page, "read", "/rollouts")
        expect(page.get_by_role("heading", name="Rollouts")).to_be_visible()
        for address in ("/nothing/here", "/static/nothing.css", "/rollouts/kept/more"):
            assert page.goto(address).status == 404
            expect(page.get_by_role("heading", name="Not found")).to_be_visible()
    assert service.client.get("/nothing").json() == {"detail": "Not Found"}


def test_a_browser_that_asks_too_fast_gets_a_page(browser, tmp_path):  # noqa: F811
    with (
        local_service(tmp_path, other_requests_per_second=0.01) as limited,
        visitor(browser, limited.url, statuses=[429]) as page,
    ):
        assert any(limited.client.get("/").status_code == 429 for _ in range(50))
        assert "detail" in limited.client.get("/").json()
        for address in ("/", "/nothing"):
            reply = page.goto(address)
            assert (reply.status, "retry-after" in reply.headers) == (429, True)
            expect(page.get_by_role("heading", name="Too many requests")).to_be_visible()


@pytest.mark.parametrize(("reader", "sender"), [("read", "ingest"), ("read-ours", "ingest-ours")])
def test_the_first_events_command_works_with_tokens(browser, tmp_path, reader, sender):  # noqa: F811
    with local_service(tmp_path, tokens=SETTING) as empty, visitor(browser, empty.url, statuses=[401]) as page:
        sign_in(page, reader)
        reply = run_shown(f"CANARYLOOP_TOKEN={secret(sender)}\n{page.locator('.command').inner_text()}")
        assert json.loads(reply)["accepted"] == 1


def test_the_file_names_its_period_and_hides_no_figure_on_a_phone(browser, tmp_path):  # noqa: F811
    example, file = ROOT / "examples/simulated-events.jsonl", tmp_path / "report.html"
    invoke("compare", example, "--control", "v2.2", "--canary", "v2.3", "--since", "2026-09-14", "--html", file)
    times = [each["time"] for each in map(json.loads, example.read_text().splitlines()) if each["type"] == "turn"]
    first, last = (re.sub(r"T(\d\d:\d\d).*", r" \1 UTC", each) for each in (min(times), max(times)))
    with visitor(browser, file.as_uri(), **viewport(360)) as page:
        page.goto(file.as_uri())
        expect(page.locator("#period")).to_contain_text(
            f"from {first} to {last}. What began before 2026-09-14 00:00 UTC"
        )
        cells = page.locator("tbody :is(th, td):not(:empty)")
        assert page.locator("#segments td").count() and all(cell.is_visible() for cell in cells.all())
        assert page.locator(".card").evaluate_all("cards => cards.every(card => card.scrollWidth <= card.clientWidth)")
        assert_fits(page)
