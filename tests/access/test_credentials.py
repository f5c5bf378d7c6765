"""A trusted proxy's header, a sign-in's cookie, and secrets that are sent in the wrong way."""

from datetime import timedelta

import httpx2
import jwt
import pytest
from starlette.datastructures import Headers

from canaryloop.clock import utc_now
from canaryloop.service.http.access.credentials import COOKIE, Credentials
from canaryloop.settings import Settings
from tests.access.tokens import PROXY_ADDRESS, TOKENS, bearer, secret


@pytest.fixture
def proxy(service, holdings):
    """Its connections come from the proxy's address."""
    with httpx2.Client(base_url=service.url, transport=httpx2.HTTPTransport(local_address=PROXY_ADDRESS)) as client:
        yield client


def add_case(client, headers, **fields):
    return client.post("/v1/cases", json={"question": "By the proxy?", "agent": "ours"} | fields, headers=headers)


def test_the_header_is_believed_from_the_proxy_alone(service, proxy):
    named = {"X-User": "anyone@example.com"}
    assert proxy.get("/v1/rollouts", headers=named).status_code == 200
    for claim in ({}, {"X-Forwarded-For": PROXY_ADDRESS}, {"Forwarded": f"for={PROXY_ADDRESS}"}):
        assert service.client.get("/v1/rollouts", headers=named | claim).status_code == 401


@pytest.mark.parametrize("names", [[], [""], ["a" * 201], ["made-up", "anyone"]])
def test_the_proxy_must_name_exactly_one_user(proxy, names):
    assert proxy.get("/v1/rollouts", headers=[("X-User", name) for name in names]).status_code == 401


def test_the_proxy_s_user_has_the_roles_and_agent_of_the_settings_and_is_recorded(proxy):
    lead = {"X-User": "质检@example.com".encode()}
    assert add_case(proxy, {"X-User": "anyone"}).status_code == 403
    assert add_case(proxy, lead, agent="zebra").status_code == 403
    add_case(proxy, lead, case_id="by-proxy").raise_for_status()
    assert '"revised_by":"质检@example.com"' in proxy.get("/v1/cases/by-proxy", headers=lead).text
    page = proxy.get("/", headers=lead).text
    assert ("质检@example.com" in page, "zebra" in page, "Sign out" in page) == (True, False, False)


def test_a_token_wins_over_the_header_and_the_proxy_s_own_is_passed_over(proxy):
    named = {"X-User": "anyone"}
    assert proxy.get("/v1/rollouts", headers=named | bearer("ingest")).status_code == 403
    assert proxy.get("/v1/rollouts", headers=named | bearer("of-the-proxy")).status_code == 200


def who(cookie, tokens=TOKENS):
    return Credentials(Settings(tokens=tokens)).identify(Headers({"cookie": f"{COOKIE}={cookie}"}), None).name


def test_a_sign_in_works_on_any_front_end_until_its_token_ends_or_a_week_is_over():
    def made(days_ago):
        return Credentials(Settings(tokens=TOKENS), lambda: utc_now() - timedelta(days_ago)).cookie_for("read")

    assert (who(made(6.9)), who(made(7.1))) == ("read", None)
    assert who(made(0), TOKENS | {"read": TOKENS["read"] | {"secret": secret("changed")}}) is None
    assert who(made(0), {"admin": TOKENS["admin"]}) is None


def test_a_cookie_cannot_be_made_up_or_turned_into_another_s():
    claims = {"sub": "admin", "exp": utc_now() + timedelta(1)}
    head, _, signature = Credentials(Settings(tokens=TOKENS)).cookie_for("read").split(".")
    unsigned = jwt.encode(claims, None, "none")
    for cookie in (unsigned, f"{head}.{unsigned.split('.')[1]}.{signature}", secret("admin"), "a.b.c", "é", ""):
        assert who(cookie) is None


def test_signing_in_leads_to_no_other_site_and_sets_a_cookie_that_scripts_cannot_read(service):
    with httpx2.Client(base_url=service.url, trust_env=False) as client:
        for then in ("//a.example", "https://a.example", "/\\a.example", "/\t/a.example"):
            origin = {"Origin": "https://canaryloop.example.com"}
            reply = client.post("/sign-in", data={"token": secret("read"), "then": then}, headers=origin)
            assert (reply.status_code, reply.headers["location"]) == (303, "/")
    assert {"HttpOnly", "Secure", "SameSite=lax"} <= set(reply.headers["set-cookie"].split("; "))
    assert "hush-" not in reply.headers["set-cookie"]


def test_a_secret_that_is_sent_wrongly_is_neither_repeated_nor_logged_nor_stored(service, holdings):
    right, client = secret("admin"), service.client
    start = {"agent": "ours", "control": "a", "canary": "b", "token": right}
    replies = [
        client.get("/v1/rollouts", headers={"Authorization": right}),
        client.get("/v1/rollouts", headers={"Authorization": f"Basic {right}"}),
        client.get("/v1/rollouts", headers={"Authorization": f"Bearer {right}\xff".encode("latin-1")}),
        client.get("/v1/rollouts", params={"token": right}),
        client.get("/v1/rollouts", auth=(right, "")),
        client.post("/sign-in", data={"token": f"{right}x"}),
        client.post("/sign-in", data={"token": secret("ingest")}),
        client.post("/v1/flagger/hook/start", json={"metadata": start | {"token": f"{right}x"}}),
        client.post("/v1/flagger/hook/start", json={"metadata": start | {"token": [right]}}, headers=bearer("admin")),
        client.post("/v1/flagger/hook/start", json={"metadata": start | {"canry": "b"}}),
        client.post("/v1/flagger/hook/start", json={"metadata": start, "phase": 1}),
        client.post("/v1/flagger/hook/start", json={"metadata": start}),
        client.get("/v1/rollouts/hook/history", headers=bearer("admin")),
    ]
    assert [reply.status_code for reply in replies] == [401] * 6 + [403, 401, 422, 422, 422, 200, 200]
    assert [reply.text for reply in replies if "hush-" in reply.text] == []
    assert "hush-" not in client.get("/metrics", headers=bearer("read")).text


@pytest.mark.parametrize("field", ["note", "by"])
def test_a_body_that_is_signed_gives_no_500_at_any_depth(service, field):
    for depth in (*range(900, 1010), 5000):
        body = f'{{"question": "?", "{field}": {"[" * depth}{"]" * depth}}}'
        headers = bearer("review") | {"Content-Type": "application/json"}
        assert service.client.post("/v1/cases", content=body, headers=headers).is_client_error, depth
