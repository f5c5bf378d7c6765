"""The command, the route and the page, against a running service."""

import json
import time

import jwt
import pytest

from canaryloop.phrases import counted
from canaryloop_client import Client
from tests.doctor.sent import HOSTILE, event, export, healthy, span
from tests.service.browser import browser, visitor  # noqa: F401
from tests.service.running import run_command, running_service, wait_until

pytestmark = pytest.mark.slow

SECRET, ORIGIN, WORDS = "s" * 32, "https://shop.example.com", "我的病历号"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with running_service(tmp_path_factory.mktemp("doctor")) as running:
        yield running


def ask(service, **query):
    return service.client.get("/v1/doctor", params=query).json()


def test_a_script_can_send_and_then_ask(service):
    def doctor(*arguments):
        return run_command("doctor", "--url", service.url, "--agent", "shop", *arguments)

    assert doctor().returncode == 3
    service.client.post("/v1/events", json=healthy("shop"))
    done = doctor()
    assert (done.returncode, done.stdout.splitlines()[-1].partition(":")[0]) == (0, "Healthy")
    service.client.post("/v1/events", json=event("outcome", "shop", completed="perhaps"))
    done = doctor("--json")
    assert (done.returncode, json.loads(done.stdout)["findings"][0]["subject"]) == (1, "invalid_value:completed")
    done = doctor("--last", "soon")
    assert (done.returncode, "a duration such as" in done.stderr) == (2, True)


@pytest.mark.parametrize("last", ["0s", "8d", "9" * 30 + "d", ""])
def test_a_wrong_span_of_time_is_named(service, last):
    assert service.client.get("/v1/doctor", params={"last": last}).status_code == 422


def test_names_are_only_text_in_a_terminal(service):
    service.client.post("/v1/events", json=event("turn", HOSTILE, version=HOSTILE, turn_id="1"))
    shown = run_command("doctor", "--url", service.url, "--agent", HOSTILE).stdout
    assert "\x1b" not in shown
    assert shown.splitlines()[-20].split(maxsplit=1)[1].strip() == HOSTILE.replace("\x1b", "\\x1b")


def test_fixes_are_worded_for_the_route_in_use(service):
    loop = Client("by-client", version="v1", url=service.url)
    with loop.turn("s", "Where is it?"):
        pass
    loop.close()
    service.client.post("/v1/events", json=event("turn", "by-events", version="v1", turn_id="1"))
    service.client.post("/v1/traces", json=export(span(1), name="by-opentelemetry", version="v1"))
    service.client.post("/api/public/otel/v1/traces", json=export(span(2), name="by-langfuse", version="v1"))
    words = {
        "client": "turn.set(",
        "events": '"model":',
        "opentelemetry": "stream_options",
        "langfuse": "usage_details",
    }
    for route, word in words.items():
        (fix,) = [f["fix"] for f in ask(service, agent=f"by-{route}")["findings"] if f["subject"] == "cost"]
        assert (fix["route"], word in fix["snippet"]) == (route, True)


def test_refusals_by_every_way_in_survive_a_restart_without_their_values(tmp_path):
    settings = {"browser_secret": SECRET, "browser_origins": json.dumps([ORIGIN])}
    claims = {"aud": "canaryloop-browser", "exp": time.time() + 600, "agent": "bi", "session_id": "s"}
    with running_service(tmp_path, **settings) as first:
        post = first.client.post
        post("/v1/traces", json=export(span(9) | {"attributes": []}))
        assert [finding["code"] for finding in ask(first)["findings"]] == ["no_agent_spans"]
        post(
            "/v1/events", json=[event("feedback", "bi", kind=WORDS), event("outcome", "bi", time=WORDS, completed=True)]
        )
        post("/v1/events", content=b"\x1f\x8b" + WORDS.encode())
        post("/v1/traces", json=export(span(1, {"gen_ai.usage.input_tokens": WORDS}), name="bi"))
        post("/v1/traces", content=b"\xff" + WORDS.encode())
        post("/api/public/scores", json=[{"name": "mood", "value": WORDS, "sessionId": "s"}])
        body = {"token": jwt.encode(claims, SECRET), "events": [{"kind": "copy", WORDS: 1}]}
        post("/v1/browser/events", json=body, headers={"Origin": ORIGIN})
        post("/v1/browser/events", json=body | {"token": WORDS}, headers={"Origin": ORIGIN})
        post("/v1/browser/events", json=body)
    with running_service(tmp_path) as second:
        diagnosis = ask(second)
    refused = [f for f in diagnosis["findings"] if f["code"] == "refused"]
    assert {(f["fix"]["route"], f["agent"], f["subject"], f["level"], f["count"]) for f in refused} == {
        ("events", "bi", "unknown_kind:kind", "problem", 1),
        ("events", "bi", "invalid_value:time", "problem", 1),
        ("events", None, "unreadable_body", "problem", 1),
        ("opentelemetry", "bi", "invalid_value:input_tokens", "problem", 1),
        ("opentelemetry", None, "unreadable_body", "problem", 1),
        ("langfuse", None, "bad_score", "problem", 1),
        ("browser", "bi", "invalid_value", "warning", 1),
        ("browser", None, "bad_token", "warning", 1),
        ("browser", None, "bad_origin", "warning", 1),
    }
    assert WORDS not in json.dumps(diagnosis, ensure_ascii=False)


def test_the_page_from_an_empty_install_to_trouble(browser, tmp_path):  # noqa: F811
    with running_service(tmp_path, overview_seconds=0.5) as service, visitor(browser, service.url) as page:
        page.goto("/")
        page.get_by_role("link", name="The doctor").click()
        assert "No turn has arrived" in page.inner_text("#summary")
        service.client.post("/v1/events", json=healthy("shop"))
        page.reload()
        assert page.inner_text("#summary").startswith("Healthy")
        page.screenshot(path=tmp_path / "healthy.png", full_page=True)

        tokens = {"model": HOSTILE, "input_tokens": 1, "output_tokens": 1}
        bad = [event("turn", HOSTILE, version=HOSTILE, turn_id="1", **tokens), event("outcome", HOSTILE)]
        bad += [event("feedback", HOSTILE, kind="thumbs_up", session_id=HOSTILE, turn_id="1")]
        bad += [event("turn", "shop", version="v2", session_id="s2", turn_id="1", cost_usd=0, question="?")]
        service.client.post("/v1/events", json=bad)
        service.client.post("/v1/traces", json=export(span(1), name="support"))
        wait_until(lambda: 'id="doctor"' in service.client.get("/").text, seconds=40, every=0.3)
        page.goto("/")
        page.screenshot(path=tmp_path / "overview.png")
        page.click("#doctor a")
        levels = page.locator(".finding .row > .badge:first-child").all_text_contents()
        assert levels == sorted(levels, key=["problem", "warning", "note"].index)
        assert set(levels) == {"problem", "warning", "note"}
        assert page.inner_text("#notes summary") == counted(levels.count("note"), "optional note")
        assert page.locator("[data-code=unpriced_model] li").text_content() == HOSTILE
        assert page.locator("main img").count() == 0
        for width in (1360, 360):
            page.set_viewport_size({"width": width, "height": 860})
            page.screenshot(path=tmp_path / f"{width}.png", full_page=True)
            page.click("#notes summary")
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            page.click("#notes summary")
        page.locator(".signals h2 a", has_text="销售").click()
        assert page.locator(".signals h2").all_text_contents() == [HOSTILE]
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
