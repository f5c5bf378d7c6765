"""Items that open again, and forms that outlive what they showed."""

import html
import json
import re

import pytest

from canaryloop.clock import utc_now
from tests.analysis.given import CANARY, turn
from tests.review.failing import disliked, many
from tests.service.in_process import invoke, local_service

BADGES = ("came back", "new in canary", "reopened", "random sample")


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with local_service(tmp_path_factory.mktemp("rounds"), maturity_minutes=0) as running:
        running.client.post("/review/name", data={"name": "first"})
        send(running, "sampled", [turn("s", question="Order 1?", time=utc_now())])
        send(running, "canary", [*disliked("old", "Where is order 7?"), *disliked("new", minute=5, version=CANARY)])
        for agent in ("plain", "back", "grown", "late", "edited"):
            send(running, agent, disliked("s"))
        yield running


def send(service, agent, events):
    body = json.dumps([event | {"agent": agent} for event in events], default=str)
    assert service.client.post("/v1/events", content=body).json()["rejected"] == []


def open_item(service, agent, **query):
    service.tick(only=("settle", "queue"))
    return service.client.get("/v1/review/items", params={"agent": agent} | query).json()["items"][0]["id"]


def form_of(service, item):
    """The text fields of the item's page, as a browser would post them."""
    inputs = re.findall(r"<input [^>]*>", service.client.get(f"/review/items/{item}").text)
    fields = [dict(re.findall(r'(\w+)="([^"]*)"', each)) for each in inputs]
    texts = [each for each in fields if each.get("type") not in ("radio", "checkbox")]
    return {each["name"]: html.unescape(each.get("value", "")) for each in texts}


def decide(service, item, decision, form=None):
    return service.client.post(f"/review/items/{item}", data=(form or form_of(service, item)) | {"decision": decision})


def test_each_badge_is_on_its_own_item_in_the_queue_and_on_its_page(service):
    decide(service, open_item(service, "back"), "confirmed")
    decide(service, open_item(service, "grown"), "dismissed")
    send(service, "back", disliked("later", minute=5, version=CANARY))
    send(service, "grown", many(5))
    expected = {
        "plain": [],
        "back": ["came back"],
        "canary": ["new in canary"],
        "grown": ["reopened"],
        "sampled": ["random sample"],
    }
    for agent, badges in expected.items():
        query = {"reason": "sample"} if agent == "sampled" else {}
        item = open_item(service, agent, **query)
        for path in (f"/review/items/{item}", "/review"):
            page = service.client.get(path, params={"agent": agent} | query).text
            assert [each for each in re.findall(r'class="badge \w+">(.*?)<', page) if each in BADGES] == badges


def test_a_form_or_command_of_an_earlier_round_leaves_the_comeback_open(service):
    item = open_item(service, "late")
    form = form_of(service, item)
    decide(service, item, "confirmed", form)
    send(service, "late", disliked("later", minute=5, version=CANARY))
    open_item(service, "late")
    assert [decide(service, item, each, form).status_code for each in ("confirmed", "dismissed")] == [303, 409]
    command = ("review", "dismiss", item, "--reviewer", "first", "--url", service.url, "--round")
    assert "opened again" in invoke(*command, 1).stderr
    assert service.client.get(f"/v1/review/items/{item}").json()["item"]["came_back"]
    assert "is dismissed" in invoke(*command, 2).stdout


def test_the_form_shows_an_edit_by_hand_and_an_older_form_does_not_undo_it(service):
    item = open_item(service, "edited")
    first = form_of(service, item) | {"scenario": "typed"}
    decide(service, item, "confirmed", first)
    decide(service, item, "confirmed", first)
    older = form_of(service, item)
    case_id = service.client.get(f"/v1/review/items/{item}").json()["draft"]["case_id"]
    edit = {"by": "editor", "revision": 1, "scenario": "edited"}
    service.client.patch(f"/v1/cases/{case_id}", json=edit).raise_for_status()
    assert (older["scenario"], form_of(service, item)["scenario"]) == ("typed", "edited")
    assert f'href="/cases/{case_id}"' in service.client.get(f"/review/items/{item}").text
    decide(service, item, "confirmed", older | {"cause": "tool"})
    case = service.client.get(f"/v1/cases/{case_id}").json()["case"]
    assert (case["scenario"], case["cause"]) == ("edited", "tool")
