"""The review pages in Chromium, against a real service. Each test has an agent of its own."""

import json
import re
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.analysis.given import feedback, signal, turn
from tests.service.browser import browser, visitor  # noqa: F401
from tests.service.in_process import invoke, local_service

pytestmark = pytest.mark.slow

SCRIPT = "<script>alert(1)</script><img src=x onerror=alert(2)></textarea>\"'>{{ 7*7 }}{% raw %}"
WORDINGS = ["What is the refund policy?", "what is the refund policy", "WHAT IS THE REFUND POLICY?"]


def failure(agent, session_id, question, **fields):
    fields = {"answer": "I do not know.", "user_id": session_id} | fields
    return [
        turn(session_id, agent=agent, question=question, **fields),
        feedback("thumbs_down", session_id, "1", agent=agent),
    ]


def orders(agent, count):
    return [event for n in range(count) for event in failure(agent, f"s{n}", f"Where is order {n + 100}?")]


def group(agent):
    return [event for n, text in enumerate([*WORDINGS, WORDINGS[0]]) for event in failure(agent, f"s{n}", text)]


EVENTS = [
    *(event for agent in ("refused", "undo", "two", "held", "typing", "plain", "guard") for event in orders(agent, 3)),
    *group("group"),
    *group("split"),
    *failure(
        "hostile",
        f"a/b?{SCRIPT}",
        f"Why {SCRIPT}?",
        answer=f"\n{SCRIPT}",
        scenario=SCRIPT,
        user_role=SCRIPT,
        sql=SCRIPT,
        evidence=[SCRIPT],
        tools=[{"name": SCRIPT, "args": {"a": SCRIPT}, "result": SCRIPT, "error": SCRIPT}],
        attributes={"note": SCRIPT},
        trace_url="javascript:alert(3)//https://example.com",
    ),
    feedback("correction", f"a/b?{SCRIPT}", "1", agent="hostile", text=f"\n{SCRIPT}\r\n第二行"),
    *(
        turn("long", str(n), n, agent="long", question=f"第{n}号门店的销售额？", answer="很多。\n" * 5)
        for n in range(12)
    ),
    turn(
        "long",
        "12",
        12,
        agent="long",
        question="上月华东的退货率？",
        sql="SELECT 1 FROM sales",
        trace_url="https://example.com/t/1",
    ),
    signal("manual_query", "long", "12", 13, agent="long", text="SELECT avg(returned) FROM sales"),
]


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with local_service(tmp_path_factory.mktemp("review"), review_budget=500) as running:
        running.empty_page = running.client.get("/review").text
        assert running.client.post("/v1/events", content=json.dumps(EVENTS, default=str)).json()["rejected"] == []
        running.tick()
        assert running.client.get("/v1/review/items").json()["total"] == 25
        yield running


@pytest.fixture
def page(browser, service):  # noqa: F811
    with visitor(browser, service.url, statuses=[422]) as opened:
        yield opened


def ready(page):
    """Skips the moment for which a new page ignores deciding keys."""
    page.clock.fast_forward(1000)
    page.wait_for_selector("body[data-ready]")


def press(page, key):
    """Press a key that loads a page, and wait until that page takes keys."""
    with page.expect_navigation():
        page.keyboard.press(key)
    ready(page)


def start(page, agent, name="first"):
    page.context.add_cookies(
        [{"name": "canaryloop_reviewer", "value": quote(name), "domain": "127.0.0.1", "path": "/"}]
    )
    page.goto(f"/review/next?agent={agent}")
    ready(page)


def shown_item(page):
    return re.search(r"/review/items/(\w+)", page.url)[1]


def cases(service, agent):
    return [
        json.loads(line)
        for line in service.client.get("/v1/cases", params={"agent": agent, "status": "active,draft"}).text.splitlines()
    ]


def items(service, agent, status="open"):
    return service.client.get("/v1/review/items", params={"agent": agent, "status": status}).json()["items"]


def test_an_empty_install_says_what_to_do(service):
    assert "canaryloop import" in service.empty_page


