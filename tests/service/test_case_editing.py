"""Editing a case on its page, in Chromium, and returning to a revision. Each test has a case of its own."""

import json

import pytest
from playwright.sync_api import expect

from tests.review.cases.samples import HOSTILE, case
from tests.service.browser import browser, visitor  # noqa: F401
from tests.service.in_process import invoke, local_service

in_chromium = pytest.mark.slow
KEYWORDS = {"type": "keywords", "include": ["7 天"], "exclude": ["无法"]}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with local_service(tmp_path_factory.mktemp("editing")) as running:
        yield running


@pytest.fixture
def editor(browser, service):  # noqa: F811
    """Return a function that opens a case's page in a browser of its own, with the editor's name typed."""
    with (
        visitor(browser, service.url, statuses=[409, 422]) as one,
        visitor(browser, service.url, statuses=[409]) as two,
    ):
        unused = [two, one]

        def open_case(case_id, name="lead"):
            page = unused.pop()
            page.goto(f"/cases/{case_id}")
            page.get_by_label("Your name").fill(name)
            return page

        yield open_case


def add(service, case_id, **fields):
    service.client.post("/v1/cases", json=case(case_id, **fields).record() | {"by": "first"}).raise_for_status()


def edit(service, case_id, **fields):
    sent = {"by": "other", "revision": stored(service, case_id)["revision"]} | fields
    service.client.patch(f"/v1/cases/{case_id}", json=sent).raise_for_status()


def retire(service, case_id):
    service.client.post(f"/v1/cases/{case_id}/retire", json={"by": "other", "reason": "Old."}).raise_for_status()


def stored(service, case_id):
    return service.client.get(f"/v1/cases/{case_id}").raise_for_status().json()


def press(page, button):
    with page.expect_navigation():
        page.get_by_role("button", name=button, exact=True).click()


def rows(locator):
    return [row.locator("th, td").all_inner_texts() for row in locator.locator("tbody tr").all()]


@in_chromium
def test_two_people_edit_different_parts_of_one_expectation_and_both_changes_stand(service, editor):
    add(service, "parts", expected=KEYWORDS)
    first, second = editor("parts", "甲"), editor("parts", "乙")
    first.get_by_label("Must include").fill("15 天")
    press(first, "Save")
    expect(first.get_by_role("status")).to_have_text("Saved as revision 2.")
    second.get_by_label("Must not include").fill("无法、抱歉")
    second.get_by_label("Note").fill("No apologies.")
    press(second, "Save")
    expect(second.get_by_role("alert")).to_contain_text("Press Save")
    assert rows(second.locator("#outdated")) == [["Must include", "7 天", "15 天"]]
    assert stored(service, "parts")["revision"] == 2
    press(second, "Save")
    saved = stored(service, "parts")
    assert saved["case"]["expected"] == {"type": "keywords", "include": ["15 天"], "exclude": ["无法", "抱歉"]}
    assert (saved["revised_by"], saved["note"]) == ("乙", "No apologies.")


@in_chromium
def test_a_true_conflict_shows_both_values_before_a_second_save_overrides_it(service, editor):
    add(service, "clash", expected={"type": "rubric", "answer": "Old.", "criteria": ["Polite"]})
    page = editor("clash")
    edit(service, "clash", expected={"type": "rubric", "answer": "Theirs.", "criteria": ["Polite", "Short"]})
    page.get_by_label("Right answer").fill("Mine.")
    press(page, "Save")
    assert rows(page.locator("#conflicts")) == [["Answer", "Theirs.", "Mine."]]
    edit(service, "clash", scenario="a third change")
    press(page, "Save")
    assert stored(service, "clash")["case"]["expected"]["answer"] == "Theirs."
    press(page, "Save")
    saved = stored(service, "clash")["case"]
    assert (saved["expected"]["answer"], saved["expected"]["criteria"]) == ("Mine.", ["Polite", "Short"])
    assert saved["scenario"] == "a third change"


@in_chromium
def test_a_part_that_the_other_editor_cleared_stays_cleared(service, editor):
    add(service, "cleared", expected={"type": "rubric", "answer": "Two\r\nlines.", "criteria": ["Polite"]})
    page = editor("cleared")
    edit(service, "cleared", expected={"type": "rubric", "criteria": ["Polite"]})
    page.get_by_label("Criteria").fill("Polite\nShort, too")
    press(page, "Save")
    expect(page.locator("#conflicts")).to_have_count(0)
    press(page, "Save")
    saved = stored(service, "cleared")["case"]["expected"]
    assert (saved["answer"], saved["criteria"]) == (None, ["Polite", "Short, too"])


@in_chromium
def test_restoring_saves_what_was_typed_also_if_the_case_was_retired_meanwhile(service, editor):
    add(service, "back")
    early = editor("back")
    retire(service, "back")
    early.get_by_label("Scenario").fill("typed before")
    press(early, "Save")
    expect(early.get_by_role("alert")).to_contain_text("Press Restore")
    press(early, "Restore")
    retire(service, "back")
    late = editor("back")
    late.get_by_label("Exact answer").fill("typed after")
    press(late, "Restore")
    expect(late.get_by_role("status")).to_have_text("Restored and saved as revision 5.")
    saved = stored(service, "back")
    assert (saved["status"], saved["case"]["scenario"]) == ("active", "typed before")
    assert saved["case"]["expected"]["answer"] == "typed after"


