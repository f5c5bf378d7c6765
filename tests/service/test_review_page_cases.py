"""The cases that the review page makes, in Chromium. Each test has an agent of its own."""

import json
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from canaryloop.regression.runs.run_file import read_run
from canaryloop.retention.service import RetentionService
from tests.analysis.given import feedback, outcome, turn
from tests.service.browser import browser, visitor  # noqa: F401
from tests.service.in_process import invoke, local_service
from tests.service.running import run_command
from tests.service.test_review_page import WORDINGS, cases, failure, group, items, press, ready, shown_item, start

pytestmark = pytest.mark.slow

LOOKUP = {"name": "find_order", "args": {"id": "A1"}, "result": {"final_sale": True}}
REFUND = {"name": "issue_refund", "args": {"id": "A1"}, "result": "done"}
LONG = {"name": "update_reservation_passengers"}
AGENTS = """
def old(request):
    return {"answer": "Your refund is on its way.", "tools": ["find_order", "issue_refund"]}

def apologetic(request):
    return {"answer": "It is not refundable, but I made an exception.", "tools": ["find_order", "issue_refund"]}

def fixed(request):
    return {"answer": "Sorry, a final sale is not refundable.", "tools": ["find_order"]}
"""


def corrected(agent):
    return [
        turn("s", agent=agent, question="退货要几天？", answer="7 天。"),
        feedback("correction", "s", "1", agent=agent, text="应该是 30 天"),
    ]


EVENTS = [
    turn(
        "s", agent="refund", question="Refund my order A1", answer="Your refund is on its way.", tools=[LOOKUP, REFUND]
    ),
    outcome("s", False, agent="refund"),
    *corrected("right"),
    *(event for agent in ("disputed", "typed", "weak", "draft") for event in failure(agent, "s", "Where is my order?")),
    *failure("tagged", "s", "Where is my order?", attributes={"tags": "old"}),
    *group("wordings"),
    *group("erased"),
    *(event for agent in ("stale", "long") for event in failure(agent, "s", "Cancel it", tools=[LOOKUP, REFUND, LONG])),
]


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with local_service(tmp_path_factory.mktemp("review"), review_budget=500) as running:
        assert running.client.post("/v1/events", content=json.dumps(EVENTS, default=str)).json()["rejected"] == []
        running.tick()
        yield running


@pytest.fixture
def page(browser, service):  # noqa: F811
    with visitor(browser, service.url, statuses=[422]) as opened:
        yield opened


@pytest.fixture
def other(browser, service):  # noqa: F811
    with visitor(browser, service.url) as opened:
        yield opened


def open_item(page, agent, item, name):
    page.context.add_cookies([{"name": "canaryloop_reviewer", "value": name, "domain": "127.0.0.1", "path": "/"}])
    page.goto(f"/review/items/{item}?agent={agent}")
    ready(page)


def write(page, text):
    page.keyboard.press("e")
    page.keyboard.type(text)
    page.keyboard.press("Escape")


def require_words(page, words):
    page.select_option("#expected_type", "keywords")
    page.get_by_label("Must include").fill(words)
    page.keyboard.press("Escape")


def test_a_wrong_refund_becomes_a_case_that_fails_the_old_agent_and_passes_the_fixed_one(page, service, tmp_path):
    start(page, "refund")
    require_words(page, "not refundable")
    page.get_by_role("radiogroup", name="issue_refund").get_by_label("Must not call").check()
    press(page, "c")
    (case,) = cases(service, "refund")
    assert (case["expected_tools"], case["forbidden_tools"]) == ([], ["issue_refund"])
    assert page.locator(".last-step .warn").count() == 0

    (tmp_path / "agents.py").write_text(AGENTS)
    invoke("cases", "pull", "--agent", "refund", "--url", service.url, cwd=tmp_path)
    failed = {}
    for name in ("old", "apologetic", "fixed"):
        run = ("--cases", "cases.jsonl", "--callable", f"agents:{name}", "--out", f"{name}.jsonl")
        run_command("regress", "run", *run, cwd=tmp_path)
        (attempt,) = read_run(tmp_path / f"{name}.jsonl").attempts
        failed[name] = [check.name for check in attempt.checks if check.status == "failed"]
    assert failed == {"old": ["keywords", "forbidden_tools"], "apologetic": ["forbidden_tools"], "fixed": []}
    assert invoke("regress", "diff", "old.jsonl", "fixed.jsonl", cwd=tmp_path).returncode == 0
    assert invoke("regress", "diff", "fixed.jsonl", "old.jsonl", cwd=tmp_path).returncode == 1


