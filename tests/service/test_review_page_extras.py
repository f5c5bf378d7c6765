"""Second reviews, random samples and the budget, as the pages show them."""

import json
import re

import pytest

from canaryloop.clock import utc_now
from tests.analysis.given import feedback, turn
from tests.service.in_process import local_service


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    settings = {"second_review_share": 1, "review_budget": 2, "maturity_minutes": 0}
    events = [turn(f"good{n}", agent="quiet", question=f"Order {n}?", answer="Sent.", time=utc_now()) for n in range(2)]
    for agent, count in (("twice", 1), ("many", 3)):
        for n in range(count):
            events += [
                turn(f"s{n}", agent=agent, question=f"Order {n}?"),
                feedback("thumbs_down", f"s{n}", agent=agent),
            ]
    events += [
        turn("a", "1", agent="pushed", question="Where is order 7?", answer="Sorry, I can't help with that."),
        turn("a", "2", agent="pushed", question="That's not what I asked", answer="It was sent."),
    ]
    with local_service(tmp_path_factory.mktemp("extras"), **settings) as service:
        service.client.post("/v1/events", content=json.dumps(events, default=str))
        service.tick()
        assert service.client.get("/v1/review/items").json()["total"] == 5
        yield service.client


def as_reviewer(client, name):
    client.post("/review/name", data={"name": name})


def next_item(client, **query):
    return client.get("/review/next", params=query, follow_redirects=True)


def decide(client, page, **fields):
    shown = dict(re.findall(r'name="(session_id|turn_id)" value="(.*?)"', page.text))
    return client.post(str(page.url), data=shown | fields, follow_redirects=True)


def test_the_page_says_that_the_user_pushed_back_on_a_non_answer(client):
    as_reviewer(client, "reviewer-one")
    page = next_item(client, agent="pushed", reason="pushback").text
    assert "Queued because the user pushed back on the answer." in page
    assert re.search(r'badge bad">pushback</span>\s*<span class="badge">non-answer<', page)


def test_a_second_reviewer_sees_the_first_decision_only_after_their_own(client):
    as_reviewer(client, "reviewer-one")
    decide(client, next_item(client, agent="twice"), decision="dismissed", note="It was fine")
    as_reviewer(client, "reviewer-two")
    page = next_item(client, agent="twice")
    assert "second review" in page.text
    assert not re.search("reviewer-one|It was fine|>dismissed<", page.text)
    assert "reviewer-one has dismissed this item" in decide(client, page, decision="confirmed").text
    assert "It was fine" in client.get(str(page.url)).text


def test_a_sampled_answer_is_expected_if_it_is_kept_and_not_if_it_is_wrong(client):
    as_reviewer(client, "sampler")
    assert client.get("/v1/review/items?reason=sample").json()["total"] == 2
    page, untouched = next_item(client, agent="quiet"), {"expected_type": "rubric", "rubric_answer": "Sent."}
    assert "random sample" in page.text
    expected = {}
    for decision in ("kept", "confirmed"):
        item, page = page.url.path.split("/")[-1], decide(client, page, decision=decision, **untouched)
        cases = [json.loads(line) for line in client.get("/v1/cases?agent=quiet&status=all").text.splitlines()]
        expected[decision] = [
            case.get("expected", {}).get("answer") for case in cases if case["provenance"]["item"] == item
        ]
    assert expected == {"kept": ["Sent."], "confirmed": [None]}


def test_triage_stops_at_the_budget_and_can_go_on_past_it(client):
    as_reviewer(client, "keen")
    page = decide(client, decide(client, next_item(client, agent="many"), decision="dismissed"), decision="dismissed")
    assert "The weekly batch is done" in page.text
    assert "/review/items/" in next_item(client, agent="many", past_budget="true").url.path
