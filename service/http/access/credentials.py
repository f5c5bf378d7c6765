"""Tells the caller from what a request carries: a token, a trusted proxy's header, or the cookie of a sign-in."""

from base64 import b64decode
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from hashlib import sha256
from ipaddress import ip_address

import jwt
from starlette.datastructures import Headers
from starlette.requests import cookie_parser

from canaryloop.clock import Clock, utc_now
from canaryloop.service.http.access.caller import ANYONE, STRANGER, Caller, with_included
from canaryloop.settings.access import AccessSettings

COOKIE = "canaryloop_sign_in"
SIGN_IN_LASTS = timedelta(days=7)
_LONGEST_NAME = 200


class Credentials:
    """It needs the settings alone, so every front end gives the same answer, and gives it without ClickHouse."""

    def __init__(self, settings: AccessSettings, clock: Clock = utc_now) -> None:
        self._settings, self._clock = settings, clock
        # By digest, so that the time of a look-up says nothing of a secret.
        self._callers = {
            _digest(token.secret.get_secret_value()): Caller.granted(name, token)
            for name, token in settings.tokens.items()
        }

    def identify(self, headers: Headers, peer: str | None) -> Caller:
        """An unknown Authorization header is passed over, since it may be meant for a proxy in front."""
        if not self._settings.checks_callers:
            return ANYONE
        return (
            self.by_secret(_secret_in(headers.get("authorization", "")))
            # The LangSmith SDK sends its key so.
            or self.by_secret(headers.get("x-api-key", ""))
            or self._by_proxy(headers, peer)
            or self._by_cookie(cookie_parser(headers.get("cookie", "")).get(COOKIE, ""))
            or STRANGER
        )

    def by_secret(self, secret: str) -> Caller | None:
        return self._callers.get(_digest(secret.strip()))

    def cookie_for(self, name: str) -> str:
        """It is signed with a key from the token's own secret, so it ends when that is changed or removed."""
        return jwt.encode({"sub": name, "exp": self._clock() + SIGN_IN_LASTS}, self._key_of(name), "HS256")

    def is_proxy(self, peer: str | None) -> bool:
        try:
            address = ip_address(peer or "")
        except ValueError:
            return False
        return any(address in network for network in self._settings.proxy_addresses)

    def _by_proxy(self, headers: Headers, peer: str | None) -> Caller | None:
        settings = self._settings
        if not settings.proxy_header or not self.is_proxy(peer):
            return None
        # With two, the proxy has added its own to one that the browser made up.
        if len(names := headers.getlist(settings.proxy_header)) != 1:
            return None
        name = names[0].encode("latin-1").decode(errors="replace").strip()
        if not 0 < len(name) <= _LONGEST_NAME:
            return None
        if grant := settings.proxy_users.get(name):
            return Caller.granted(name, grant)
        return Caller(name, with_included(settings.proxy_roles))

    def _by_cookie(self, cookie: str) -> Caller | None:
        with suppress(jwt.InvalidTokenError, RecursionError):
            name = jwt.decode(cookie, options={"verify_signature": False}).get("sub")
            if isinstance(name, str) and (token := self._settings.tokens.get(name)):
                jwt.decode(cookie, self._key_of(name), ["HS256"], options={"require": ["exp"]})
                return replace(Caller.granted(name, token), has_cookie=True)
        return None

    def _key_of(self, name: str) -> bytes:
        return _digest(f"{COOKIE} {self._settings.tokens[name].secret.get_secret_value()}")


def _secret_in(authorization: str) -> str:
    """Of Basic, the password. The Langfuse SDK sends its public key as the user, which is not read."""
    scheme, _, value = authorization.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return b64decode(value).decode().partition(":")[2]
    return value if scheme.lower() == "bearer" else ""


def _digest(secret: str) -> bytes:
    return sha256(secret.encode(errors="replace")).digest()