def test_twenty_real_items_are_triaged_by_keyboard_alone(page, service, real_data, tmp_path):
    agent, keyboard = "airline-support", page.keyboard
    imported = invoke("import", real_data("tau-airline.jsonl"), "--url", service.url)
    assert imported.returncode == 0, imported.stderr
    service.tick()
    assert len(items(service, agent)) >= 30
    page.goto(f"/review?agent={agent}")
    with page.expect_navigation():
        keyboard.press("t")
    expect(page.get_by_label("What is your name?")).to_be_focused()
    keyboard.type("质检 one")
    press(page, "Enter")

    seen, confirmed = [], {}
    for number, key in enumerate("ccdcs" * 4):
        seen.append(shown_item(page))
        expect(page.locator("#failing")).to_be_in_viewport()
        if key == "c":
            keyboard.press(str(number % 6 + 1))
            keyboard.press("e")
            keyboard.press("Shift+Tab")
            keyboard.type("K")
            keyboard.press("Tab")
            keyboard.type(f"cds{number}")
            keyboard.press("Escape")
            cause = ["data", "retrieval", "tool", "model", "prompt", "other"][number % 6]
            confirmed[seen[-1]] = (cause, [f"cds{number}"], page.locator("[name=session_id]").input_value())
        press(page, key)

    exported = cases(service, agent)
    assert (len(set(seen)), len(confirmed), len(items(service, agent, "dismissed"))) == (20, 12, 4)
    assert confirmed == {
        case["provenance"]["item"]: (case["cause"], case["expected"]["include"], case["provenance"]["session_id"])
        for case in exported
    }
    assert {case["provenance"]["reviewer"] for case in exported} == {"质检 one"}
    invoke("cases", "pull", "--agent", agent, "--url", service.url, cwd=tmp_path)
    assert [json.loads(line) for line in (tmp_path / "cases.jsonl").read_text().splitlines()] == exported
    press(page, "q")
    expect(page.locator("#budget")).to_have_attribute("value", "16")


def test_hostile_texts_stay_text_and_reach_the_case_unchanged(page, service):
    page.goto("/review?agent=hostile")
    expect(page.locator(".question")).to_have_text(f"Why {SCRIPT}?")
    start(page, "hostile", name=SCRIPT)
    expect(page.locator("h1")).to_have_text(f"Why {SCRIPT}?")
    expect(page.locator("#failing")).to_contain_text("Trace: javascript:alert(3)")
    assert page.locator("main script, main img, #failing a").count() == 0
    page.get_by_role("radio", name="Must call").check()
    press(page, "c")
    expect(page.locator(".last-step")).to_contain_text("<script>alert(1)</script>")
    (case,) = cases(service, "hostile")
    assert (case["question"], case["scenario"], case["expected_tools"]) == (f"Why {SCRIPT}?", SCRIPT, [SCRIPT])
    assert case["expected"]["answer"] == f"\n{SCRIPT}\r\n第二行"


@pytest.mark.parametrize("width", [1360, 375])
def test_the_failing_turn_is_in_view_with_the_manual_query_as_its_expectation(page, width):
    page.set_viewport_size({"width": width, "height": 700})
    start(page, "long")
    expect(page.locator("#failing .mark")).to_be_in_viewport()
    expect(page.get_by_label("Reference SQL")).to_have_value("SELECT avg(returned) FROM sales")
    expect(page.get_by_role("link", name="Trace")).to_have_attribute("href", "https://example.com/t/1")
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_an_invalid_expectation_is_refused_beside_its_field_with_all_that_was_typed(page, service):
    start(page, "refused")
    item = shown_item(page)
    page.keyboard.press("3")
    page.get_by_label("Tags").fill("退款，slow")
    for kind, label, text, cause in [
        ("keywords", "Must include", " ", "keyword"),
        ("regex", "Regular expression", "(退款", "regular"),
    ]:
        page.select_option("#expected_type", kind)
        page.get_by_label(label).fill(text)
        page.keyboard.press("Escape")
        press(page, "c")
        expect(page.get_by_label(label)).to_have_value(text)
        expect(page.get_by_label(label)).to_be_focused()
        expect(page.get_by_label(label)).to_have_accessible_description(re.compile(cause))
        assert (shown_item(page), cases(service, "refused")) == (item, [])
    page.get_by_label("Regular expression").fill("(退款)")
    page.keyboard.press("Escape")
    press(page, "c")
    (case,) = cases(service, "refused")
    assert (case["cause"], case["tags"], case["expected"]["pattern"]) == ("tool", ["退款", "slow"], "(退款)")


def test_undo_retires_the_case_and_brings_the_item_back_with_what_was_typed(page, service):
    start(page, "undo")
    item = shown_item(page)
    page.select_option("#expected_type", "regex")
    for key, pattern, promoted in [("c", "ok", 1), ("g", "fine", 1), ("d", "(half", 0), ("s", "(later", 0)]:
        page.get_by_label("Regular expression").fill(pattern)
        page.keyboard.press("Escape")
        press(page, key)
        assert shown_item(page) != item
        assert len(cases(service, "undo")) == promoted
        press(page, "z")
        assert (shown_item(page), cases(service, "undo"), len(items(service, "undo"))) == (item, [], 3)
        expect(page.get_by_label("Regular expression")).to_have_value(pattern)


def test_ticked_wordings_become_variations_of_the_session_that_was_read(page, service):
    start(page, "group")
    page.get_by_text("Sessions 4").click()
    with page.expect_navigation():
        page.locator(".member", has=page.get_by_text(WORDINGS[1], exact=True)).get_by_role("link").click()
    ready(page)
    page.get_by_role("checkbox", name=WORDINGS[2], exact=True).check()
    press(page, "c")
    (case,) = cases(service, "group")
    assert (case["question"], case["variations"]) == (WORDINGS[1], [WORDINGS[2]])


