"""Walks every route: it has a rule, and the rule holds on a running service."""

import json
import re
import time
from typing import NamedTuple
from unittest.mock import Mock

import pytest
from fastapi import FastAPI
from fastapi.routing import iter_route_contexts
from fastapi.testclient import TestClient
from starlette.routing import Mount

from canaryloop.service.http.access.routing import GuardedWrapper, enforce_rules, guarded_router
from canaryloop.service.http.access.rules import AccessRule
from canaryloop.service.http.app import create_app
from canaryloop.service.http.pages import chart_library
from canaryloop.service.http.pages.rendering import PageRoute
from canaryloop.settings import Settings
from tests.access.tokens import ROLES, bearer
from tests.regression.made_runs import made_run


class Entry(NamedTuple):
    method: str
    path: str
    is_page: bool
    rule: AccessRule

    @property
    def key(self):
        return f"{self.method} {self.path}"


def entries_of(app):
    """Yield each method of each route but for the last, which takes the requests that match no other."""
    for guarded in (each.original_route for each in iter_route_contexts(app.routes[:-1])):
        route = guarded.route if isinstance(guarded, GuardedWrapper) else guarded
        path, methods = (
            (f"{route.path}/{{path:path}}", {"GET"}) if isinstance(route, Mount) else (route.path, route.methods)
        )
        for method in sorted(methods - {"HEAD"}):
            yield Entry(method, path, isinstance(route, PageRoute), guarded.rule)


ENTRIES = list(entries_of(create_app(Mock(settings=Settings()))))
GUARDED = [entry for entry in ENTRIES if entry.rule.role]
HOLDERS = {
    "ingest": {"ingest", "admin"},
    "read": {"read", "review", "admin"},
    "review": {"review", "admin"},
    "release": {"release", "admin"},
    "admin": {"admin"},
}


def each(entries):
    return pytest.mark.parametrize("entry", entries, ids=lambda entry: entry.key)


def call(service, entry, own, token, *, names_agent=True, headers=None):
    """A request that makes sense for the route, about the things of `own`."""
    named = {"agent": own.agent} if names_agent else {}
    start = {"agent": own.agent, "control": own.control, "canary": own.canary}
    case = {"question": f"Another for {own.agent}?"}
    file = json.dumps(case | {"case_id": f"{own.agent}-imported"} | named)
    turn = {"type": "turn", "version": own.control, "session_id": "walk", "turn_id": "1", "time": time.time()}
    of_turn = {"session_id": f"{own.agent}0", "turn_id": "1"} | named
    sent = {
        "POST /v1/review/turns": {"json": of_turn},
        "POST /v1/review/turns/case": {"json": of_turn},
        "POST /review/turns": {"params": of_turn},
        "POST /v1/events": {"json": turn | {"agent": own.agent}},
        "GET /v1/compare": {"params": named | {"control": own.control, "canary": own.canary, "by": "scenario"}},
        "POST /v1/rollouts": {"json": start | {"name": own.rollout}},
        "POST /v1/rollouts/{name}/share": {"json": {"share": 0.5}},
        "POST /v1/rollouts/{name}/close": {"json": {"canary": own.canary if own.agent == "zebra" else "none"}},
        "POST /v1/rollouts/{name}/decision": {"json": {"verdict": "wait", "reason": "A walk."}},
        "POST /v1/flagger/{name}/start": {"json": {"metadata": start}},
        "POST /v1/flagger/{name}/close": {"json": {"metadata": {} if own.agent == "zebra" else {"canary": "none"}}},
        "POST /v1/review/next": {"json": named},
        "POST /v1/review/items/{item_id}/reviews": {"json": {"decision": "unsure"}},
        "POST /v1/review/items/{item_id}/split": {"json": {"sessions": ["none"]}},
        "POST /v1/case-imports": {"content": file, "headers": {"Content-Type": "application/json"}},
        "POST /v1/cases": {"json": case | named},
        "PATCH /v1/cases/{case_id:path}": {"json": {"revision": 1, "difficulty": "hard"}},
        "POST /v1/cases/{case_id:path}/retire": {"json": {"reason": "A walk."}},
        "POST /v1/cases/{case_id:path}/revert": {"json": {"to": 1}},
        "POST /v1/prefilled-tools/clear": {"json": named},
        "POST /v1/sql": {"json": {"query": "SELECT 1"}},
        "POST /v1/runs": {"json": made_run(own.run, {own.case: "P"}, agent=own.agent).model_dump(mode="json")},
        "POST /review/items/{item_id}": {"data": {"decision": "unsure"}},
        "POST /cases-import": {"files": {"file": ("cases.jsonl", file)}},
        "POST /cases-add": {"data": {"question": f"By the form of {own.agent}?"} | named},
        "POST /cases/{case_id:path}": {"data": {"action": "restore"}},
        "GET /v1/runs-diff": {"params": {"old": own.run, "new": own.run}},
        "GET /runs-diff": {"params": {"old": own.run, "new": own.run}},
    }.get(entry.key)
    if sent is None and entry.method == "DELETE":
        sent = {"params": named}
    elif sent is None and entry.method != "GET":
        sent = {} if entry.is_page else {"json": {}}
    elif sent is None:
        sent = {"params": named if entry.is_page or takes_agent(service, entry) else {}}
    headers = sent.pop("headers", {}) | (bearer(token) if token else {}) | (headers or {})
    return service.client.request(entry.method, path_of(entry, own), headers=headers, **sent)


