"""Finds a request's rule before the router runs, by the router's own patterns and in its order."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fastapi.routing import iter_route_contexts
from starlette.routing import BaseRoute, Mount, compile_path

from canaryloop.service.http.access.rules import RULES, UNLISTED, Rule
from canaryloop.service.http.pages.rendering import PageRoute


@dataclass(frozen=True)
class Entry:
    method: str
    path: str
    pattern: re.Pattern[str]
    is_page: bool
    rule: Rule

    @property
    def key(self) -> str:
        return f"{self.method} {self.path}"


def entries_of(routes: Sequence[BaseRoute]) -> Iterator[Entry]:
    """HEAD goes by the rule of GET."""
    for route in iter_route_contexts(routes):
        path = f"{route.path}/{{path:path}}" if isinstance(route.original_route, Mount) else route.path or ""
        for method in sorted({"GET" if each == "HEAD" else each for each in route.methods or ["GET"]}):
            rule = RULES.get(f"{method} {path}", UNLISTED)
            yield Entry(method, path, compile_path(path)[0], isinstance(route.original_route, PageRoute), rule)


class Table:
    def __init__(self, routes: Sequence[BaseRoute]) -> None:
        self._by_method: dict[str, list[Entry]] = {}
        for entry in entries_of(routes):
            self._by_method.setdefault(entry.method, []).append(entry)

    def find(self, method: str, path: str) -> tuple[Entry | None, dict[str, str]]:
        """With the path's parameters."""
        for entry in self._by_method.get("GET" if method == "HEAD" else method, ()):
            if found := entry.pattern.match(path):
                return entry, found.groupdict()
        return None, {}
