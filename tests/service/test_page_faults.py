"""What holds on every page, in Chromium: origins, times, coverage, readers, errors and the ends of lists."""

import re
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from canaryloop.retention.expiry import expire_numbers, expire_text
from canaryloop.service.http.pages.templating import session_link
from tests.access.tokens import SETTING, bearer
from tests.regression.made_runs import made_run
from tests.review.cases.samples import HOSTILE, case
from tests.service.browser import browser, visitor  # noqa: F401
from tests.service.in_process import local_service
from tests.service.traffic import lines

pytestmark = pytest.mark.slow

NOW = datetime.now(UTC)
ODD_IDS = ["..", ".", "a/../b", "会话 #1?x=%2F&id=2", "back\\slash", "two\nlines", HOSTILE[0]]


def failure(agent, session_id, question="Can I get a refund?", minutes=60):
    common = {"agent": agent, "session_id": session_id, "turn_id": "2", "user_id": session_id}
    common["time"] = (NOW - timedelta(minutes=minutes)).timestamp()
    said = {"type": "turn", "version": "a", "question": question, "answer": f"Answer in {session_id}."}
    hello = {"turn_id": "1", "time": common["time"] - 300, "question": "Hello", "answer": "Hi."}
    return [common | said | hello, common | said, common | {"type": "feedback", "kind": "thumbs_down"}]


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    settings = {"tokens": SETTING, "review_time_zone": "Asia/Shanghai", "other_requests_per_second": 100_000}
    with local_service(tmp_path_factory.mktemp("pages"), review_sample=0, **settings) as running:
        running.client.headers.update(bearer("admin"))
        events = [*failure("retracted", "voted"), *failure("erased", "gone"), *failure("ours", "read")]
        # Only the first questions of sessions are grouped into one item.
        events += [*failure("split", "older", minutes=90)[1:], *failure("split", "newer")[1:]]
        events += failure("split", "other", minutes=70)[1:]
        events += failure("zebra", "theirs")
        events += failure("expired", "ancient", minutes=100 * 1440)
        events += [event for name in ODD_IDS for event in failure("odd", name)]
        send(running, events)
        yield running


@pytest.fixture
def page(browser, service):  # noqa: F811
    with signed_in(browser, service, "review") as opened:
        yield opened


def signed_in(browser, service, token):  # noqa: F811
    return visitor(browser, service.url, statuses=[403, 404, 405, 410, 422], extra_http_headers=bearer(token))


def send(service, events):
    assert service.client.post("/v1/events", content=lines(events)).json()["rejected"] == []
    service.tick()


def post(service, path, **body):
    return service.client.post(path, json=body).raise_for_status().json()


def store(service, *cases):
    service.client.post("/v1/case-imports", json=[each.record() for each in cases]).raise_for_status()


def promote(service, agent, **review):
    """Confirm the agent's only item, and return its id and the path of its case's page."""
    (item,) = service.client.get(f"/v1/review/items?agent={agent}").json()["items"]
    post(service, f"/v1/review/items/{item['id']}/reviews", decision="confirmed", **review)
    (listed,) = service.client.get(f"/v1/case-list?agent={agent}").json()["cases"]
    return item["id"], f"/cases/{listed['case']['case_id']}"


def open_origin(page, path):
    page.goto(path)
    with page.expect_navigation():
        page.locator("#origin").click()


def test_the_origin_opens_the_case_s_own_conversation_also_after_a_split(service, page):
    item, path = promote(service, "split", session_id="older")
    page.goto(path)
    page.get_by_role("link", name=item, exact=True).click()
    expect(page.locator("#failing")).to_contain_text("Answer in older.")
    post(service, f"/v1/review/items/{item}/split", sessions=["other"])
    open_origin(page, path)
    expect(page.locator("#failing")).to_contain_text("Answer in older.")
    # The session that a decision rests on can move only once that is undone.
    service.runtime.review_service.undo(item, "admin")
    post(service, f"/v1/review/items/{item}/split", sessions=["older"])
    open_origin(page, path)
    expect(page.locator("#failing")).to_contain_text("Answer in older.")
    assert (page.locator(".turn").count(), page.locator("#review").count()) == (1, 0)
    page.get_by_role("link", name="Back to where you were").click()
    expect(page.get_by_text("does not have this conversation now")).to_be_visible()


