"""Calls a running service on behalf of the commands."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from typing import Any

import httpx2

from canaryloop.errors import CanaryloopError, ConflictError, InputError, NotFoundError, UnavailableError
from canaryloop.http_transport import LOOPBACK
from canaryloop.settings import Settings

# Besides the service's own 503, what a proxy in front of it answers while it is busy or restarting.
_RETRIED_STATUSES = {408, 429, 502, 503, 504}
_REFUSALS = {404: NotFoundError, 409: ConflictError, 413: InputError, 422: InputError}


class Remote:
    def __init__(self, client: httpx2.Client, retry_seconds: float, on_retry: Callable[[str], None]) -> None:
        self._client = client
        self._retry_seconds = retry_seconds
        self._on_retry = on_retry
        # Without any password, since it is shown.
        self.address = f"{client.base_url.scheme}://{client.base_url.netloc.decode()}"
        self.delivered = 0

    def call(
        self,
        method: str,
        path: str,
        *,
        json: object = None,
        params: dict[str, Any] | None = None,
        slow: bool = False,
        content: bytes | None = None,
        headers: dict[str, str] | None = None,
    ) -> dict[str, Any]:
        """Make one request, with no retry. A refusal is raised as the error that the service made it from."""
        timeout = httpx2.Timeout(10, read=None) if slow else self._client.timeout
        try:
            reply = self._client.request(
                method, path, json=json, params=params, timeout=timeout, content=content, headers=headers
            )
        except httpx2.TransportError as error:
            raise UnavailableError(self._unreachable(error)) from error
        except UnicodeEncodeError:
            raise InputError("An argument is not valid text. Check that the terminal uses UTF-8.") from None
        answer = _json_object(reply)
        if reply.is_success and answer:
            return answer
        raise self._refusal(reply)

    def download(self, path: str, params: dict[str, Any]) -> Generator[bytes, None, None]:
        """Yield a file as the service sends it. One that breaks off raises UnavailableError."""
        try:
            with self._client.stream("GET", path, params=params, timeout=httpx2.Timeout(10, read=None)) as reply:
                if not (reply.is_success and "Content-Disposition" in reply.headers):
                    reply.read()
                    raise self._refusal(reply)
                try:
                    yield from reply.iter_bytes()
                except httpx2.TransportError as error:
                    raise UnavailableError(f"The file from {self.address} broke off. Its log may say why.") from error
        except httpx2.TransportError as error:
            raise UnavailableError(self._unreachable(error)) from error

    def _refusal(self, reply: httpx2.Response) -> CanaryloopError:
        detail = _json_object(reply).get("detail")
        # A path that the service lacks is answered with the bare name of the status.
        if reply.status_code in _REFUSALS and isinstance(detail, str) and detail != "Not Found":
            return _REFUSALS[reply.status_code](detail)
        kind = UnavailableError if reply.status_code in _RETRIED_STATUSES else CanaryloopError
        return kind(self._complaint(reply))

    def send_events(self, body: bytes) -> dict[str, Any]:
        """Post JSON Lines and return the receipt. A body that is too large for the service goes in halves."""
        reply = self._post_until_taken("/v1/events", body)
        if reply.status_code != 413 or "accepted" in _json_object(reply):
            receipt = self._read(reply, "accepted")
            self.delivered += receipt["accepted"]
            return receipt
        lines = body.splitlines(keepends=True)
        if len(lines) == 1:
            reason = f"This event alone is more than the service takes. {_json_object(reply).get('detail', '')}"
            too_large = {"index": 0, "field": None, "reason": reason.strip()}
            return {"accepted": 0, "rejected": [too_large], "notes": []}
        half = len(lines) // 2
        first, second = self.send_events(b"".join(lines[:half])), self.send_events(b"".join(lines[half:]))
        return {
            "accepted": first["accepted"] + second["accepted"],
            "rejected": first["rejected"] + [each | {"index": each["index"] + half} for each in second["rejected"]],
            "notes": list(dict.fromkeys(first["notes"] + second["notes"])),
        }

    def send_export(self, signal: str, body: bytes) -> tuple[int, str]:
        """Post a request of OTLP as JSON. Returns how many of its spans or log records were refused, and why."""
        reply = self._post_until_taken(f"/v1/{signal}", body, "application/json")
        content = _json_object(reply)
        if reply.status_code in (400, 413) and "message" in content:
            raise InputError(content["message"])
        if reply.status_code != 200 or not content.keys() <= {"partialSuccess"} or not reply.content.startswith(b"{"):
            raise CanaryloopError(self._complaint(reply))
        partial = content.get("partialSuccess", {})
        refused = partial.get("rejectedSpans") or partial.get("rejectedLogRecords", 0)
        return int(refused), partial.get("errorMessage", "")

    def rebuild(self, *, accept_loss: bool = False) -> int:
        try:
            reply = self._client.post(
                "/v1/rebuild", params={"accept_loss": accept_loss}, timeout=httpx2.Timeout(10, read=None)
            )
        except httpx2.TransportError as error:
            raise UnavailableError(self._unreachable(error)) from error
        return int(self._read(reply, "events")["events"])

    def backup(self) -> Generator[bytes, None, None]:
        try:
            with self._client.stream("POST", "/v1/backup", timeout=httpx2.Timeout(10, read=300)) as reply:
                if reply.headers.get("Content-Type") != "application/zip":
                    reply.read()
                    raise CanaryloopError(self._complaint(reply))
                try:
                    yield from reply.iter_bytes()
                except httpx2.TransportError as error:
                    raise UnavailableError(f"The backup from {self.address} broke off. Its log may say why.") from error
        except httpx2.TransportError as error:
            raise UnavailableError(self._unreachable(error)) from error

    def _post_until_taken(self, path: str, body: bytes, content_type: str = "application/x-ndjson") -> httpx2.Response:
        deadline = None
        while True:
            try:
                reply = self._client.post(path, content=body, headers={"Content-Type": content_type})
            except httpx2.TransportError as error:
                trouble, asked = self._unreachable(error), ""
            else:
                if reply.status_code not in _RETRIED_STATUSES:
                    return reply
                trouble, asked = self._complaint(reply), reply.headers.get("Retry-After", "")
            if deadline is None:
                deadline = time.monotonic() + self._retry_seconds
                self._on_retry(f"{trouble} Trying again for up to {self._retry_seconds:g} seconds.")
            left = deadline - time.monotonic()
            if left <= 0:
                raise UnavailableError(trouble)
            time.sleep(min(left, max(0.5, int(asked) if asked.isdecimal() else 0)))

    def _read(self, reply: httpx2.Response, expected_key: str) -> dict[str, Any]:
        content = _json_object(reply)
        if expected_key not in content:
            raise CanaryloopError(self._complaint(reply))
        return content

    def _complaint(self, reply: httpx2.Response) -> str:
        content = _json_object(reply)
        detail = content.get("detail") or (content.get("message") if reply.status_code in (429, 503) else None)
        if not isinstance(detail, str) or reply.status_code in (404, 405):
            detail = "That is not a reply of canaryloop: check --url."
        return f"{self.address} answered {reply.status_code}. {detail}"

    def _unreachable(self, error: httpx2.TransportError) -> str:
        cause = str(error).rstrip(".") or type(error).__name__
        return f"The service at {self.address} cannot be reached: {cause}. Is `canaryloop serve` running there?"


@contextmanager
def reach_service(settings: Settings, on_retry: Callable[[str], None]) -> Iterator[Remote]:
    """Connect to the service. `on_retry` is called with the reason, once for each body that has to wait."""
    try:
        url = httpx2.URL(settings.url)
    except httpx2.InvalidURL:
        url = httpx2.URL()
    if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
        raise InputError("The service's address must look like http://127.0.0.1:8470: check --url.")
    token = settings.token and settings.token.get_secret_value()
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    # A proxy from the environment would look for a loopback address on its own machine.
    with httpx2.Client(
        base_url=url, headers=headers, timeout=httpx2.Timeout(60, connect=5), trust_env=url.host not in LOOPBACK
    ) as client:
        yield Remote(client, settings.retry_seconds, on_retry)


def _json_object(reply: httpx2.Response) -> dict[str, Any]:
    try:
        content = reply.json()
    except ValueError:
        return {}
    return content if isinstance(content, dict) else {}
