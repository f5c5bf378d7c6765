"""Finds the link that leads a reader back from a page that failed or has nothing to show."""

import re
from typing import NamedTuple
from urllib.parse import urlsplit

from fastapi import Request

_SECTIONS = {"/review": "the review", "/cases": "the cases", "/runs": "the runs", "/digest": "the digest"}
_SECTIONS |= {"/sessions": "the sessions"}
# These addresses only take a form. The page that they show is the item's.
_ITEM_ACTION = re.compile(r"\A(/review/items/[^/]+)/\w+\Z")


class Link(NamedTuple):
    address: str
    text: str


def way_back(request: Request) -> Link:
    """Return a link to the page that the reader came from, or else to the start of the section that they asked for."""
    if (came_from := _referring_page(request)) and (request.method != "GET" or came_from != path_of(request)):
        return Link(came_from, "Back to where you were")
    for path, name in _SECTIONS.items():
        if request.url.path.startswith(path):
            return Link(path, f"Back to {name}")
    return Link("/", "Back to the overview")


def path_of(request: Request) -> str:
    """Return the request's path with its query, for a form to lead back to."""
    path, query = request.scope["raw_path"].decode("latin-1"), request.scope["query_string"].decode("latin-1")
    return f"{path}?{query}" if query else path


def local_path(given: str, otherwise: str) -> str:
    """Return `given` if it is a path of this service. `//host`, and the same with a backslash, lead elsewhere."""
    return given if re.match(r"/([a-z?]|\Z)", given) else otherwise


def _referring_page(request: Request) -> str:
    """Return the path and query of this service's page that led to the request, or an empty text."""
    try:
        referrer = urlsplit(request.headers.get("referer", ""))
    except ValueError:
        return ""
    # A proxy may replace the Host header, and the browser's own word then tells that the site is the same.
    is_ours = referrer.netloc == request.headers.get("host") or request.headers.get("sec-fetch-site") == "same-origin"
    if not is_ours or referrer.path == "/sign-in":
        return ""
    path = _ITEM_ACTION.sub(r"\1", referrer.path)
    return local_path(f"{path}?{referrer.query}" if referrer.query else path, "")
