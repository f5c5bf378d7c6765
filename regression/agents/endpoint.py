import re
import time
from base64 import b64encode
from collections.abc import Mapping

import aiohttp
from yarl import URL

from canaryloop.errors import InputError
from canaryloop.regression.agents.contract import Agent, Request
from canaryloop.regression.runs.calls import LARGEST_REPLY, TOO_LARGE, CallError, Returned, UnreachedError, clip, within
from canaryloop.regression.runs.function_host import describe, to_json

_LOOPBACK = {"127.0.0.1", "::1", "localhost"}
# Any other status is likelier from a gateway, a wrong address or a wrong key.
_AGENTS_OWN = (400, 422, 500)
_SECRET_NAME = re.compile(r"auth|key|token|secret|cookie|pass|sig", re.IGNORECASE)


class Endpoint(Agent):
    """An address that takes each request by POST. Redirects are not followed, since the headers would go along."""

    def __init__(self, url: str, headers: Mapping[str, str] | None = None) -> None:
        try:
            address = URL(url.strip())
        except ValueError:
            address = URL()
        if address.scheme not in ("http", "https") or not address.host:
            raise InputError("The endpoint must look like http://127.0.0.1:8000/answer.")
        given = {name.strip().lower(): value.strip() for name, value in (headers or {}).items()}
        if not all(re.fullmatch(r"[\w.-]+", name, re.ASCII) and value.isprintable() for name, value in given.items()):
            raise InputError("A header must look like 'Name: value', on one line.")
        if address.user or address.password:
            account = f"{address.user or ''}:{address.password or ''}"
            given.setdefault("authorization", f"Basic {b64encode(account.encode()).decode()}")
        self._url = address.with_user(None)
        self._headers = {"content-type": "application/json"} | given
        named = [*given.items(), *address.query.items(), ("password", address.password or "")]
        # The token alone is as secret as `Bearer TOKEN`, and a cookie's value as the whole header.
        values = {value for name, value in named if value and (len(value) >= 8 or _SECRET_NAME.search(name))}
        parts = {part for value in values for part in re.split(r"[ ;,=]", value) if len(part) >= 8}
        tokens = {value.split()[-1] for name, value in given.items() if value and name.endswith("authorization")}
        self.secrets = tuple(values | parts | tokens)

    async def open(self) -> None:
        self._session = aiohttp.ClientSession(
            # Shorter than servers keep an idle connection, so that no call goes into one that is closing.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=1),
            headers=self._headers,
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),
            trust_env=self._url.host not in _LOOPBACK,
        )

    async def call(self, request: Request, seconds: float) -> Returned:
        started, body = time.perf_counter(), bytearray()
        try:
            async with (
                within(seconds, UnreachedError),
                self._session.post(self._url, data=to_json(request), allow_redirects=False) as response,
            ):
                async for chunk in response.content.iter_any():
                    body += chunk
                    if len(body) > LARGEST_REPLY:
                        raise CallError(TOO_LARGE)
        except (aiohttp.ClientError, OSError) as error:
            cause = describe(error).replace(str(self._url), str(self._url.origin()))
            raise UnreachedError(f"gave no reply: {clip(self.hide(cause))}") from None
        if not 200 <= response.status < 300:
            said = clip(self.hide(body.decode(errors="replace")))
            failure = CallError if response.status in _AGENTS_OWN else UnreachedError
            raise failure(f"answered HTTP {response.status}: {said}".removesuffix(": "))
        return Returned(bytes(body), time.perf_counter() - started)

    async def aclose(self) -> None:
        await self._session.close()
