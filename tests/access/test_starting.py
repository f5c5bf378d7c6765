"""Where a process may listen, and settings that are refused without showing a secret."""

import json
import socket

import httpx2
import pytest

from canaryloop.errors import InputError
from canaryloop.service.http.access.sites import require_tokens
from canaryloop.settings import Settings, load_settings
from tests.access.tokens import SETTING, TOKENS, bearer, secret
from tests.service.in_process import invoke
from tests.service.running import running_service

PROXY = {"proxy_addresses": ["10.0.0.1"], "proxy_header": "X-User"}


@pytest.mark.parametrize("command", ["serve", "demo", "worker"])
def test_off_loopback_nothing_starts_without_tokens(command, tmp_path):
    with socket.socket() as nowhere:
        nowhere.bind(("127.0.0.1", 0))
        kafka = ["--kafka", f"127.0.0.1:{nowhere.getsockname()[1]}"] if command == "worker" else []
        done = invoke(command, "--host", "0.0.0.0", "--port", 0, *kafka, cwd=tmp_path)
    assert (done.returncode, "no tokens are set" in done.stderr) == (2, True)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_off_loopback_it_serves_with_tokens(tmp_path):
    with running_service(tmp_path, host="0.0.0.0", tokens=SETTING) as service:
        url = f"http://127.0.0.1:{service.client.base_url.port}/v1/rollouts"
        assert [httpx2.get(url, headers=each, trust_env=False).status_code for each in ({}, bearer("read"))] == [
            401,
            200,
        ]


@pytest.mark.parametrize("host", ["127.0.0.1", "127.8.9.1", "::1", "localhost", "LOCALHOST"])
def test_loopback_needs_no_token(host):
    assert require_tokens(Settings(host=host)) is None


@pytest.mark.parametrize("host", ["", "0", "0.0.0.0", "::", "10.1.2.3", "localhost.example.com", "127.0.0.1.example"])
@pytest.mark.parametrize("others", [{}, PROXY, {"token": secret("admin")}])
def test_any_other_address_does(host, others):
    with pytest.raises(InputError, match="no tokens are set"):
        require_tokens(Settings(host=host, **others))


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("tokens", secret("bare"), "must be JSON"),
        ("tokens", SETTING[:-1], "must be JSON"),
        ("tokens", json.dumps(secret("quoted")), "tokens"),
        ("tokens", [secret("listed")], "tokens"),
        ("tokens", [TOKENS["read"]], "tokens"),
        ("tokens", {"a": secret("plain")}, "must look like"),
        ("tokens", {secret("as-name"): {"roles": ["read"]}}, "must look like"),
        ("tokens", {"a": {"secret": "hush-short", "roles": ["read"]}}, "24 or more"),
        ("tokens", {"a": {"secret": secret("with space"), "roles": ["read"]}}, "no spaces"),
        ("tokens", {"a": {"secret": [secret("a")], "roles": ["read"]}}, "secret"),
        ("tokens", {"a": {"secret": secret("a")}}, "roles"),
        ("tokens", {"a": TOKENS["read"] | {"roles": ["reader"]}}, "roles"),
        ("tokens", {"a": TOKENS["read"] | {"agents": ["bi"]}}, "agents"),
        ("tokens", {"a": TOKENS["read"] | {"agent": ""}}, "agent"),
        ("tokens", {"a": TOKENS["read"], "b": TOKENS["read"]}, "the same secret"),
        ("token", f"Bearer {secret('a')}", "no spaces"),
        ("proxy_header", "X-User", "needs both"),
        ("allowed_hosts", ["https://a.example"], "no scheme"),
        ("allowed_hosts", ["*"], "must look like"),
    ],
)
def test_a_wrong_setting_is_named_and_no_secret_is(name, value, cause, monkeypatch):
    monkeypatch.setenv("CANARYLOOP_TOKENS", SETTING)
    monkeypatch.setenv(f"CANARYLOOP_{name.upper()}", value if isinstance(value, str) else json.dumps(value))
    with pytest.raises(InputError, match=cause) as refusal:
        load_settings()
    assert "hush-" not in str(refusal.value)


def test_no_proxy_is_trusted_at_every_address():
    with pytest.raises(InputError, match="every address"):
        load_settings(**PROXY | {"proxy_addresses": ["0.0.0.0/0"]})


def test_settings_that_are_printed_show_no_secret():
    settings = Settings(tokens=TOKENS, token=secret("admin"))
    assert "hush-" not in f"{settings} {settings!r} {settings.model_dump_json()}"
