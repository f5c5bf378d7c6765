"""One request to one channel. A failure is put in our own words, since a library or a reply may quote the address."""

import asyncio
from contextlib import suppress

import aiohttp
import orjson
from yarl import URL

from canaryloop.errors import UnavailableError
from canaryloop.notifications.payloads import Payload
from canaryloop.settings import Channel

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
    """`retry_seconds` is for how long the channel asked to be left alone."""

    def __init__(self, sentence: str, retry_seconds: float = 0) -> None:
        super().__init__(sentence)
        self.retry_seconds = retry_seconds


def send(channel: Channel, payload: Payload) -> None:
    """Returns once the channel has taken the message. Raises SendError, and nothing else."""
    try:
        response, reply = asyncio.run(_post(channel, payload))
    except Exception as error:
        failure = _describe(error)
    else:
        _check(channel.kind, response, reply)
        return
    # Outside the handler, so that no traceback can lead to the library's error.
    raise SendError(failure)


async def _post(channel: Channel, payload: Payload) -> tuple[aiohttp.ClientResponse, bytes]:
    url = URL(channel.url.get_secret_value(), encoded=True)
    headers = {"Content-Type": "application/json; charset=utf-8", "User-Agent": "canaryloop"} | payload.headers
    async with (
        asyncio.timeout(TIMEOUT_SECONDS),
        aiohttp.ClientSession(trust_env=True) as session,
        session.post(
            url.update_query(payload.query), data=payload.body, headers=headers, allow_redirects=False
        ) as response,
    ):
        reply = b""
        while len(reply) < _LONGEST_REPLY and (part := await response.content.read(_LONGEST_REPLY)):
            reply += part
        return response, reply


def _describe(error: Exception) -> str:
    match error:
        case TimeoutError():
            return f"No reply came within {TIMEOUT_SECONDS:g} seconds."
        case aiohttp.ClientConnectorCertificateError():
            return "Its certificate is not trusted."
        case aiohttp.ClientSSLError():
            return "The TLS handshake failed."
        case aiohttp.ClientProxyConnectionError() | aiohttp.ClientHttpProxyError():
            return "The proxy could not be reached, or refused."
        case aiohttp.ClientConnectorError():
            return "No connection could be made. Check its address and the network."
        case _:
            return f"The request failed ({type(error).__name__})."


def _check(kind: str, response: aiohttp.ClientResponse, reply: bytes) -> None:
    asked = response.headers.get("Retry-After", "")
    wait = min(float(asked), _LONGEST_RETRY_AFTER_SECONDS) if asked.isdecimal() else 0
    status, code = response.status, _code_in(reply, kind)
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
        return int(orjson.loads(reply)[_CODE_FIELDS[kind]])
    return None
