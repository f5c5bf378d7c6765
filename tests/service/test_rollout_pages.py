"""The overview, the rollout page and `compare --html` in Chromium."""

import json
import os
import subprocess
from datetime import timedelta
from pathlib import Path

import pytest
from playwright.sync_api import expect

from canaryloop.clock import utc_now
from tests.analysis.given import START, feedback, sessions, signal, turn
from tests.service.browser import browser, visitor  # noqa: F401
from tests.service.in_process import invoke, local_service
from tests.service.running import environment
from tests.support import CANARYLOOP

pytestmark = pytest.mark.slow
each_width = pytest.mark.parametrize("width", [1360, 800, 360])

MARKUP = "<img src=x onerror=alert(1)>\"'</svg>{{7*7}}"
AGENT = f"客服 &a=/#{MARKUP}" + "长" * 60
CANARY = "-新版 $x^2$ $(false) it's " + MARKUP + "w" * 120
QUESTION = f"退款去哪了？<script>alert(1)</script>{'x' * 300}"
HOSTILE = "灰度." + "n" * 200
SHIFT = utc_now() - timedelta(hours=12) - START
# Each version's failed sessions, and the question that was corrected twice.
SHOP_ITEMS = 120 + 15 + 240 + 1


def traffic(agent, **completed):
    """Over ten hours, up to two hours ago."""
    fields = {"latency_ms": lambda n: 500 + n % 90, "cost_usd": lambda n: 0.01 + n % 5 / 1000, "scenario": MARKUP}
    events = [each for name, share in completed.items() for each in sessions(name, 300, completed=share, **fields)]
    for name in ("asked", "asked again"):
        events += [
            turn(name, version=list(completed)[-1], question=QUESTION),
            feedback("correction", name, text="不对"),
        ]
    return [event | {"agent": agent, "time": (event["time"] + SHIFT).isoformat()} for event in events]


def start(service, name, agent, canary, **more):
    body = {"name": name, "agent": agent, "control": "v1", "canary": canary, "started_at": (START + SHIFT).isoformat()}
    service.client.post("/v1/rollouts", json=body | more).raise_for_status()


def read(service, path):
    return service.client.get(path).json()


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    settings = {"budgets": json.dumps({"costly": {"monthly_usd": 1}})}
    with local_service(tmp_path_factory.mktemp("pages"), **settings) as running:
        events = traffic("shop", v1=0.6, good=0.95, bad=0.2) + traffic(AGENT, **{"v1": 0.9, CANARY: 0.3})
        events += [turn("s", agent="costly", cost_usd=2) | {"time": utc_now().isoformat()}]
        events += [turn("s", agent="retired") | {"time": "2020-01-01T00:00:00Z"}]
        assert running.client.post("/v1/events", json=events).json()["rejected"] == []
        start(running, "a-healthy", "shop", "good", guards=["completion"])
        start(running, "b-unseen", "nobody", "v2")
        start(running, "z-harmful", "shop", "bad")
        start(running, "m-milder", "shop", "bad", margins={"completion": "20pt"})
        start(running, HOSTILE, AGENT, CANARY, margins={"completion": "10pt"})
        for seconds in (0, 10, 10):
            running.tick(seconds)
        assert read(running, "/v1/rollouts/a-healthy/history")["total_evaluations"] > 2
        assert len(read(running, "/v1/overview")["agents"]) == 3
        yield running


def viewport(width):
    return {"viewport": {"width": width, "height": 860}}


def assert_guards_are_drawn(page):
    chart = page.locator("#guards canary-chart").first
    expect(chart.locator(".shapelayer path").last).to_have_css("stroke-dasharray", "4px, 3px")
    chart.hover()
    expect(chart.locator(".chart-tip")).to_have_text(chart.get_attribute("aria-label"))


def assert_fits(page):
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.locator("main :is(img, script)").count() == 0


def refresh(page):
    with page.expect_request(page.url):
        page.clock.fast_forward(10_000)


