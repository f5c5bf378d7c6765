"""Keeps other sites' pages out, which a browser would otherwise let reach even a service on loopback."""

from functools import lru_cache
from ipaddress import ip_address

from starlette.datastructures import Headers

from canaryloop.errors import ForbiddenError, InputError
from canaryloop.settings import Settings


class SiteChecks:
    """Checks the Host and the origin of a request. Each method raises ForbiddenError for a foreign one."""

    def __init__(self, settings: Settings) -> None:
        url = settings.public_url
        names = {"localhost", "*.localhost", settings.host.lower(), *settings.allowed_hosts, url.host if url else ""}
        self._names = names
        self._endings = tuple(name.removeprefix("*") for name in names if name and name.startswith("*."))
        self._public_origin = "/".join(str(url).split("/")[:3]) if url else None

    def check_host(self, host: str) -> None:
        """Refuse an unknown host name, which a site could point here by DNS rebinding. An IP address is safe."""
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0].lower().removesuffix(".")
        if host and name not in self._names and not name.endswith(self._endings) and not _is_address(name):
            raise ForbiddenError(
                f"This service does not answer to the name {name[:253]!r}. If it should, add that to allowed_hosts."
            )

    def check_origin(self, headers: Headers) -> None:
        """Refuse a request from another site's page."""
        # Sec-Fetch-Site comes first, as a proxy may rewrite Host. Over plain HTTP, browsers send it only to loopback.
        if site := headers.get("sec-fetch-site"):
            is_own = site in ("same-origin", "none")
        else:
            origin = headers.get("origin")
            is_own = (
                origin is None or origin == self._public_origin or origin.partition("://")[2] == headers.get("host")
            )
        if not is_own:
            raise ForbiddenError("This request came from another site's page, so nothing was changed.")


def is_loopback(host: str) -> bool:
    return ip_address(host).is_loopback if _is_address(host) else host.lower() == "localhost"


def require_tokens(settings: Settings) -> None:
    """Refuse to listen beyond loopback unless tokens are set. Call this before a process opens its socket."""
    if not settings.tokens and not is_loopback(settings.host):
        raise InputError(
            f"Anyone who can reach {settings.host or 'this machine'} would be let in, since no tokens are set. "
            "Set `tokens` (see docs/operating/access.md), or listen on 127.0.0.1."
        )


@lru_cache(256)
def _is_address(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return True