def path_of(entry, own):
    parts = {"name": own.rollout, "item_id": own.item, "case_id": own.case, "run_id": own.run}
    parts["session"] = f"{own.agent}0"
    path = re.sub(r"{(\w+)(:path)?}", lambda found: parts.get(found[1], "absent"), entry.path)
    return path.replace("{rest:langsmith}", "datasets")


def takes_agent(service, entry, described={}):  # noqa: B006
    if not described:
        described |= service.client.get("/openapi.json").json()["paths"]
    parameters = (
        described.get(entry.path.replace("{session:path}", "{session}"), {}).get("get", {}).get("parameters", [])
    )
    return any(parameter["name"] == "agent" for parameter in parameters)


def test_a_route_without_a_rule_cannot_be_declared():
    with pytest.raises(TypeError, match="/v1/forgotten has no access rule"):
        guarded_router().get("/v1/forgotten")(lambda: None)


@pytest.mark.parametrize(
    "add",
    [
        lambda app: app.get("/forgotten")(lambda: None),
        lambda app: app.mount("/forgotten", FastAPI()),
        lambda app: app.add_route("/forgotten", lambda request: None),
    ],
    ids=["route", "mount", "plain route"],
)
def test_an_app_with_an_unguarded_route_or_mount_does_not_start(add):
    add(app := FastAPI(openapi_url=None))
    with pytest.raises(TypeError, match="/forgotten has no access rule"):
        enforce_rules(app, Mock())


def test_a_route_that_is_added_after_the_check_is_never_reached():
    app = create_app(Mock(settings=Settings()))
    app.get("/v1/forgotten")(lambda: None)
    assert TestClient(app, "http://127.0.0.1").get("/v1/forgotten").status_code == 404


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [("GET", "/v1/absent", 404), ("GET", "/a%0Ab", 404), ("PUT", "/v1/events", 405), ("GET", "/v1/rollouts/", 307)],
)
def test_only_a_known_caller_learns_that_a_request_matches_no_route(service, method, path, status):
    callers = [{}, bearer("ingest"), bearer("ingest") | {"Host": "a.example"}]
    assert [service.client.request(method, path, headers=each).status_code for each in callers] == [401, status, 403]


