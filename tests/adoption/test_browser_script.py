"""The manual's page in Chromium, served from a second loopback origin, against a running service."""

import json
import re
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from tests.client.receiver import serving
from tests.service.browser import browser  # noqa: F401
from tests.service.in_process import local_service
from tests.service.running import wait_until
from tests.support import ROOT

pytestmark = pytest.mark.slow

SECRET = "a secret that the tests alone use, 32+"
RECIPE = dict(
    re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/guides/browser.md").read_text(encoding="utf-8"), re.DOTALL)
)
KINDS = ("thumbs_up", "thumbs_down", "correction", "copy")
HOUR_MS = 3_600_000
EVENTS = "**/v1/browser/events"
# Tells the script that the page is going, but leaves it there, so that a test can hold its requests.
GOING = "dispatchEvent(new Event('pagehide'))"
# Sets `answered` once the script has read a reply of the service.
NOTE_REPLY = """
    const read = Response.prototype.json;
    Response.prototype.json = function () {
      return read.call(this).finally(() => setTimeout(() => (globalThis.answered = true)));
    };
"""
# The script reads a reply when the test calls its entry in `unread`.
SLOW_REPLIES = """
    const real = fetch;
    globalThis.unread = [];
    globalThis.fetch = async (url, options) => {
      const response = await real(url, options);
      if (!options) return response;
      const reply = await response.json();
      return new Promise((resolve) => unread.push(() => resolve({json: async () => reply})));
    };
"""


def old_first_reply(milliseconds, *, frozen=False):
    """A script that dates the first reply back. `skip` moves the page's clocks on, as a freeze does before it reads."""
    return f"""
        const real = {{fetch, date: Date.now, page: performance.now.bind(performance)}}, age = {milliseconds};
        globalThis.skip = (device, page) => {{
          Date.now = () => real.date() + device;
          performance.now = () => real.page() + page;
        }};
        globalThis.fetch = async (url, options) => {{
          if (!options) return real.fetch.call(globalThis, url);
          globalThis.fetch = real.fetch;
          const reply = JSON.parse(await (await fetch(url, options)).text());
          if ({json.dumps(frozen)}) skip(age, age);
          return Response.json({{...reply, now: reply.now - age}});
        }};
    """


class Shop(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.server.next_token() if self.path == "/feedback-token" else self.server.page
        self.send_response(200)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with serving(ThreadingHTTPServer(("127.0.0.1", 0), Shop)) as shop:
        shop.url = f"http://127.0.0.1:{shop.server_port}"
        settings = {"browser_secret": SECRET, "browser_origins": json.dumps([shop.url])}
        with local_service(tmp_path_factory.mktemp("service"), **settings) as shop.service:
            shop.page = RECIPE["html"].replace("http://127.0.0.1:8470", shop.service.url)
            yield shop


@pytest.fixture
def visit(site, browser, request, monkeypatch):  # noqa: F811
    """A session that is a version by itself, so that the report says what stands for it."""
    session, http, back_end = request.node.name, site.service.client, {}
    monkeypatch.setenv("CANARYLOOP_BROWSER_SECRET", SECRET)
    monkeypatch.setenv("CANARYLOOP_URL", site.service.url)
    exec(RECIPE["python"], back_end)
    site.next_token = lambda: back_end["feedback_token"](session, "user")
    turn = {"type": "turn", "agent": "shop", "turn_id": "t1", "user_id": "user", "time": time.time() - 7200}
    http.post("/v1/events", json=[turn | {"version": name, "session_id": name} for name in ("other", session)])

    def counted_kinds():
        report = http.get("/v1/compare", params={"agent": "shop", "control": "other", "canary": session}).json()
        assert not any(report["metrics"][kind]["control"] for kind in KINDS)
        return {kind for kind in KINDS if report["metrics"][kind]["canary"]}

    def open_page(url=site.url, script=""):
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: message.type == "warning" and warnings.append(message.text))
        page.add_init_script(script)
        page.goto(url, wait_until="networkidle")
        return page

    def open_with_clock(script=""):
        page = open_page(script=NOTE_REPLY + script)
        page.wait_for_function("globalThis.answered")
        return page

    def until(page, condition):
        # Playwright handles its events only while it is called.
        wait_until(lambda: page.wait_for_timeout(50) or condition())

    errors, warnings = [], []
    with browser.new_context() as context:
        yield SimpleNamespace(
            open=open_page,
            open_with_clock=open_with_clock,
            counted_kinds=counted_kinds,
            until=until,
            warnings=warnings,
            loop=back_end["loop"],
            session=session,
        )
    assert errors == []


