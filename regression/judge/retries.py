"""Decides whether a request to the judge is sent again, and when, as OpenAI's own clients do."""

import random
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime

import httpx2

_MAX_RETRY_AFTER_SECONDS = 120


def backoff_seconds(retries: int) -> float:
    return min(0.5 * 2.0**retries, 8) * random.uniform(0.75, 1)


def retry_delay(response: httpx2.Response, retries: int) -> float | None:
    """Return the seconds to wait before sending again, or None if the response is final."""
    is_transient = response.status_code in (408, 409, 429) or response.is_server_error
    retry = {"true": True, "false": False}.get(response.headers.get("x-should-retry", ""), is_transient)
    if response.is_success or not retry or (seconds := _retry_after(response.headers)) > _MAX_RETRY_AFTER_SECONDS:
        return None
    return seconds if seconds > 0 else backoff_seconds(retries)


def _retry_after(headers: httpx2.Headers) -> float:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return float(headers[name]) / per_second
    with suppress(KeyError, ValueError, OverflowError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return 0