def test_good_keeps_the_agents_answer_and_not_the_users_wrong_correction(page, service):
    start(page, "right")
    press(page, "g")
    assert [case["expected"]["answer"] for case in cases(service, "right")] == ["7 天。"]


def test_a_confirmation_replaces_the_case_of_a_reviewer_who_kept_the_answer(page, other, service):
    start(page, "disputed")
    item = shown_item(page)
    press(page, "g")
    open_item(other, "disputed", item, "second")
    other.get_by_label("Right answer").fill("It arrives tomorrow.")
    other.keyboard.press("Escape")
    press(other, "c")
    assert [each["id"] for each in items(service, "disputed", "confirmed")] == [item]
    assert [case["expected"]["answer"] for case in cases(service, "disputed")] == ["It arrives tomorrow."]


def test_a_sentence_typed_after_e_is_the_expectation_and_e_alone_changes_nothing(page, service):
    start(page, "typed")
    write(page, "")
    press(page, "c")
    assert ["expected" in case for case in cases(service, "typed")] == [False]
    press(page, "z")
    write(page, "Delivery takes 3 days.")
    press(page, "c")
    assert [case["expected"]["answer"] for case in cases(service, "typed")] == ["Delivery takes 3 days."]


@pytest.mark.parametrize("criterion", ["", "Names the carrier"])
def test_the_answer_of_a_confirmed_sample_is_not_carried_over(page, service, criterion):
    agent = f"sample-{len(criterion)}"
    sampled = turn("s", agent=agent, question="Where is my order?", answer="Somewhere.\r\nMaybe. ")
    service.client.post("/v1/events", content=json.dumps(sampled, default=str))
    service.tick(30)
    start(page, agent)
    expect(page.get_by_label("Right answer")).to_have_value("Somewhere.\nMaybe. ")
    page.get_by_label("Criteria").fill(criterion)
    page.keyboard.press("Escape")
    press(page, "c")
    expected = {"type": "rubric", "criteria": [criterion], "evidence": []} if criterion else None
    assert [case.get("expected") for case in cases(service, agent)] == [expected]


def test_a_wording_that_is_split_off_after_confirming_leaves_the_case(page, service):
    start(page, "wordings")
    item = shown_item(page)
    page.keyboard.press("v")
    press(page, "c")
    (case,) = cases(service, "wordings")
    moved, kept = case["variations"]
    assert {case["question"], moved, kept} == set(WORDINGS)
    open_item(page, "wordings", item, "first")
    page.get_by_text("if these are not one failure").click()
    page.locator(f"[name=split_wording][value='{quote(moved)}']").check()
    page.get_by_role("button", name="Move to a new item").click()
    expect(page.get_by_text("The group is split.")).to_be_visible()
    assert [case["variations"] for case in cases(service, "wordings")] == [[kept]]


def test_a_case_that_the_failed_answer_passes_is_called_out_and_undo_brings_it_back_to_mend(page, service):
    start(page, "weak")
    require_words(page, "know")
    press(page, "c")
    expect(page.locator(".last-step .warn")).to_contain_text("tests nothing")
    press(page, "z")
    require_words(page, "tomorrow、明天")
    press(page, "c")
    assert page.locator(".last-step .warn").count() == 0
    assert [case["expected"]["include"] for case in cases(service, "weak")] == [["tomorrow", "明天"]]

    case_id = cases(service, "weak")[0]["case_id"]
    page.goto(f"/cases/{case_id}")
    expect(page.locator("#warning")).to_have_count(0)
    revision = service.client.get(f"/v1/cases/{case_id}").json()["revision"]
    edited = invoke("cases", "edit", case_id, "--revision", revision, "--exclude", "a、b", "--url", service.url)
    assert ("is one keyword" in edited.stderr, "tests nothing" in edited.stderr) == (True, True)
    page.reload()
    expect(page.locator("#warning")).to_contain_text("tests nothing")