def test_the_recipe_sends_votes_a_retraction_a_correction_and_a_copy(visit):
    page = visit.open()
    for button, wanted in (("Good", {"thumbs_up"}), ("Bad", {"thumbs_down"}), ("Undo", set())):
        page.get_by_text(button).click()
        visit.until(page, lambda wanted=wanted: visit.counted_kinds() == wanted)
    page.evaluate("getSelection().selectAllChildren(document.querySelector('button'))")
    page.keyboard.press("Control+c")
    page.get_by_label("Correction").fill("应该是后天 </script>")
    page.keyboard.press("Enter")
    visit.until(page, lambda: visit.counted_kinds() == {"correction"})
    page.locator("p").click(click_count=3)
    page.keyboard.press("Control+c")
    visit.until(page, lambda: visit.counted_kinds() == {"correction", "copy"})
    assert visit.warnings == []


def test_quick_votes_keep_their_order_and_a_wrong_clock_pins_none(visit):
    for years, votes, wanted in (
        (5, "thumbsDown thumbsUp " * 10, "thumbs_up"),
        (-5, "thumbsUp thumbsDown", "thumbs_down"),
    ):
        page = visit.open_with_clock()
        page.clock.set_system_time(time.time() + years * 365 * 86400)
        page.evaluate("votes => votes.forEach(vote => feedback[vote]('t1'))", votes.split())
        visit.until(page, lambda wanted=wanted: visit.counted_kinds() == {wanted})


@pytest.mark.parametrize("leave", ["close", "navigate"])
def test_what_is_done_as_the_page_goes_arrives(visit, leave):
    page = visit.open_with_clock()
    page.evaluate(
        "addEventListener('pagehide', () => {feedback.thumbsUp('t1'); feedback.thumbsDown('t1'); feedback.copy('t1')})"
    )
    page.close(run_before_unload=True) if leave == "close" else page.goto("about:blank")
    wait_until(lambda: visit.counted_kinds() == {"thumbs_down", "copy"})


def test_long_texts_sent_as_the_page_closes_are_not_crowded_out_by_their_own_copies(visit):
    page = visit.open_with_clock()
    for call in ("correct", "thumbsDown"):
        page.evaluate(f"addEventListener('pagehide', () => feedback.{call}('t1', '错'.repeat(8000)))")
    page.close(run_before_unload=True)
    wait_until(lambda: visit.counted_kinds() == {"correction", "thumbs_down"})


def test_an_event_is_not_sent_as_an_age_twice_for_want_of_one_more_reply(visit):
    page = visit.open(script=SLOW_REPLIES)
    page.wait_for_function("unread.length")
    page.evaluate("feedback.thumbsUp('t1')")
    page.wait_for_function("unread.length == 2")
    page.evaluate(GOING)
    page.wait_for_function("unread.length == 3")
    with page.expect_request(EVENTS) as sent:
        page.evaluate("unread[1]()")
    assert sent.value.post_data_json["events"] == []


def test_a_slow_reply_does_not_date_a_vote_before_one_that_left_as_an_age(visit):
    page = visit.open(script=SLOW_REPLIES)
    page.wait_for_function("unread.length")
    page.evaluate(f"{GOING}; feedback.thumbsUp('t1')")
    visit.until(page, lambda: visit.counted_kinds() == {"thumbs_up"})
    page.evaluate("unread[0]()")
    page.evaluate("feedback.thumbsDown('t1')")
    visit.until(page, lambda: visit.counted_kinds() == {"thumbs_down"})


def test_a_slow_reply_does_not_date_a_vote_before_the_page_was_opened(visit):
    visit.open().get_by_text("Good").click()
    wait_until(lambda: visit.counted_kinds() == {"thumbs_up"})
    page = visit.open_with_clock()

    def answer_as_if_a_minute_late(route):
        if route.request.post_data_json["events"]:
            route.continue_()
        else:
            response = route.fetch()
            route.fulfill(response=response, json=response.json() | {"now": response.json()["now"] - 60_000})

    page.route(EVENTS, answer_as_if_a_minute_late)
    page.get_by_text("Bad").click()
    visit.until(page, lambda: visit.counted_kinds() == {"thumbs_down"})


@pytest.mark.parametrize("days_open", [0, 5])
def test_a_vote_that_is_overtaken_as_the_page_goes_does_not_stand(visit, days_open):
    """The days are simulated: the first reply is that old, and the device has gained 4 seconds on each."""
    page, held = visit.open_with_clock(old_first_reply(days_open * 24 * HOUR_MS)), []
    page.evaluate("passed => skip(passed, passed)", days_open * (24 * HOUR_MS + 4000))

    def hold_the_first(route):
        held.append(route) if route.request.post_data_json["events"] and not held else route.continue_()

    page.route(EVENTS, hold_the_first)
    page.evaluate(f"{GOING}; feedback.thumbsUp('t1')")
    visit.until(page, lambda: held)
    page.evaluate("feedback.thumbsDown('t1')")
    visit.until(page, lambda: visit.counted_kinds() == {"thumbs_down"})
    held[0].continue_()
    assert held[0].request.response().json()["accepted"] == 1
    assert visit.counted_kinds() == {"thumbs_down"}


