import gzip
import logging
import sys
from base64 import b64encode
from threading import Barrier

import pytest

from canaryloop.errors import InputError
from canaryloop.regression.api import Endpoint, run
from canaryloop.regression.runs.run_file import read_run
from tests.judge_server import Raw, judge_server
from tests.regression.running.given import case, serving

RIGHT = (200, {"answer": "42"})


@pytest.fixture
def call(tmp_path):
    """Run one case against an endpoint, and return its first check."""

    def first_check(url, headers=None, **options):
        run([case()], Endpoint(url, headers), tmp_path / "run.jsonl", **options)
        return read_run(tmp_path / "run.jsonl").attempts[0].checks[0]

    return first_check


@pytest.mark.parametrize(
    "url", ["", "127.0.0.1:80", "ftp://127.0.0.1", "http://", "http://127.0.0.1:99999", "http://["]
)
def test_an_address_that_is_no_http_url_is_refused(url):
    with pytest.raises(InputError, match="must look like"):
        Endpoint(url)


@pytest.mark.parametrize(("status", "name"), [(400, "agent"), (500, "agent"), (401, "unreached"), (503, "unreached")])
def test_only_some_statuses_are_held_against_the_agent(call, status, name):
    with serving(lambda request, headers: (status, b"No.")) as url:
        check = call(url)
    assert (check.name, check.reason) == (name, f"The agent answered HTTP {status}: No.")


def test_the_time_limit_ends_a_reply_that_trickles(call):
    with judge_server() as server:
        server.script = [Raw(trickle=True)]
        check = call(f"{server.url}/chat/completions", timeout=0.2)
    assert (check.name, check.reason) == ("unreached", "The agent timed out after 0.2 s.")


@pytest.mark.parametrize(("padding", "reason"), [(0, ""), (16 * 2**20, "The agent gave more than 16 MiB.")])
def test_the_size_limit_applies_to_the_decompressed_reply(call, padding, reason):
    body = gzip.compress(b'{"answer": "42"}' + b" " * padding, 1)
    with serving(lambda request, headers: (200, body, ("Content-Encoding", "gzip"))) as url:
        assert call(url).reason == reason


def test_a_reply_that_cannot_be_decompressed_is_no_reply(call):
    with serving(lambda request, headers: (200, b"plain text", ("Content-Encoding", "gzip"))) as url:
        assert call(url).name == "unreached"


def test_a_redirect_is_not_followed(call):
    with serving(lambda *_: RIGHT) as other, serving(lambda *_: (307, b"", ("Location", other))) as url:
        assert call(url).reason == "The agent answered HTTP 307."


def test_an_account_in_the_address_and_a_chinese_header_are_sent_and_a_cookie_is_not_sent_back(tmp_path):
    seen = []

    def respond(request, headers):
        seen.append((headers["Authorization"], headers["X-Team"].encode("latin-1").decode(), headers["Cookie"]))
        return *RIGHT, ("Set-Cookie", "session=1")

    with serving(respond) as url:
        agent = Endpoint(url.replace("//", "//ann:p%40ss@"), {"X-Team": "华东"})
        assert run([case(), case("two")], agent, tmp_path / "run.jsonl", concurrency=1).passed
    assert seen == [(f"Basic {b64encode(b'ann:p@ss').decode()}", "华东", None)] * 2


def test_the_path_and_query_reach_neither_a_reason_nor_the_log(call, caplog):
    caplog.set_level(logging.INFO)
    with serving(lambda *_: RIGHT) as url:
        assert call(f"{url}/private?k=short").status == "passed"
    check = call(f"{url}/private?k=short")
    assert check.name == "unreached" and url.removeprefix("http://") in check.reason
    assert "private" not in check.reason + caplog.text and "short" not in check.reason + caplog.text


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux answers at 127.0.0.2 by default.")
@pytest.mark.parametrize(
    ("host", "exempt", "proxied"),
    [("127.0.0.2", "", True), ("127.0.0.2", "127.0.0.2", False), ("127.0.0.1", "", False)],
)
def test_the_environments_proxy_is_used_except_for_this_machine(call, monkeypatch, host, exempt, proxied):
    with serving(lambda *_: (502, b"Proxy.")) as proxy, serving(lambda *_: RIGHT, host) as url:
        monkeypatch.setenv("http_proxy", proxy)
        monkeypatch.setenv("all_proxy", proxy.replace("http", "socks5"))
        monkeypatch.setenv("no_proxy", exempt)
        assert call(url).reason == ("The agent answered HTTP 502: Proxy." if proxied else "")


def test_no_pool_of_connections_holds_the_concurrency_down(tmp_path):
    together = Barrier(110, timeout=20)

    def respond(request, headers):
        together.wait()
        return RIGHT

    with serving(respond) as url:
        assert run(map(case, map(str, range(110))), Endpoint(url), tmp_path / "run.jsonl", concurrency=110).passed