def test_the_origin_opens_after_the_vote_was_retracted(service, page):
    item, path = promote(service, "retracted")
    send(service, [failure("retracted", "voted", minutes=59)[-1] | {"kind": "retract"}])
    assert service.client.get(f"/review/items/{item}").status_code == 409
    open_origin(page, path)
    expect(page.locator("#failing")).to_contain_text("Answer in voted.")
    page.goto(path)
    expect(page.get_by_role("link", name=item, exact=True)).to_have_count(0)


def test_an_expired_origin_says_so(service, page):
    store(service, case("old", agent="expired", provenance={"session_id": "ancient", "turn_id": "2"}))
    for expire, said in [(expire_text, "text of this conversation has"), (expire_numbers, "This conversation has")]:
        expire(service.runtime.store, service.runtime.settings, NOW - timedelta(days=50), datetime.now(UTC))
        open_origin(page, "/cases/old")
        expect(page.get_by_role("status")).to_contain_text(f"{said} expired")


def test_an_erased_origin_says_so(service, page):
    _, path = promote(service, "erased")
    open_origin(page, path)
    service.client.delete("/v1/users/gone?agent=erased").raise_for_status()
    assert page.reload().status == 410
    expect(page.get_by_role("status")).to_contain_text("This conversation was erased")
    page.goto(path)
    expect(page.get_by_text("It was erased.")).to_be_visible()


def test_a_session_s_id_may_hold_any_character(page):
    for name in ODD_IDS:
        page.goto(session_link(name, "odd", "2"))
        assert page.locator("#failing .said.agent p").text_content() == f"Answer in {name}."
        assert page.locator("main script").count() == 0
    assert page.goto(f"/sessions/{quote(HOSTILE[0], safe='')}?turn_id=9").status == 200
    expect(page.get_by_role("status")).to_have_text("This session has no turn 9.")


def test_a_token_for_one_agent_opens_only_its_sessions(browser, service):  # noqa: F811
    with signed_in(browser, service, "read-ours") as page:
        paths = ["/sessions/read", "/sessions/theirs", "/sessions/theirs?agent=zebra", "/sessions/-?id=theirs"]
        assert [page.goto(path).status for path in paths] == [200, 404, 403, 404]
        expect(page.get_by_role("status")).to_contain_text("not stored here")


def test_langsmith_s_sdk_is_still_told_that_its_projects_are_not_served(service):
    reply = service.client.get("/sessions/read", headers=bearer("ingest") | {"User-Agent": "langsmith-py/0.4"})
    assert (reply.status_code, "LANGSMITH_ENDPOINT" in reply.json()["detail"]) == (404, True)


def test_every_time_on_every_page_names_its_zone(service, page):
    item, path = promote(service, "zebra")
    post(service, "/v1/rollouts", name="zoned", agent="zebra", control="a", canary="b")
    run = made_run("zoned", {path.removeprefix("/cases/"): "P"}, agent="zebra")
    post(service, "/v1/runs", **run.model_dump(mode="json"))
    service.tick()
    zoned = ["/review", f"/review/items/{item}", "/cases", path, "/runs", "/sessions/theirs"]
    for address, zone in dict.fromkeys(zoned, " UTC+08:00").items() | {
        ("/rollouts/zoned", " UTC"),
        ("/doctor", " UTC"),
    }:
        page.goto(address)
        assert set(re.findall(r"\d{4}-\d\d-\d\d \d\d:\d\d( UTC[+\d:]*)?", page.text_content("main"))) == {zone}, address


