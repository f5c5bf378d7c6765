"""Identifies the caller by what a request carries: a token, a trusted proxy's header, or a sign-in cookie."""

from base64 import b64decode
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from ipaddress import ip_address
from uuid import uuid4

import jwt
from starlette.datastructures import Headers
from starlette.requests import cookie_parser

from canaryloop.clock import Clock, utc_now
from canaryloop.service.http.access.caller import ANONYMOUS, UNCHECKED, Caller, SignIn, expand_roles
from canaryloop.settings.access import AccessSettings

COOKIE = "canaryloop_sign_in"
SIGN_IN_DURATION = timedelta(days=7)
_LONGEST_NAME = 200


class Credentials:
    """Checks credentials against the settings alone, so that all front ends agree and no token needs ClickHouse.

    Whether a cookie has been signed out is not known here. `Admission` asks that.
    """

    def __init__(self, settings: AccessSettings, clock: Clock = utc_now) -> None:
        self._settings, self._clock = settings, clock
        # Keyed by digest, so that the time of a look-up says nothing of a secret.
        self._callers = {
            _digest(token.secret.get_secret_value()): Caller.from_grant(name, token)
            for name, token in settings.tokens.items()
        }

    def identify(self, headers: Headers, peer: str | None) -> Caller:
        """Return the caller. An unknown Authorization header is ignored, since it may be meant for a proxy in front."""
        if not self._settings.checks_callers:
            return UNCHECKED
        return (
            self.by_secret(_secret_in(headers.get("authorization", "")))
            # The LangSmith SDK sends its key in this header.
            or self.by_secret(headers.get("x-api-key", ""))
            or self._by_proxy(headers, peer)
            or self._by_cookie(cookie_parser(headers.get("cookie", "")).get(COOKIE, ""))
            or ANONYMOUS
        )

    def by_secret(self, secret: str) -> Caller | None:
        return self._callers.get(_digest(secret.strip()))

    def cookie_for(self, name: str) -> str:
        """Return a sign-in cookie. Its key derives from the token's secret, so changing or removing that ends it."""
        claims = {"sub": name, "jti": uuid4().hex, "exp": self._clock() + SIGN_IN_DURATION}
        return jwt.encode(claims, self._key_of(name), "HS256")

    def read_cookie(self, cookie: str) -> SignIn | None:
        """Return the sign-in of a cookie, or None if it is forged or expired, or its token is gone."""
        with suppress(jwt.InvalidTokenError, RecursionError):
            name = jwt.decode(cookie, options={"verify_signature": False}).get("sub")
            if isinstance(name, str) and name in self._settings.tokens:
                claims = jwt.decode(cookie, self._key_of(name), ["HS256"], options={"require": ["exp", "jti"]})
                # Whoever holds a token can sign a cookie, with any expiry.
                expires = min(int(claims["exp"]), (self._clock() + SIGN_IN_DURATION).timestamp())
                return SignIn(claims["jti"], name, datetime.fromtimestamp(expires, UTC))
        return None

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
        # If there are two headers, the proxy has added its own to one that the browser made up.
        if len(names := headers.getlist(settings.proxy_header)) != 1:
            return None
        name = names[0].encode("latin-1").decode(errors="replace").strip()
        if not 0 < len(name) <= _LONGEST_NAME:
            return None
        if grant := settings.proxy_users.get(name):
            return Caller.from_grant(name, grant)
        return Caller(name, expand_roles(settings.proxy_roles))

    def _by_cookie(self, cookie: str) -> Caller | None:
        if sign_in := self.read_cookie(cookie):
            return replace(Caller.from_grant(sign_in.name, self._settings.tokens[sign_in.name]), sign_in=sign_in)
        return None

    def _key_of(self, name: str) -> bytes:
        return _digest(f"{COOKIE} {self._settings.tokens[name].secret.get_secret_value()}")


def _secret_in(authorization: str) -> str:
    """Return the bearer token or the Basic password. The user, where the Langfuse SDK puts a public key, is ignored."""
    scheme, _, value = authorization.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return b64decode(value).decode().partition(":")[2]
    return value if scheme.lower() == "bearer" else ""


def _digest(secret: str) -> bytes:
    return sha256(secret.encode(errors="replace")).digest()
