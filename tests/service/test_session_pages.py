"""The list of sessions and the page of one, in Chromium."""

from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from tests.review.cases.samples import HOSTILE
from tests.service.browser import browser, visitor  # noqa: F401
from tests.service.in_process import local_service
from tests.service.test_sessions import NOW, TOOLS, reaction, send, turn

pytestmark = pytest.mark.slow

ZONE = ZoneInfo("Asia/Shanghai")


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with local_service(tmp_path_factory.mktemp("pages"), review_time_zone=ZONE.key, review_sample=0) as running:
        send(
            running,
            *(turn(f"s{number}", minutes=500 + number, latency_ms=number, cost_usd=0.002) for number in range(120)),
            turn("morning", minutes=400, user_id="li"),
            turn("bad", minutes=240, user_id="li", question="Hello"),
            turn("bad", "2", minutes=180, user_id="li", question="Where is my refund?", tools=TOOLS, latency_ms=9000),
            reaction("feedback", "bad", kind="thumbs_down", text="Useless"),
            turn("hostile", question=HOSTILE[0], user_id=HOSTILE[0] + "x" * 90),
            turn("tried", attributes={"environment": "staging"}),
            turn("elsewhere", agent="bank"),
        )
        running.tick()
        yield running


@pytest.fixture
def page(browser, service):  # noqa: F811
    with visitor(browser, service.url, statuses=[422]) as opened:
        yield opened


def find(page, **typed):
    for name, text in typed.items():
        page.locator(f"#{name}").fill(text)
    page.get_by_role("button", name="Find").click()
    page.wait_for_load_state()


def test_a_user_and_a_local_time_lead_to_the_turn_and_on_to_a_case(page):
    page.goto("/")
    page.get_by_role("navigation", name="Pages").get_by_role("link", name="Sessions").click()
    find(page, user_id=" li ", around=f"{(NOW - timedelta(minutes=178)).astimezone(ZONE):%H:%M}")
    expect(page.locator("tbody tr")).to_have_count(1)
    expect(page.locator("tbody tr")).to_contain_text("find_order failed")
    assert "/sessions?agent=shop&user_id=li&around=20" in page.url
    page.get_by_role("link", name="Hello").click()
    marked = page.locator("#failing")
    for words in ("Where is my refund?", "1,250", "Useless"):
        expect(marked).to_contain_text(words)
    marked.get_by_role("link", name="Review it or make a case").click()
    page.get_by_role("textbox").fill("ann")
    page.keyboard.press("Enter")
    marked.get_by_role("button", name="Send to the review").click()
    marked.get_by_role("link", name="Open it in the review").click()
    expect(marked).to_contain_text("someone sent it to the review")
    page.go_back()
    page.get_by_role("button", name="Make a case: good answer").click()
    page.wait_for_url("**/cases/shop-*")
    expect(page.locator("main")).to_contain_text("It has shipped.")


def test_a_session_s_id_opens_it_and_a_wrong_time_keeps_what_was_typed(page):
    page.goto("/sessions?agent=shop")
    find(page, user_id="elsewhere", around="teatime")
    expect(page.get_by_role("alert")).to_contain_text("14:05")
    find(page, around="")
    expect(page.get_by_role("heading", level=1)).to_have_text("Session elsewhere")


def test_the_form_keeps_every_filter_of_a_link(page):
    query = (
        "agent=shop&version=v9&since=2026-09-14T08%3A00%3A00.500000Z&signal=error%2Creask&declared=false"
        "&error_kind=0123456789abcdef&where=%7B%22city%22%3A+%5B%22Austin%2C+TX%22%5D%7D&q=a&sort=cost"
    )
    page.goto(f"/sessions?{query}")
    find(page)
    assert page.url.endswith(query)


def test_the_list_pages_and_exports_in_its_order(page):
    page.goto("/sessions?agent=shop&sort=latency")
    expect(page.locator("tbody tr").first).to_contain_text("9.0 s")
    page.get_by_role("link", name="Next page").click()
    expect(page.locator("tbody tr")).to_have_count(23)
    with page.expect_download() as download:
        page.get_by_role("link", name="JSON Lines").click()
    assert len(download.value.path().read_bytes().splitlines()) == 123
    page.get_by_role("link", name="staging").click()
    expect(page.locator("tbody tr")).to_have_count(1)


def test_the_pages_fit_a_phone_and_show_text_as_text(page):
    page.set_viewport_size({"width": 360, "height": 740})
    for path in ("/sessions?agent=shop&version=v1", "/sessions/hostile", "/sessions/bad"):
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert page.locator("main script").count() == 0
        expect(page.get_by_role("link", name="Digest")).to_be_in_viewport(ratio=1)
