"""Sends one request to one channel. Failures get our own words, since a library or a reply may quote the URL."""

import asyncio
import logging
import ssl
from contextlib import suppress

import httpx2
import msgspec

from canaryloop.errors import UnavailableError
from canaryloop.http_transport import transport_for
from canaryloop.notifications.payloads import Payload
from canaryloop.settings import Channel

# httpx2 logs each request's URL at the level INFO, and a channel's URL is its secret.
logging.getLogger("httpx2").setLevel(logging.WARNING)

TIMEOUT_SECONDS = 10.0
_LONGEST_REPLY = 16_384
_LONGEST_RETRY_AFTER_SECONDS = 3600

# Both refuse a message with HTTP 200, and a code in this field.
_CODE_FIELDS = {"feishu": "code", "dingtalk": "errcode"}
_CAUSES = {
    ("feishu", 11232): "too many messages",
    ("feishu", 19001): "the address is wrong",
    ("feishu", 19021): "the secret is wrong or missing, or this machine's clock is an hour off",
    ("feishu", 19022): "this machine's IP address is not allowed",
    ("feishu", 19024): "the bot wants a keyword, so give it the keyword canaryloop",
    ("dingtalk", 310000): "check the secret, the bot's keyword and allowed IP addresses, and this machine's clock",
}
_SLACK_CAUSES = {
    b"action_prohibited",
    b"channel_is_archived",
    b"channel_not_found",
    b"invalid_blocks",
    b"invalid_payload",
    b"invalid_token",
    b"no_service",
    b"team_disabled",
}


class SendError(UnavailableError):
    """A channel did not take a message. `retry_seconds` is for how long it asked to be left alone."""

    def __init__(self, sentence: str, retry_seconds: float = 0) -> None:
        super().__init__(sentence)
        self.retry_seconds = retry_seconds


def send(channel: Channel, payload: Payload) -> None:
    """Return once the channel has taken the message. Any failure is raised as SendError."""
    try:
        response, reply = asyncio.run(_post(channel, payload))
    except Exception as error:
        failure = _describe(error)
    else:
        _check(channel.kind, response, reply)
        return
    # Outside the handler, so that no traceback can lead to the library's error.
    raise SendError(failure)


async def _post(channel: Channel, payload: Payload) -> tuple[httpx2.Response, bytes]:
    url = httpx2.URL(channel.url.get_secret_value())
    url = url.copy_merge_params(payload.query) if payload.query else url
    headers = {"Content-Type": "application/json; charset=utf-8", "User-Agent": "canaryloop"} | payload.headers
    async with (
        asyncio.timeout(TIMEOUT_SECONDS),
        httpx2.AsyncClient(transport=transport_for(url), timeout=None) as client,
        client.stream("POST", url, content=payload.body, headers=headers) as response,
    ):
        reply = b""
        async for part in response.aiter_bytes():
            if len(reply := reply + part) >= _LONGEST_REPLY:
                break
        return response, reply


def _describe(error: Exception) -> str:
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLError):
        cause = cause.__cause__ or cause.__context__
    match error:
        case TimeoutError():
            return f"No reply came within {TIMEOUT_SECONDS:g} seconds."
        case httpx2.ConnectError() if isinstance(cause, ssl.SSLCertVerificationError):
            return "Its certificate is not trusted."
        case httpx2.ConnectError() if cause:
            return "The TLS handshake failed."
        case httpx2.ProxyError():
            return "The proxy refused."
        case httpx2.ConnectError():
            return "No connection could be made. Check its address, the network and any proxy."
        case _:
            return f"The request failed ({type(error).__name__})."


def _check(kind: str, response: httpx2.Response, reply: bytes) -> None:
    asked = response.headers.get("Retry-After", "")
    wait = min(float(asked), _LONGEST_RETRY_AFTER_SECONDS) if asked.isdecimal() else 0
    status, code = response.status_code, _code_in(reply, kind)
    if code:
        cause = f": {_CAUSES[kind, code]}" if (kind, code) in _CAUSES else ""
        raise SendError(f"It refused the message with code {code}{cause}.", wait)
    if 300 <= status < 400:
        raise SendError(f"It answered with a redirect (HTTP {status}), which is not followed. Check its address.")
    if not 200 <= status < 300:
        cause = f", {reply.decode()}" if kind == "slack" and reply in _SLACK_CAUSES else ""
        raise SendError(f"It answered HTTP {status}{cause}.", wait)
    if not (kind == "webhook" or code == 0 or (kind == "slack" and reply.strip() == b"ok")):
        raise SendError(f"It answered HTTP {status}, but not as {kind} does. Check its address and its kind.")


def _code_in(reply: bytes, kind: str) -> int | None:
    with suppress(ValueError, LookupError, TypeError):
        return int(msgspec.json.decode(reply)[_CODE_FIELDS[kind]])
    return None