def test_a_page_with_one_fixed_token_asks_for_the_clock_before_any_vote(visit, site):
    page = visit.open_with_clock()
    with page.expect_response(EVENTS) as asked:
        page.evaluate("given => void canaryloop(given)", {"url": site.service.url, "token": site.next_token()})
    assert (asked.value.status, asked.value.request.post_data_json["events"]) == (200, [])


def test_what_is_done_as_a_frame_is_removed_arrives(visit):
    page = visit.open_with_clock()
    page.evaluate(
        """() => new Promise((loaded) =>
          document.body.append(Object.assign(document.createElement("iframe"), {src: "/frame", onload: loaded})))"""
    )
    page.frames[1].wait_for_function("globalThis.answered")
    page.frames[1].evaluate("addEventListener('pagehide', () => feedback.thumbsDown('t1'))")
    page.evaluate("document.querySelector('iframe').remove()")
    visit.until(page, lambda: visit.counted_kinds() == {"thumbs_down"})


@pytest.mark.parametrize("going", ["", GOING], ids=["staying", "going"])
@pytest.mark.parametrize("hour", ["asleep", "frozen"])
def test_a_vote_after_an_hour_away_outranks_one_made_elsewhere_meanwhile(visit, site, hour, going):
    """The hour is simulated: the page's first reply is that old, and was read before a sleep or after a freeze."""
    page = visit.open_with_clock(old_first_reply(HOUR_MS, frozen=hour == "frozen"))
    if hour == "asleep":
        page.evaluate("passed => skip(passed, 0)", HOUR_MS)
    vote = {"type": "feedback", "kind": "thumbs_up", "agent": "shop", "turn_id": "t1", "user_id": "user"}
    site.service.client.post("/v1/events", json=[vote | {"session_id": visit.session, "time": time.time() - 1800}])
    visit.until(page, lambda: visit.counted_kinds() == {"thumbs_up"})
    page.evaluate(f"{going}; feedback.thumbsDown('t1')")
    visit.until(page, lambda: visit.counted_kinds() == {"thumbs_down"})


def test_an_event_that_waits_for_a_retry_leaves_with_the_page(visit):
    busy = """
        const real = fetch;
        globalThis.busy = true;
        globalThis.fetch = async (url, options) =>
          options && busy ? new Response("{}", {status: 503, headers: {"Retry-After": "600"}}) : real(url, options);
    """
    page = visit.open(script=busy)
    page.get_by_text("Bad").click()
    visit.until(page, lambda: visit.warnings)
    page.evaluate("busy = false")
    assert visit.counted_kinds() == set()
    page.close(run_before_unload=True)
    wait_until(lambda: visit.counted_kinds() == {"thumbs_down"})


def test_a_retry_keeps_the_time_of_its_event(visit):
    page, bodies = visit.open(), []

    def lose_the_first(route):
        if events := route.request.post_data_json["events"]:
            bodies.append(events)
        route.abort() if events and len(bodies) == 1 else route.continue_()

    page.route(EVENTS, lose_the_first)
    page.get_by_text("Good").click()
    visit.until(page, lambda: visit.counted_kinds() == {"thumbs_up"})
    assert bodies[0] == bodies[1]
    assert abs(bodies[0][0]["time"] / 1000 - time.time()) < 60


def test_an_expired_token_is_renewed_and_a_refusal_is_told(visit, site):
    tokens, fresh = [visit.loop.browser_token(visit.session, seconds=-600)], site.next_token
    site.next_token = lambda: tokens.pop() if tokens else fresh()
    page = visit.open()
    page.evaluate("feedback.signal('handoff', 't1'); feedback.correct('t1', Object.create(null)); feedback.copy('t1')")
    visit.until(page, lambda: visit.counted_kinds() == {"copy"} and len(visit.warnings) == 2)
    assert "dropped" in visit.warnings[0]
    assert "this token allows only" in visit.warnings[1]


def test_a_renewed_token_for_another_session_is_not_used(visit, site):
    tokens = [visit.loop.browser_token(visit.session, seconds=-600)]
    site.next_token = lambda: tokens.pop() if tokens else visit.loop.browser_token("other")
    page = visit.open()
    page.get_by_text("Bad").click()
    visit.until(page, lambda: "another session" in "".join(visit.warnings))
    assert visit.counted_kinds() == set()


def test_a_page_of_another_origin_stores_nothing(visit, site):
    with serving(ThreadingHTTPServer(("127.0.0.1", 0), Shop)) as stranger:
        stranger.page, stranger.next_token = site.page, site.next_token
        page = visit.open(f"http://127.0.0.1:{stranger.server_port}")
        page.get_by_text("Bad").click()
        visit.until(page, lambda: visit.warnings)
        page.evaluate("feedback.close()")
        page.wait_for_timeout(300)
    assert visit.counted_kinds() == set()