def test_a_caller_is_refused_before_its_body_or_query_is_validated(service, holdings):
    path = f"/v1/review/items/{holdings[1].item}/reviews?unknown=1"
    for token, status in [("unknown", 401), ("read", 403), ("review-ours", 404), ("review", 422)]:
        headers = bearer(token) | {"Content-Type": "application/json"}
        assert service.client.post(path, content="{", headers=headers).status_code == status


def test_no_route_that_records_a_name_takes_another_than_the_token_s(service, holdings):
    described = service.client.get("/openapi.json").json()
    checked = []
    # In a comparison's options, `by` is the field that makes segments.
    for entry in (each for each in GUARDED if each.method != "GET" and each.path != "/v1/rollouts"):
        operation = described["paths"].get(entry.path.replace(":path", ""), {}).get(entry.method.lower(), {})
        body = re.search(r"schemas/(\w+)", json.dumps(operation.get("requestBody")))
        fields = described["components"]["schemas"][body[1]].get("properties", {}) if body else {}
        sent = [{"json": {name: "another"}} for name in fields.keys() & {"by", "reviewer"}]
        sent += [
            {"params": {"by": "another"}, "json": {}}
            for each in operation.get("parameters", [])
            if each["name"] == "by"
        ]
        for each in sent:
            reply = service.client.request(entry.method, path_of(entry, holdings[0]), headers=bearer("admin"), **each)
            assert (reply.status_code, "cannot act as 'another'" in reply.text) == (403, True), entry.key
            checked.append(entry.key)
    assert len(checked) == 17


def test_only_these_routes_are_open_and_a_reader_can_change_nothing():
    assert {entry.path for entry in ENTRIES if not entry.rule.role} == {
        *("/healthz", "/readyz", "/sign-in", "/sign-out", "/static/{path:path}", "/v1/events/schema"),
        *("/openapi.json", "/docs", "/docs/oauth2-redirect", "/docs/assets/{path:path}"),
        *("/v1/browser/events", "/v1/browser/canaryloop.js", chart_library.ADDRESS),
    }
    posts = {entry.path for entry in GUARDED if entry.method != "GET" and entry.rule.role == "read"}
    assert posts == {"/v1/flagger/{name}/promote", "/v1/flagger/{name}/rollback"}


def test_the_role_release_reaches_only_these_routes_and_is_shown_no_conversation(service, holdings):
    replies = {entry.key: call(service, entry, holdings[0], "release") for entry in GUARDED}
    assert {key for key, reply in replies.items() if reply.status_code != 403} == {
        *("POST /v1/rollouts", "GET /v1/rollouts/{name}/gate"),
        *(f"POST /v1/rollouts/{{name}}/{action}" for action in ("share", "close")),
        *(f"POST /v1/flagger/{{name}}/{action}" for action in ("start", "promote", "rollback", "close")),
    }
    assert [key for key, reply in replies.items() if "Where is the" in reply.text] == []


@each([entry for entry in ENTRIES if not entry.rule.role and entry.method == "GET"])
def test_an_open_route_answers_a_stranger_and_names_no_agent(service, holdings, entry):
    reply = call(service, entry, holdings[0], None, names_agent=False)
    assert reply.status_code == (404 if "{path" in entry.path else 200)
    assert "zebra" not in reply.text


@each(GUARDED)
def test_a_route_refuses_strangers_and_other_roles(service, holdings, entry):
    for token in (None, "unknown"):
        reply = call(service, entry, holdings[0], token)
        assert (reply.status_code, reply.headers["www-authenticate"]) == (401, "Bearer")
        assert "hush-" not in reply.text
    for role in set(ROLES).difference(*map(HOLDERS.get, entry.rule.roles)):
        reply = call(service, entry, holdings[0], role)
        assert reply.status_code == 403
        assert f"needs the role {entry.rule.role}" in reply.text


@each(GUARDED)
def test_a_route_serves_its_role(service, holdings, entry):
    reply = call(service, entry, holdings[0], entry.rule.role)
    assert reply.status_code not in (401, 403, 500), reply.text
    assert reply.status_code != 404 or entry.path.endswith(("{rest:path}", "{rest:langsmith}", "/split")), reply.text


