"""Connects to agents and notification channels by way of the proxy that the environment names."""

import ssl
from typing import Any
from urllib.request import getproxies, proxy_bypass

import httpx2

LOOPBACK = {"127.0.0.1", "::1", "[::1]", "localhost"}


def transport_for(url: httpx2.URL, *, direct: bool = False, **options: Any) -> httpx2.AsyncHTTPTransport:
    """Return a transport that obeys HTTP_PROXY, HTTPS_PROXY and NO_PROXY. httpx2 would also use ALL_PROXY."""
    proxy = None if direct or proxy_bypass(url.host) else getproxies().get(url.scheme)
    proxy = proxy if not proxy or "://" in proxy else f"http://{proxy}"
    return httpx2.AsyncHTTPTransport(verify=ssl.create_default_context(), proxy=proxy, **options)
