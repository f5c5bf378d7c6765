"""One message to one receiver."""

import json
import logging
import socket
import ssl
import threading
import traceback
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from canaryloop.clock import utc_now
from canaryloop.errors import InputError
from canaryloop.notifications import sending
from canaryloop.notifications.inert import inert
from canaryloop.notifications.messages import trial_message
from canaryloop.notifications.payloads import payload_for
from canaryloop.notifications.sending import SendError, send
from canaryloop.settings import Channel, Settings, load_settings
from tests.notifications.receivers import KINDS, TOKEN, receiving
from tests.support import make_certificate

PUBLIC = Settings(public_url="https://pages.test/loop/").public_url
HOSTILE = '<!channel> <@U1> @all <at user_id="all"></at> [x](https://evil.test) www.evil.test\n\u202e*hi* 销售额'


def post(channel, **changes):
    channel, now = Channel(**channel), utc_now()
    send(channel, payload_for(channel, trial_message("c", now).model_copy(update=changes), "1", PUBLIC, now))


def failure(channel):
    with pytest.raises(SendError) as caught:
        post(channel)
    assert TOKEN not in "".join(traceback.format_exception(caught.value))
    assert caught.value.__context__ is None
    return str(caught.value)


@pytest.fixture(params=KINDS)
def receiver(request):
    with receiving(request.param) as receiver:
        yield receiver


def test_users_words_are_no_mention_link_or_markup(receiver, caplog):
    caplog.set_level(logging.DEBUG)
    post(receiver.channel(), title=HOSTILE, lines=[HOSTILE], page="/digest")
    (text,) = receiver.texts
    assert "https://pages.test/loop/digest" in text
    words = "\n".join(line for line in text.splitlines() if "pages.test" not in line)
    assert "销售额" in words
    assert [each for each in ("<", "@", "://", "evil.test", "\u202e", "\n*hi*") if each in words] == []
    assert TOKEN not in caplog.text


@pytest.mark.parametrize("filler", ["&", "销", "😀"])
def test_a_long_message_is_cut_to_the_services_limits(receiver, filler):
    post(receiver.channel(), title=filler * 1000, lines=["First.", *[filler * 5000] * 20])
    assert "First." in receiver.texts[0]


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ("v2.3 is +1.5 pt, $0.0042. Next.", "v2.3 is +1.5 pt, $0.0042. Next."),
        ("evil.\u200bcom 10.0.0.1 例子.中国", "evil[.]com 10.0.0[.]1 例子[.]中国"),
        ("@所有人 mailto:a", "＠所有人 mailto[:]a"),
    ],
)
def test_addresses_are_broken_and_figures_are_not(typed, shown):
    assert inert(typed, 100) == shown


@pytest.mark.parametrize(("kind", "said"), [("webhook", "HTTP 401"), ("feishu", "19021"), ("dingtalk", "310000")])
def test_a_wrong_secret_is_a_failure_even_with_status_200(kind, said):
    with receiving(kind) as receiver:
        assert said in failure(receiver.channel(secret="A" * 32))
        assert receiver.taken == []


def test_a_signature_that_was_pasted_with_the_address_is_replaced():
    with receiving("dingtalk") as receiver:
        post(receiver.channel(url=f" {receiver.url}&timestamp=1&sign=old\n"))
        assert receiver.titles == ["A test"]


@pytest.mark.parametrize(
    ("kind", "status", "reply", "said"),
    [
        ("slack", 404, "no_service", "HTTP 404, no_service"),
        ("slack", 200, "<html>Sign in</html>", "not as slack does"),
        ("feishu", 200, "[]", "not as feishu does"),
        ("feishu", 200, json.dumps({"code": 19001, "msg": TOKEN}), "the address is wrong"),
        ("dingtalk", 200, '{"code": 0}', "not as dingtalk does"),
        ("webhook", 500, TOKEN, "HTTP 500"),
        ("webhook", 307, "", "redirect"),
    ],
)
def test_a_refusal_is_named_without_quoting_the_reply(kind, status, reply, said):
    with receiving(kind) as receiver:
        receiver.replies = [(status, reply, {"Location": receiver.url})]
        assert said in failure(receiver.channel())
        assert len(receiver.requests) == 1


def test_the_proxy_of_the_environment_is_used(monkeypatch):
    with receiving("slack") as proxy, receiving("slack") as receiver:
        monkeypatch.setenv("no_proxy", "nothing")
        monkeypatch.setenv("http_proxy", proxy.url.partition("/hook")[0])
        post(receiver.channel())
        assert (proxy.titles, receiver.titles) == (["A test"], [])


@pytest.mark.parametrize("name", ["ALL_PROXY", "HTTPS_PROXY", "SSL_CERT_FILE"])
def test_a_variable_that_is_not_for_this_request_does_not_stop_it(monkeypatch, name):
    with receiving("slack") as receiver:
        monkeypatch.setenv("no_proxy", "nothing")
        for each in ("http_proxy", "HTTP_PROXY", name.lower()):
            monkeypatch.delenv(each, raising=False)
        monkeypatch.setenv(name, "socks5://127.0.0.1:1")
        post(receiver.channel())
        assert receiver.titles == ["A test"]


def test_an_untrusted_certificate_and_a_failed_handshake_are_named(tmp_path):
    certificate = make_certificate(tmp_path, "chat")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate, certificate.with_suffix(".key"))
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        channel = {"kind": "slack", "url": f"https://127.0.0.1:{server.server_port}/{TOKEN}"}
        for said in ("handshake failed", "certificate is not trusted"):
            (thread := threading.Thread(target=server.handle_request)).start()
            assert said in failure(channel)
            thread.join()
            if "handshake" in said:
                server.socket = context.wrap_socket(server.socket, server_side=True)


def test_a_channels_address_stays_out_of_the_log(caplog):
    with caplog.at_level(logging.INFO), receiving("slack") as receiver:
        post(receiver.channel())
        assert (receiver.titles, TOKEN in caplog.text) == (["A test"], False)


def test_a_failure_of_the_network_is_named_without_the_address(monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert "No connection" in failure({"kind": "slack", "url": f"http://127.0.0.1:{deaf.getsockname()[1]}/{TOKEN}"})
    monkeypatch.setattr(sending, "TIMEOUT_SECONDS", 0.1)
    with receiving("slack") as receiver:
        receiver.open.clear()
        assert "No reply" in failure(receiver.channel())


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('[channels.a]\nkind = "slack"\nurl = "hooks.test/hunter2"', "whole address"),
        ('[channels.a]\nkind = "teams"\nurl = "https://hooks.test/hunter2"', "channels.a.kind"),
        ('[channels.a]\nkind = "slack"\nurl = "https://hooks.test"\nsecret = "hunter2"', "not signed"),
        ('[channels.a]\nkind = "webhook"\nurl = "https://hooks.test"\nsecret = "hunter2"', "Base64"),
        ('[channels."https://hooks.test/hunter2"]\nkind = "slack"', "a channel's name"),
        ('channels = ["https://hooks.test/hunter2"]', "'channels'"),
        ('public_url = "https://me:hunter2@pages.test"', "no password"),
    ],
)
def test_a_wrong_channel_is_named_and_its_secrets_are_not(text, complaint, tmp_path):
    (tmp_path / "settings.toml").write_text(text)
    with pytest.raises(InputError, match=complaint) as caught:
        load_settings(tmp_path / "settings.toml")
    assert "hunter2" not in str(caught.value)