def test_the_first_reviewers_cause_and_tags_outlast_a_second_confirmation(page, other, service):
    start(page, "draft")
    open_item(other, "draft", shown_item(page), "second")
    page.keyboard.press("1")
    page.get_by_label("Tags").fill("物流")
    page.keyboard.press("Escape")
    press(page, "c")
    other.keyboard.press("3")
    other.get_by_label("Tags").fill("thumbs_down, late")
    other.keyboard.press("Escape")
    write(other, "Tomorrow.")
    press(other, "c")
    (case,) = cases(service, "draft")
    assert (case["cause"], case["tags"], case["expected"]["answer"]) == ("data", ["物流", "late"], "Tomorrow.")
    expect(other.locator(".last-step")).to_contain_text("keeps what others chose before you for: cause")


def test_adding_a_tag_keeps_one_with_a_comma_and_one_added_meanwhile(page, service):
    start(page, "tagged")
    item = shown_item(page)
    press(page, "c")
    path = f"/v1/cases/{cases(service, 'tagged')[0]['case_id']}"
    service.client.patch(path, json={"by": "lead", "revision": 1, "tags": ["a, b"]})
    open_item(page, "tagged", item, "first")
    service.client.patch(path, json={"by": "lead", "revision": 2, "tags": ["a, b", "theirs"]})
    page.get_by_label("Tags").press("End")
    page.keyboard.type(", mine")
    page.keyboard.press("Escape")
    press(page, "c")
    assert [case["tags"] for case in cases(service, "tagged")] == [["a, b", "theirs", "mine"]]


def decide_elsewhere(service, item, **review):
    service.client.post(f"/v1/review/items/{item}/reviews", json={"reviewer": "other"} | review).raise_for_status()


def test_a_confirmation_takes_no_keyword_or_tool_from_an_answer_that_was_kept_meanwhile(page, service):
    start(page, "stale")
    kept = {"expected": {"type": "keywords", "include": ["know"]}, "expected_tools": ["issue_refund"], "tags": ["a"]}
    decide_elsewhere(service, shown_item(page), decision="dismissed", make_case=True, **kept)
    page.get_by_role("radiogroup", name="find_order").get_by_label("Must call").check()
    page.get_by_label("Tags").fill("b")
    require_words(page, "不能退款")
    press(page, "c")
    (case,) = cases(service, "stale")
    assert (case["expected"]["include"], case["expected_tools"]) == (["不能退款"], ["find_order"])
    assert set(case["tags"]) == {"a", "b"}


def test_a_sample_s_answer_is_not_carried_over_after_someone_else_confirmed_it_as_a_draft(page, service):
    sampled = turn("s", agent="sample-twice", question="Where is my order?", answer="Somewhere.")
    service.client.post("/v1/events", content=json.dumps(sampled, default=str))
    service.tick(30)
    start(page, "sample-twice")
    decide_elsewhere(service, shown_item(page), decision="confirmed")
    page.get_by_label("Criteria").fill("Names the carrier")
    page.keyboard.press("Escape")
    press(page, "c")
    (case,) = cases(service, "sample-twice")
    assert case["expected"] == {"type": "rubric", "criteria": ["Names the carrier"], "evidence": []}


def test_a_wording_that_was_erased_while_the_page_was_open_does_not_enter_the_case(page, service):
    start(page, "erased")
    detail = service.client.get(f"/v1/review/items/{shown_item(page)}").json()
    gone = next(each["question"] for each in detail["members"] if each["question"] != detail["shown"]["question"])
    for member in detail["members"]:
        if member["question"] == gone:
            RetentionService(service.runtime.store, service.runtime.settings).erase(
                "session", member["session_id"], "erased", "dpo"
            )
    service.tick()
    page.keyboard.press("v")
    press(page, "c")
    expect(page.get_by_role("alert")).to_contain_text("has left the item")
    press(page, "c")
    (case,) = cases(service, "erased")
    assert {case["question"], *case["variations"]} == set(WORDINGS) - {gone}


@pytest.mark.parametrize("width", [1360, 360])
def test_a_long_name_of_a_tool_is_shown_whole(page, width):
    page.set_viewport_size({"width": width, "height": 860})
    start(page, "long")
    name = page.get_by_role("radiogroup", name=LONG["name"]).locator("code")
    assert name.evaluate("name => name.scrollWidth <= name.clientWidth")
    assert page.evaluate("document.documentElement.scrollWidth") == width
