"""Signing in, reviewing, and other sites' pages, in Chromium. Every name under .test leads to loopback."""

import json
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.access.tokens import bearer, secret
from tests.service.browser import chromium, visitor
from tests.service.traffic import lines, turn

pytestmark = pytest.mark.slow

# Over plain HTTP, a browser sends Sec-Fetch-Site to loopback's address, and only Origin to a name.
each_name = pytest.mark.parametrize("name", ["127.0.0.1", "canaryloop.test"])


@pytest.fixture(scope="module")
def browser():
    with chromium("--host-resolver-rules=MAP *.test 127.0.0.1") as launched:
        yield launched


@contextmanager
def another_site(folder, html):
    (folder / "index.html").write_text(html)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def sign_in(page, token):
    page.get_by_label("Token").fill(secret(token))
    with page.expect_navigation():
        page.keyboard.press("Enter")


@each_name
def test_a_reviewer_signs_in_reviews_under_that_name_and_signs_out(browser, service, holdings, name):
    def read(path):
        return service.client.get(path, headers=bearer("read")).raise_for_status()

    agent, url = f"at-{name}", service.url.replace("127.0.0.1", name)
    failed = turn(0, agent, question="Where is my order?", answer="No idea.", time=time.time() - 60)
    vote = {key: failed[key] for key in ("agent", "session_id", "turn_id", "time")}
    events = lines([failed, vote | {"type": "feedback", "kind": "thumbs_down"}])
    service.client.post("/v1/events", content=events, headers=bearer("ingest")).raise_for_status()
    service.tick()
    (item,) = read(f"/v1/review/items?agent={agent}").json()["items"]

    with visitor(browser, url, statuses=[401, 403]) as page:
        page.goto(f"/review?agent={agent}")
        for token, refusal in [("unknown", "not one of"), ("ingest", "need the role read")]:
            sign_in(page, token)
            expect(page.get_by_role("alert")).to_contain_text(refusal)
        sign_in(page, "review")
        assert (page.url, page.evaluate("document.cookie")) == (f"{url}/review?agent={agent}", "")
        page.get_by_role("button", name="Start triage").click()
        page.select_option("#expected_type", "exact")
        page.get_by_label("Exact answer").fill("On its way.")
        page.wait_for_selector("body[data-ready]")
        page.get_by_role("button", name="Confirm failure").click()
        expect(page.get_by_role("status")).to_contain_text("Confirmed")
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
        assert page.goto("/review").status == 401

    assert [each["reviewer"] for each in read(f"/v1/review/items/{item['id']}").json()["reviews"]] == ["review"]
    case = json.loads(read(f"/v1/cases?agent={agent}").text)
    assert '"revised_by":"review"' in read(f"/v1/cases/{case['case_id']}").text


def test_a_reader_for_one_agent_sees_its_conversations_and_cannot_review(browser, service, holdings):
    with visitor(browser, service.url, statuses=[401, 404]) as page:
        page.goto(f"/review/items/{holdings[0].item}")
        sign_in(page, "read-ours")
        expect(page.get_by_text("Reviewing needs the role review.")).to_be_visible()
        assert "Where is the ours order" in page.content()
        assert page.goto(f"/review/items/{holdings[1].item}").status == 404
        assert "zebra" not in page.content()


@each_name
def test_another_site_s_form_changes_nothing_even_for_one_who_is_signed_in(browser, either, name, tmp_path):
    """The other site differs by its port alone, so the browser sends the cookie."""
    url = either.url.replace("127.0.0.1", name)
    form = f'<form method="post" action="{url}/cases-add"><input name="question" value="Planted?"><button>Go</button>'
    with another_site(tmp_path, form) as port, browser.new_context() as context:
        page = context.new_page()
        if page.goto(url).status == 401:
            sign_in(page, "admin")
        page.goto(f"http://{name}:{port}/")
        with page.expect_navigation() as sent:
            page.get_by_role("button").click()
        assert (sent.value.status, "another site" in page.content()) == (403, True)
    assert "Planted" not in either.client.get("/v1/case-list", headers=bearer("read")).raise_for_status().text


def test_a_name_that_another_site_points_at_the_service_reads_nothing(browser, either):
    with browser.new_context() as context:
        reply = context.new_page().goto(f"{either.url.replace('127.0.0.1', 'rebound.test')}/v1/rollouts")
        assert (reply.status, "allowed_hosts" in reply.text()) == (403, True)