def test_as_it_stood_at_reads_the_zone_that_is_shown_and_the_export_follows(service, page):
    store(service, case("early", agent="stood"))
    service.clock.ahead += timedelta(minutes=2)
    store(service, case("late", agent="stood"))
    page.goto("/cases?agent=stood")
    shown = page.locator("tbody tr", has_text="early").locator("td:last-child .nowrap").inner_text()
    for typed in (shown, shown.removesuffix(" UTC+08:00")):
        page.get_by_label("As it stood at in Asia/Shanghai").fill(typed)
        with page.expect_navigation():
            page.get_by_role("button", name="Apply").click()
        assert page.locator("tbody a").all_inner_texts() == ["What of early?"]
        expect(page.get_by_text(f"as they stood at {shown}")).to_be_visible()
        exported = service.client.get(page.get_by_role("link", name="JSON Lines").get_attribute("href"))
        assert exported.json()["case_id"] == "early"


def test_coverage_counts_every_draft_and_shows_thin_strata_on_a_phone(service, page):
    drafts = [
        case(f"draft-{n}", agent="thin", expected=None, scenario=name) for n, name in enumerate(["售后", None, None])
    ]
    store(service, case("only", agent="thin", scenario="售后"), *drafts)
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto("/cases-coverage?agent=thin")
    tables = page.locator(".coverage").all()
    assert [sum(map(int, table.locator("td:nth-child(3)").all_inner_texts())) for table in tables] == [3, 3, 3]
    expect(page.locator(".thin")).to_contain_text("1 of the 5 cases wanted")
    expect(page.locator(".thin")).to_be_in_viewport(ratio=1)
    assert [table.evaluate("card => card.scrollWidth <= card.clientWidth") for table in tables] == [True] * 3


def test_a_reader_sees_the_case_and_nothing_to_edit_it_with(browser, service):  # noqa: F811
    item, path = promote(service, "ours", expected={"type": "keywords", "include": ["7 天"]})
    service.client.patch(f"/v1{path}", json={"revision": 1, "forbidden_tools": ["issue_refund"]}).raise_for_status()
    with signed_in(browser, service, "read") as page:
        for address in ("/cases", "/cases-coverage", "/review", f"/review/items/{item}", path):
            page.goto(address)
            editing = "form[method=post], [formaction], [form=case], [href^='/cases-add'], [href^='/cases-import']"
            assert page.locator("main").locator(editing).count() == 0, address
        expect(page.get_by_label("The case")).to_contain_text(
            re.compile(r"Must include\s*7 天.*Must not call\s*issue_refund", re.S)
        )


def test_an_error_page_leads_back_to_where_the_reader_was(service, page):
    page.goto("/cases?status=draft&agent=thin")
    page.get_by_label("As it stood at").fill("yesterday")
    page.get_by_role("button", name="Apply").click()
    expect(page.get_by_role("alert")).to_contain_text("should be a time such as")
    page.get_by_role("link", name="Back to where you were").click()
    expect(page).to_have_url(f"{service.url}/cases?status=draft&agent=thin")
    for address, back in [
        ("/cases/absent", "/cases"),
        ("/runs-diff", "/runs"),
        ("/digest?week=x", "/digest"),
        ("/review/items/absent/undo", "/review"),
        ("/no-such-page", "/"),
    ]:
        page.goto(address)
        assert page.get_by_role("link", name="Back to the").get_attribute("href") == back


@pytest.mark.parametrize(
    "address", ["/cases?status=active", "/review?view=open", "/review?view=week", "/runs?agent=zebra"]
)
def test_a_page_past_the_end_says_so_and_leads_to_the_last(service, page, address):
    page.goto(f"{address}&page=7")
    expect(page.locator("main")).to_contain_text("There is no page 7. The list has 1 page.")
    page.get_by_role("link", name="Go to the last page").click()
    expect(page).to_have_url(f"{service.url}{address}&page=1")
    expect(page.get_by_text("Past the end")).to_have_count(0)
