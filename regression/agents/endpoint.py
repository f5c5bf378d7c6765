"""Calls an agent over HTTP."""

import re
import time
from base64 import b64encode
from collections.abc import Mapping
from contextlib import aclosing, suppress

import httpx2

from canaryloop.errors import InputError
from canaryloop.http_transport import LOOPBACK, transport_for
from canaryloop.regression.agents.calls import (
    MAX_REPLY_BYTES,
    TOO_LARGE,
    CallError,
    CallResult,
    UnreachedError,
    time_limit,
)
from canaryloop.regression.agents.contract import Agent, Request
from canaryloop.regression.agents.function_host import describe, to_json
from canaryloop.regression.runs.reasons import clip

# Any other status is more likely to come from a gateway, a wrong address or a wrong key than from the agent.
_AGENT_FAULTS = (400, 422, 500)
_DEFAULT_HEADERS = {
    "accept": "*/*",
    "accept-encoding": "gzip, deflate",
    "content-type": "application/json",
    "user-agent": "canaryloop",
}
_SECRET_NAME = re.compile(r"auth|key|token|secret|cookie|pass|sig", re.IGNORECASE)


class Endpoint(Agent):
    """A URL that takes each request by POST. Redirects are not followed, since the headers would go along."""

    def __init__(self, url: str, headers: Mapping[str, str] | None = None) -> None:
        address = _parse_url(url)
        given = {name.strip().lower(): value.strip() for name, value in (headers or {}).items()}
        if not all(re.fullmatch(r"[\w.-]+", name, re.ASCII) and value.isprintable() for name, value in given.items()):
            raise InputError("A header must look like 'Name: value', on one line.")
        if address.userinfo:
            account = f"{address.username}:{address.password}"
            given.setdefault("authorization", f"Basic {b64encode(account.encode()).decode()}")
        self._url = address.copy_with(userinfo=b"")
        self._headers = [(name.encode(), value.encode()) for name, value in (_DEFAULT_HEADERS | given).items()]
        named = [*given.items(), *address.params.multi_items(), ("password", address.password)]
        # The token alone is as secret as `Bearer TOKEN`, and a cookie's value as the whole header.
        values = {value for name, value in named if value and (len(value) >= 8 or _SECRET_NAME.search(name))}
        parts = {part for value in values for part in re.split(r"[ ;,=]", value) if len(part) >= 8}
        tokens = {value.split()[-1] for name, value in given.items() if value and name.endswith("authorization")}
        self.secrets = tuple(values | parts | tokens)

    async def open(self) -> None:
        # Idle connections close sooner than servers close them, so that no call goes into one that is closing.
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=None, keepalive_expiry=1)
        try:
            # A bare transport, unlike a client, keeps no cookies and does not log the URL, which may hold a key.
            self._transport = transport_for(self._url, direct=self._url.host in LOOPBACK, limits=limits)
        except (ValueError, ImportError, httpx2.InvalidURL):
            raise InputError(f"{self._url.scheme.upper()}_PROXY must look like http://proxy:3128.") from None

    async def call(self, request: Request, seconds: float) -> CallResult:
        started, body = time.perf_counter(), bytearray()
        post = httpx2.Request("POST", self._url, headers=self._headers, content=to_json(request))
        try:
            async with (
                time_limit(seconds, UnreachedError),
                aclosing(await self._transport.handle_async_request(post)) as response,
            ):
                async for chunk in response.aiter_bytes():
                    body += chunk
                    if len(body) > MAX_REPLY_BYTES:
                        raise CallError(TOO_LARGE)
        except (httpx2.RequestError, OSError) as error:
            cause = f"{self._url.netloc.decode()}: {describe(error)}"
            raise UnreachedError(f"gave no reply: {clip(self.hide(cause))}") from None
        if not response.is_success:
            text = clip(self.hide(body.decode(errors="replace")))
            failure = CallError if response.status_code in _AGENT_FAULTS else UnreachedError
            raise failure(f"answered HTTP {response.status_code}: {text}".removesuffix(": "))
        return CallResult(bytes(body), time.perf_counter() - started)

    async def aclose(self) -> None:
        await self._transport.aclose()


def _parse_url(text: str) -> httpx2.URL:
    with suppress(httpx2.InvalidURL, ValueError):
        url = httpx2.URL(text.strip())
        # The parser escapes what a host cannot hold, and takes any number for a port.
        if url.scheme in ("http", "https") and url.host and "%" not in url.host and 0 <= (url.port or 0) < 2**16:
            return url
    raise InputError("The endpoint must look like http://127.0.0.1:8000/answer.")