@each(GUARDED)
def test_a_token_for_one_agent_gets_its_own_and_sees_no_other(service, holdings, entry):
    for names_agent in (True, False):
        reply = call(service, entry, holdings[0], f"{entry.rule.role}-ours", names_agent=names_agent)
        if entry.rule.agent_check is None:
            assert (reply.status_code, "concerns all agents" in reply.text) == (403, True)
        else:
            assert reply.status_code not in (401, 403, 500), reply.text
            assert reply.status_code != 404 or entry.path.endswith(("{rest:path}", "{rest:langsmith}", "/split")), (
                reply.text
            )
        assert "zebra" not in reply.text
        assert holdings[1].item not in reply.text + reply.headers.get("location", "")


def test_a_token_for_one_agent_neither_reads_nor_changes_what_is_another_s(service, holdings):
    theirs = holdings[1]

    def state():
        paths = [f"/v1/rollouts/{theirs.rollout}", f"/v1/cases/{theirs.case}", f"/v1/runs/{theirs.run}"]
        paths += [f"/v1/review/items/{theirs.item}", "/v1/case-list?agent=zebra", "/v1/runs?agent=zebra"]
        return [service.client.get(path, headers=bearer("admin")).raise_for_status().json() for path in paths]

    before, served = state(), set()
    for entry in GUARDED:
        reply = call(service, entry, theirs, "admin-ours")
        if reply.status_code not in (403, 404) and "this token is for the agent 'ours' alone" not in reply.text:
            served.add(entry.key)
            assert "zebra" not in reply.text, entry.key
    assert state() == before
    # These were asked nothing about the other agent. The routes that take data are tested with the ways in.
    assert served == {
        *("POST /v1/traces", "POST /v1/logs", "POST /api/public/otel/v1/traces"),
        *("POST /api/public/scores", "POST /api/public/ingestion", "GET /api/public/projects"),
        "DELETE /api/public/scores/{score_id:path}",
        *("GET /info", "POST /runs", "POST /runs/batch", "POST /runs/multipart", "POST /otel/v1/traces"),
        *("POST /feedback", "PATCH /feedback/{feedback_id}", "DELETE /feedback/{feedback_id}"),
        *("PATCH /runs/{run_uuid}", "POST /sessions", "PATCH /sessions/{project_id}"),
        *("GET /v1/overview", "GET /v1/rollouts", "GET /", "GET /rollouts", "GET /review/name", "POST /review/name"),
    }


@each(
    [
        entry
        for entry in ENTRIES
        if (entry.method != "GET" or entry.rule.changes_state) and entry.path != "/v1/browser/events"
    ]
)
def test_no_change_is_taken_from_another_site_s_page(either, holdings, entry):
    for headers in ({"Sec-Fetch-Site": "cross-site"}, {"Sec-Fetch-Site": "same-site"}, {"Origin": "https://a.example"}):
        reply = call(either, entry, holdings[0], "admin", headers=headers)
        assert (reply.status_code, "another site" in reply.text) == (403, True)


@each(ENTRIES)
def test_no_route_answers_under_a_foreign_name(either, holdings, entry):
    reply = call(either, entry, holdings[0], "admin", headers={"Host": "a.example:8470"})
    assert (reply.status_code, "allowed_hosts" in reply.text) == (403, True)


def test_the_service_answers_to_its_own_names_and_to_none_that_only_looks_so(service):
    own = ["localhost:1", "a.localhost", "[::1]:8470", "10.1.2.3", "Canaryloop.Example.com.", "a.b.inside.example"]
    foreign = ["localhost.a.example", "127.0.0.1.a.example", "a.canaryloop.example.com", "notinside.example"]
    statuses = {name: service.client.get("/healthz", headers={"Host": name}).status_code for name in own + foreign}
    assert statuses == dict.fromkeys(own, 200) | dict.fromkeys(foreign, 403)