def run_shown(command):
    variables = environment() | {"PATH": f"{Path(CANARYLOOP).parent}:{os.environ['PATH']}", "no_proxy": "*"}
    done = subprocess.run(["sh", "-c", command], env=variables, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stdout


@each_width
def test_the_overview_puts_the_worst_first(browser, service, width):  # noqa: F811
    with visitor(browser, service.url, **viewport(width)) as page:
        page.goto("/")
        names = page.locator(".brief h2 a").all_inner_texts()
        assert names == ["z-harmful", HOSTILE, "m-milder", "b-unseen", "a-healthy"]
        worst = page.locator(".brief").first
        for words in ("rollback", "completion 60.0% → 19.9%", "Send all traffic back to v1."):
            expect(worst).to_contain_text(words)
        expect(worst).to_be_in_viewport(ratio=1)
        assert page.locator(".agent h2").all_inner_texts() == ["shop", AGENT, "costly"]
        expect(page.locator("#agent-costly")).to_contain_text("$2.00 of $1.00 over budget", use_inner_text=True)
        expect(page.locator("#agent-costly tbody")).to_contain_text("n/a")
        expect(page.locator("#unlisted")).to_contain_text("retired")
        assert read(service, "/v1/review/items?agent=shop")["total"] == SHOP_ITEMS
        expect(page.locator("#agent-shop .beside")).to_contain_text(f"{SHOP_ITEMS} items")
        assert_fits(page)
        expect(page.locator("#agent-shop tbody td").first).to_have_text("302")
        page.get_by_role("link", name="Hour", exact=True).click()
        expect(page.locator("#agent-shop tbody td").first).to_have_text("0")


@each_width
def test_the_first_screen_says_what_is_wrong_how_sure_that_is_and_what_to_do(browser, service, width):  # noqa: F811
    with visitor(browser, service.url, **viewport(width)) as page:
        page.goto("/rollouts/z-harmful")
        for words in ("completion is proven worse", "at most 5% of the time", "Send all traffic back to v1."):
            expect(page.get_by_text(words)).to_be_in_viewport(ratio=1)
        expect(page.get_by_role("link", name="Read the canary's bad sessions")).to_be_in_viewport(ratio=1)
        metrics = read(service, "/v1/rollouts/z-harmful/report")["metrics"]
        count = sum(metric["guard"] and not metric["watched"] for metric in metrics.values())
        watched = [key for key, metric in metrics.items() if metric["watched"]]
        assert page.locator("#watched dt").all_inner_texts() == watched != []
        for section in ("#guards", "#history"):
            charts = page.locator(section).get_by_role("img")
            expect(charts).to_have_count(count)
            assert charts.first.get_attribute("aria-label").startswith("completion")
            assert f"{metrics['completion']['interval'][0] * 100:.1f} pt" in charts.first.get_attribute("aria-label")
        assert_guards_are_drawn(page)
        assert_fits(page)


@each_width
def test_hostile_names_stay_text_and_lead_to_their_conversations(browser, service, width):  # noqa: F811
    with visitor(browser, service.url, **viewport(width)) as page:
        page.goto("/")
        page.get_by_role("link", name=HOSTILE).click()
        for part, text in [("#head", AGENT), ("#head", CANARY), ("#segments", MARKUP), ("#failures", QUESTION[:60])]:
            expect(page.locator(part)).to_contain_text(text)
        assert_fits(page)
        page.get_by_role("link", name="Read the canary's bad sessions").click()
        expect(page.get_by_label("Version")).to_have_value(CANARY)
        expect(page.get_by_label("Agent")).to_have_value(AGENT)
        expect(page.get_by_label("Outcome", exact=True)).to_have_value("failed")
        page.go_back()
        page.get_by_role("link", name="in the review").click()
        expect(page.locator(".queue")).to_contain_text(QUESTION[:60])
        page.go_back()
        page.locator("#failures").get_by_role("link", name="退款去哪了").click()
        expect(page.get_by_text("Failing turn", exact=True)).to_be_visible()
        expect(page.locator("main form")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        session = page.locator(".session").first.inner_text()
        page.get_by_role("link", name="Give a name").click()
        page.get_by_label("What is your name?").fill("on-call")
        page.get_by_role("button", name="Go on").click()
        expect(page.get_by_role("button", name="Dismiss")).to_be_visible()
        expect(page.locator(".session").first).to_have_text(session)


@each_width
def test_a_rollout_with_no_data_and_an_unknown_one_say_so(browser, service, width):  # noqa: F811
    with visitor(browser, service.url, statuses=[404], **viewport(width)) as page:
        page.goto("/rollouts/b-unseen")
        expect(page.locator("#verdict")).to_contain_text("Check the agent's name: nobody has never sent a turn.")
        expect(page.locator("#guards")).to_contain_text("No guard is measured yet.")
        expect(page.locator("svg")).to_have_count(0)
        assert_fits(page)
        with page.expect_response(f"{service.url}/doctor") as answer:
            page.get_by_role("link", name="See what the agent sends").click()
        assert answer.value.ok
        assert page.goto("/rollouts/nothing").status == 404
        expect(page.get_by_role("alert")).to_contain_text("'z-harmful'")


def test_the_page_follows_a_rollout_and_its_commands_work(browser, service):  # noqa: F811
    start(service, "moving", AGENT, CANARY)
    service.tick(only="evaluate")
    assert read(service, "/v1/rollouts/moving/report")["verdict"] == "rollback"
    with visitor(browser, service.url) as page:
        page.clock.install()
        page.goto("/rollouts/moving")
        page.locator("#failures a").first.focus()
        service.client.post("/v1/rollouts/moving/decision", json={"verdict": "promote", "reason": MARKUP, "by": MARKUP})
        for shown in ("Follow the decision by hand", "Send all traffic back"):
            refresh(page)
            expect(page.locator(".step")).to_contain_text(shown, timeout=20_000)
            run_shown(page.locator(".command").inner_text())
        refresh(page)
        expect(page.locator(".step")).to_contain_text("closed", timeout=20_000)
        expect(page.locator("#log")).to_contain_text(MARKUP)
        expect(page.locator("#failures a").first).to_be_focused()
        page.goto("/")
        expect(page.locator("#closed")).to_contain_text("moving")

        start(service, "moving", "nobody", "v3")
        page.goto("/rollouts/moving")
        service.client.post("/v1/rollouts/moving/close", json={})
        page.get_by_role("link", name="The rollout before").click()
        expect(page.locator("#earlier")).to_contain_text("number 1 of 2")


def test_a_page_that_cannot_be_refreshed_says_so_until_it_can(browser, service):  # noqa: F811
    with visitor(browser, service.url, statuses=[503]) as page:
        page.clock.install()
        page.goto("/rollouts/a-healthy")
        page.route(page.url, lambda route: route.fulfill(status=503), times=1)
        refresh(page)
        expect(page.get_by_role("alert")).to_contain_text("Do not act on it")
        refresh(page)
        expect(page.get_by_role("alert")).to_be_hidden(timeout=20_000)


def test_an_empty_install_shows_a_command_that_fills_it(browser, tmp_path):  # noqa: F811
    with local_service(tmp_path) as empty, visitor(browser, empty.url) as page:
        empty.tick()
        page.clock.install()
        page.goto("/")
        for width in (1360, 360):
            page.set_viewport_size(viewport(width)["viewport"])
            expect(page.get_by_role("heading", name="No events yet")).to_be_visible()
            assert_fits(page)
        reply = json.loads(run_shown(page.locator(".command").inner_text()))
        assert (reply["accepted"], reply["rejected"], reply.get("notes", [])) == (1, [], [])
        empty.tick(empty.runtime.settings.overview_seconds)
        refresh(page)
        expect(page.locator("#agent-my-agent")).to_contain_text("$0.0040", timeout=20_000)


@pytest.fixture(scope="module")
def report_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    (folder / "events.json").write_text(json.dumps(traffic(AGENT, **{"v1": 0.9, CANARY: 0.3})))
    flags = ("--control", "v1", "--canary", CANARY, "--html", "报告.html", "--json")
    done = invoke("compare", "events.json", *flags, cwd=folder)
    assert done.returncode == 0, done.stderr
    return folder / "报告.html", json.loads(done.stdout)


@each_width
def test_compare_writes_one_file_that_needs_nothing_else(browser, report_file, width):  # noqa: F811
    file, report = report_file
    assert file.stat().st_size < 2.5e6
    with visitor(browser, file.as_uri(), **viewport(width)) as page:
        page.goto(file.as_uri())
        expect(page.locator("h1")).to_have_text(AGENT)
        expect(page.locator(".reason")).to_have_text(report["reason"])
        guards = [each for each in report["metrics"].values() if each["guard"]]
        expect(page.get_by_role("img")).to_have_count(sum(not each["watched"] for each in guards))
        expect(page.locator("#watched dt")).to_have_count(sum(each["watched"] for each in guards))
        expect(page.locator("#guards")).to_contain_text(report["completion_basis"]["description"])
        assert_guards_are_drawn(page)
        expect(page.locator("a")).to_have_count(0)
        assert_fits(page)


def test_an_agents_table_with_every_column_fits_its_card(browser, tmp_path):  # noqa: F811
    said = {"question": "Where is it?", "answer": "Here.", "latency_ms": 12_345, "cost_usd": 0.0123, "error": False}
    events = sessions("2026.09.14", 120, completed=1, tools=[{"name": "find", "error": "No."}], **said)
    session = events[0]["session_id"]
    events += [feedback(kind, session, "1") for kind in ("thumbs_up", "thumbs_down", "correction")]
    events += [signal(kind, session, "1") for kind in ("handoff", "manual_query")]
    with local_service(tmp_path) as running, visitor(browser, running.url) as page:
        running.client.post("/v1/events", json=[each | {"time": (each["time"] + SHIFT).isoformat()} for each in events])
        running.tick()
        page.goto("/")
        for width, columns in [(1360, 16), (1220, 16), (1100, 16), (1024, 16), (800, 7)]:
            page.set_viewport_size(viewport(width)["viewport"])
            expect(page.locator(".agent thead th:visible")).to_have_count(columns)
            assert page.locator(".agent .scrolls").evaluate("box => box.scrollWidth - box.clientWidth") == 0, width
