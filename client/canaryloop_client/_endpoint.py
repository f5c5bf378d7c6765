"""Makes one request to the service, and reads its reply. No connection is kept, so a fork shares none."""

from __future__ import annotations

# The first look-up of a host would import it, and a fork during an import leaves the child stuck.
import encodings.idna  # noqa: F401
import json
import re
import ssl
import time
import urllib.request
from contextlib import suppress
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from typing import Literal
from urllib.parse import urlsplit

from canaryloop_client._values import describe

_PATH = "/v1/events"
_BUSY = frozenset({408, 429, 502, 503, 504})
_LONGEST_REPLY_BYTES = 16 * 2**20
_LONGEST_RETRY_AFTER_SECONDS = 3600


@dataclass(frozen=True)
class Receipt:
    refusals: list[tuple[str, str]]
    """The field at fault and the reason, for each refused event. The others are stored."""
    notes: list[str]


@dataclass(frozen=True)
class Failure:
    kind: Literal["unavailable", "too_large", "unexplained"]
    reason: str
    retry_after: float = 0


class Endpoint:
    def __init__(self, url: str, token: str) -> None:
        self._url = url.strip().rstrip("/").removesuffix(_PATH) + _PATH
        self._headers = {"Content-Type": "application/x-ndjson", "User-Agent": "canaryloop-client"}
        if token := token.strip():
            self._headers["Authorization"] = f"Bearer {token}"
        self._opener: urllib.request.OpenerDirector | None = None
        self.fault = _fault_of(self._url, token)
        """Why no request can ever be made, if that is so."""

    def post(self, events: list[bytes], seconds: float) -> Receipt | Failure:
        try:
            request = urllib.request.Request(self._url, b"\n".join(events), self._headers)
            self._opener = self._opener or self._make_opener()
            with self._opener.open(request, timeout=seconds) as reply:
                status, retry_after = reply.status, reply.headers.get("Retry-After", "")
                body = reply.read(_LONGEST_REPLY_BYTES)
        except Exception as error:
            return Failure("unavailable", f"{self._url} gave no reply ({describe(error)}).")
        if status in (200, 413, 422) and (receipt := _receipt(body, len(events))):
            return receipt
        reason = f"{self._url} answered {status}{_detail(body)}."
        if status == 413:
            return Failure("too_large", reason)
        return Failure("unavailable" if status in _BUSY else "unexplained", reason, _seconds(retry_after))

    def _make_opener(self) -> urllib.request.OpenerDirector:
        """Return an opener that follows no redirect, which would lose the body and hand the token to another host."""
        opener, address = urllib.request.OpenerDirector(), urlsplit(self._url)
        if address.hostname not in ("localhost", "127.0.0.1", "::1"):
            # Variables only: asking macOS for its proxies crashes a forked process.
            opener.add_handler(urllib.request.ProxyHandler(urllib.request.getproxies_environment()))
        opener.add_handler(urllib.request.HTTPHandler())
        if address.scheme == "https":
            opener.add_handler(urllib.request.HTTPSHandler(context=ssl.create_default_context()))
        return opener


def _fault_of(url: str, token: str) -> str | None:
    """Return why the URL or the token is unusable, or None. Neither is quoted, since it may hold a secret."""
    if not re.fullmatch(r"[!-~]*", token):
        return "The token has a space or a character that is not ASCII."
    with suppress(ValueError):
        if re.fullmatch(r"(?i)https?://[^\s/?#@]+/[^\s?#]*", url) and urlsplit(url).port != 0:
            return None
    return "The URL must look like https://canaryloop.example.com:8470, with no password, '?' or '#'."


def _receipt(body: bytes, events: int) -> Receipt | None:
    """Return the receipt in a reply, or None unless it accounts for every event. Another server's 200 does not."""
    with suppress(Exception):
        reply = json.loads(body)
        if reply["accepted"] + len(reply["rejected"]) == events:
            refusals = [(str(each.get("field")), str(each["reason"])) for each in reply["rejected"]]
            return Receipt(refusals, [str(note) for note in reply.get("notes", ())])
    return None


def _detail(body: bytes) -> str:
    with suppress(Exception):
        return f": {str(json.loads(body)['detail'])[:300].rstrip('.')}"
    return ", not in canaryloop's words"


def _seconds(retry_after: str) -> float:
    with suppress(Exception):
        date = parsedate_tz(retry_after)
        seconds = mktime_tz(date) - time.time() if date else float(retry_after)
        return min(seconds, _LONGEST_RETRY_AFTER_SECONDS) if seconds > 0 else 0
    return 0
