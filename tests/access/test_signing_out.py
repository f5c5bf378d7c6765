"""Signing out ends every copy of that sign-in's cookie, and no other sign-in."""

from unittest.mock import patch

import httpx2
from fastapi.testclient import TestClient

from canaryloop.errors import UnavailableError
from canaryloop.service.http.access.credentials import COOKIE
from canaryloop.service.http.app import create_app
from canaryloop.service.runtime import Runtime
from tests.access.tokens import SETTING, bearer, secret
from tests.service.in_process import local_service


def sign_in(service):
    """Return the header that a browser sends after a new sign-in."""
    reply = httpx2.post(f"{service.url}/sign-in", data={"token": secret("read")}, trust_env=False)
    return {"Cookie": f"{COOKIE}={reply.cookies[COOKIE]}"}


def statuses(client, *cookies):
    return [client.get("/v1/review/items", headers=cookie).status_code for cookie in cookies]


def test_a_copy_ends_at_once_on_every_front_end_and_stays_ended_after_a_restart(tmp_path):
    with local_service(tmp_path, tokens=SETTING) as first:
        runtime = first.runtime
        second = TestClient(create_app(Runtime(runtime.store, runtime.settings, runtime.sink)), "http://127.0.0.1")
        copied, other = sign_in(first), sign_in(first)
        assert statuses(second, copied, other) == [200, 200]
        # A token in the same request does not hide the cookie.
        assert first.client.post("/sign-out", headers=copied | bearer("admin")).status_code == 303
        assert statuses(first.client, copied, other) == statuses(second, copied, other) == [401, 200]
    with local_service(tmp_path, tokens=SETTING) as restarted:
        padded = {"Cookie": copied["Cookie"] + "="}
        assert statuses(restarted.client, copied, padded, other, sign_in(restarted)) == [401, 401, 200, 200]


def test_only_the_first_sign_out_of_a_real_cookie_is_stored(service):
    def stored():
        with service.runtime.store.connection() as connection:
            return connection.value("SELECT count() FROM sign_outs")

    cookie, before = sign_in(service), stored()
    for headers in ({}, {"Cookie": f"{COOKIE}=a.b.c"}, cookie, cookie):
        assert service.client.post("/sign-out", headers=headers).status_code == 303
    assert stored() == before + 1


def test_while_clickhouse_is_away_no_cookie_is_believed_and_a_sign_out_says_that_it_failed(service):
    cookie = sign_in(service)
    with patch.object(service.runtime.store, "connection", side_effect=UnavailableError("db.internal is away.")):
        page, style = (service.client.get(path, headers=cookie) for path in ("/review", "/static/style.css"))
        out = service.client.post("/sign-out", headers=cookie)
    assert [reply.status_code for reply in (page, style, out)] == [503, 200, 503]
    assert "still signed in" in out.text and "set-cookie" not in out.headers
    assert "db.internal" not in page.text + out.text