@in_chromium
@pytest.mark.parametrize(("typed", "theirs"), [("mine", None), (None, "theirs"), ("mine", "theirs")])
def test_retiring_keeps_what_was_typed_and_what_someone_else_changed(service, editor, typed, theirs):
    add(service, name := f"retire-{typed}-{theirs}")
    page = editor(name)
    page.get_by_label("Difficulty").fill(typed or "")
    page.get_by_text("Retire this case").click()
    page.get_by_label("Reason").fill("Asked no more.")
    if theirs:
        edit(service, name, scenario=theirs)
        press(page, "Retire")
        expect(page.get_by_role("alert")).to_contain_text("Press Retire")
        assert stored(service, name)["status"] == "active"
    press(page, "Retire")
    expect(page.get_by_role("status")).to_contain_text("Retired")
    saved = stored(service, name)
    assert (saved["status"], saved["note"]) == ("retired", "Asked no more.")
    assert (saved["case"]["difficulty"], saved["case"]["scenario"]) == (typed, theirs)


@in_chromium
def test_adding_to_a_list_leaves_its_other_items_as_they_were(service, editor):
    awkward = ["a, b", "保本、稳赚", "two\nlines", '"quoted"', "1,720", *HOSTILE]
    lists = dict.fromkeys(("tags", "variations"), awkward) | {"expected_tools": ["a,b"], "forbidden_tools": ["c;d"]}
    add(service, "lists", expected={"type": "keywords", "include": awkward}, **lists)
    before, page = stored(service, "lists")["case"], editor("lists")
    for label, more in [
        ("Tags", ", new"),
        ("Variations", "\nnew"),
        ("Must call", "，new"),
        ("Must not call", ", other"),
    ]:
        page.get_by_label(label).fill(page.get_by_label(label).input_value() + more)
    page.get_by_label("Must include").fill(page.input_value("#keywords_include") + "\nnew")
    press(page, "Save")
    after = stored(service, "lists")["case"]
    for name in ("tags", "variations", "expected_tools"):
        assert after[name] == [*before[name], "new"]
    assert after["forbidden_tools"] == ["c;d", "other"]
    assert after["expected"]["include"] == [*awkward, "new"]
    assert page.locator("main script, main img").count() == 0


@in_chromium
def test_saving_and_adding_say_so_and_so_does_a_save_with_no_change(service, editor):
    add(service, "said")
    page = editor("said")
    press(page, "Save")
    expect(page.get_by_role("status")).to_contain_text("nothing new to save")
    page.get_by_role("link", name="Add a case").click()
    page.get_by_label("Question", exact=True).fill("New?")
    press(page, "Add")
    expect(page.get_by_role("status")).to_have_text("Added as revision 1.")


@in_chromium
def test_the_history_shows_before_and_after_and_a_return_keeps_what_was_typed_in_it(service, editor):
    add(service, "history", expected=KEYWORDS)
    edit(service, "history", expected=KEYWORDS | {"include": ["15 天"]}, forbidden_tools=["issue_refund"])
    page = editor("history")
    assert rows(page.locator(".revision").first) == [
        ["Must include", "7 天", "15 天"],
        ["Must not call", "nothing", "issue_refund"],
    ]
    page.get_by_label("Scenario").fill("typed")
    page.locator(".revision > summary").last.click()
    press(page, "Return to revision 1")
    expect(page.get_by_role("status")).to_contain_text("saved as revision 4")
    first, _, typed, last = stored(service, "history")["revisions"]
    assert (last["case"], last["note"]) == (first["case"], "Returned to revision 1.")
    assert typed["case"]["scenario"] == "typed"


@in_chromium
def test_a_form_from_before_an_erasure_does_not_bring_the_text_back(service, editor):
    origin = {"agent": "bi", "session_id": "to-erase"}
    made = case("quoting", question="My card is 4242?", provenance={"session_id": "to-erase", "turn_id": "1"})
    service.client.post("/v1/case-imports?by=lead", json=[made.record()]).raise_for_status()
    turn = {"type": "turn", "version": "a", "turn_id": "1", "time": 1_700_000_000, "question": made.question}
    service.client.post("/v1/events", json=origin | turn).raise_for_status()
    service.tick()
    page = editor("quoting")
    service.client.delete("/v1/sessions/to-erase?agent=bi").raise_for_status()
    page.get_by_label("Scenario").fill("typed")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("erased while your form was open")
    assert "4242" not in page.content()
    press(page, "Restore")
    expect(page.get_by_role("button", name="Return to revision", include_hidden=True)).to_have_count(0)
    assert "4242" not in json.dumps(stored(service, "quoting"))


def test_the_command_shows_before_and_after_and_reverts(service):
    def command(*arguments):
        return invoke("cases", *arguments, "--url", service.url)

    add(service, "terminal", expected=KEYWORDS, expected_tools=["look_up"])
    edit(service, "terminal", expected=KEYWORDS | {"include": ["15 天"]}, forbidden_tools=["issue_refund"])
    shown = command("show", "terminal").stdout
    assert 'expected_tools (must call): ["look_up"]\nforbidden_tools (must not call): ["issue_refund"]\n' in shown
    assert 'Revision 2 changed:\n  expected.include\n    before: ["7 天"]\n    after:  ["15 天"]\n' in shown
    assert "is at revision 2, not 1" in command("revert", "terminal", "--to", 1, "--revision", 1).stderr
    assert "has no revision 9. Its latest is 2." in command("revert", "terminal", "--to", 9).stderr
    assert command("revert", "terminal", "--to", 1).stdout == "Reverted terminal, active at revision 3.\n"
    assert command("revert", "terminal", "--to", 1).stdout == "Nothing changed: terminal, active at revision 3.\n"
    first, _, last = stored(service, "terminal")["revisions"]
    assert last["case"] == first["case"]
    retire(service, "terminal")
    assert "Restore it before you revert it" in command("revert", "terminal", "--to", 2).stderr