def test_a_group_is_split_by_wording_and_by_session(page, service):
    start(page, "split")
    page.get_by_label("Note").fill("kept")
    page.get_by_text("if these are not one failure").click()
    page.get_by_role("button", name="Move to a new item").click()
    expect(page.get_by_role("alert")).to_contain_text("Tick the wordings or sessions")
    page.locator(f"[name=split_wording][value='{quote(WORDINGS[1])}']").check()
    page.locator("[name=split_session][value=s0]").check()
    page.get_by_role("button", name="Move to a new item").click()
    expect(page.get_by_role("status")).to_contain_text("The other item has 2 sessions")
    expect(page.get_by_label("Note")).to_have_value("kept")
    assert [item["group_size"] for item in items(service, "split")] == [2, 2]


def test_two_reviewers_at_once_get_different_items(browser, page, service):  # noqa: F811
    with visitor(browser, service.url) as other:
        start(page, "two", "first")
        start(other, "two", "second")
        held = {"first": shown_item(page), "second": shown_item(other)}
        press(page, "c")
        assert len({*held.values(), shown_item(page)}) == 3
        press(other, "c")
        expect(other.locator("h1")).to_have_text("Nothing is left for you")
    assert {case["provenance"]["reviewer"]: case["provenance"]["item"] for case in cases(service, "two")} == held


def test_a_held_or_doubled_key_decides_only_the_item_that_was_seen(page, service):
    start(page, "held")
    # The page's clock stands still, so the second press comes at once however slow the machine is.
    page.clock.install(time=0)
    page.clock.pause_at(60)
    with page.expect_navigation():
        page.keyboard.down("d")
    second = shown_item(page)
    page.clock.run_for(1000)
    page.keyboard.down("d")
    page.keyboard.up("d")
    page.clock.run_for(1000)
    with page.expect_navigation():
        page.keyboard.press("c")
    page.keyboard.press("c")
    page.clock.run_for(1000)
    ready(page)
    assert [item["id"] for item in items(service, "held", "confirmed")] == [second]
    assert [item["id"] for item in items(service, "held")] == [shown_item(page)]


def test_keys_do_nothing_while_typing_composing_or_reading_the_help(page, service):
    start(page, "typing")
    page.get_by_label("Scenario").fill("")
    page.keyboard.type("cds1")
    page.keyboard.press("Enter")
    page.get_by_label("Scenario").dispatch_event("keydown", {"key": "Escape", "isComposing": True})
    expect(page.get_by_label("Scenario")).to_be_focused()
    page.keyboard.press("Escape")
    page.keyboard.press("?")
    expect(page.locator("#keys")).to_be_visible()
    page.keyboard.press("c")
    page.keyboard.press("Escape")
    expect(page.get_by_label("Scenario")).to_have_value("cds1")
    press(page, "u")
    assert (len(items(service, "typing")), cases(service, "typing")) == (3, [])


def test_the_forms_work_without_javascript(browser, service):  # noqa: F811
    with visitor(browser, service.url, java_script_enabled=False) as page:
        page.goto("/review")
        page.get_by_label("Agent").select_option("plain")
        page.get_by_role("button", name="Start triage").click()
        page.get_by_label("What is your name?").fill("plain")
        page.get_by_role("button", name="Go on").click()
        page.select_option("#expected_type", "exact")
        page.get_by_label("Exact answer").fill("On its way.\n明天到。")
        page.get_by_role("button", name="Confirm failure").click()
        expect(page.get_by_role("status")).to_contain_text("Confirmed")
        assert [case["expected"]["answer"] for case in cases(service, "plain")] == ["On its way.\n明天到。"]
        page.get_by_role("button", name="Undo z").click()
        expect(page.get_by_label("Exact answer")).to_have_value("On its way.\n明天到。")
        assert cases(service, "plain") == []


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://example.com"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_a_form_from_another_site_is_refused(service, headers):
    path = f"/review/items/{items(service, 'guard')[0]['id']}"
    answer = service.client.post(
        path, data={"decision": "confirmed"}, headers=headers | {"Cookie": "canaryloop_reviewer=x"}
    )
    assert (answer.status_code, cases(service, "guard")) == (403, [])


@pytest.mark.parametrize(
    ("then", "goes_to"), [("/cases?a=b", "/cases?a=b"), ("//example.com", "/review"), ("/\\example.com", "/review")]
)
def test_giving_a_name_leads_only_to_a_page_of_the_service(service, then, goes_to):
    answer = service.client.post("/review/name", data={"name": "x", "then": then}, headers={"Origin": service.url})
    service.client.cookies.clear()
    assert answer.headers["location"] == goes_to


@pytest.mark.parametrize(
    ("path", "status"), [("/review/items/none", 404), ("/review?reason=x", 422), ("/review?page=0", 422)]
)
def test_a_failure_is_shown_as_a_page(service, path, status):
    answer = service.client.get(path, headers={"Cookie": "canaryloop_reviewer=x"})
    assert (answer.status_code, "Back to the review" in answer.text) == (status, True)
