"""The rows of traces with very many spans, in the shapes that are hard to assemble."""

from collections.abc import Callable
from typing import Any

from canaryloop.ingest.traces.rows import Call, Span

_START = 1_750_000_000 * 10**6
_END = _START + 10**9


def _span(name: str, parent: str, kind: str, start: int = 0, end: int = 0, **fields: Any) -> Span:
    """Return a span that starts `start` microseconds after the trace, and ends `end` before it."""
    if kind == "model":
        fields |= {"model": "gpt-4o", "input_tokens": 100, "output_tokens": 10}
    elif kind == "tool":
        fields |= {"calls": [Call(name=f"tool {start % 7}")]}
    return Span("trace", name, _START + start, _END - end, parent, kind=kind, service="shop", **fields)


def _calls(count: int, parent: Callable[[int], str], *kinds: str, root: str = "agent") -> list[Span]:
    """Return a root and calls that are all under way at once, some of them within others."""
    calls = (_span(f"c{n}", parent(n), kinds[n % len(kinds)], n + 1, 1 + n * 7919 % count) for n in range(count))
    return [_span("root", "", root), *calls]


def _nested(count: int, *kinds: str, lost: bool = False, **fields: Any) -> list[Span]:
    """Return spans that each lie within the one before."""
    prefix = "lost" if lost else "c"
    return [
        _span(f"c{n}", f"{prefix}{n - 1}" if n else "", kinds[n % len(kinds)], n, n, **fields) for n in range(count)
    ]


def _with_a_call_at_each_level(levels: list[Span]) -> list[Span]:
    return [*levels, *(_span(f"m{n}", each.span_id, "model", n + 1, 10**8) for n, each in enumerate(levels))]


SHAPES: dict[str, Callable[[int], list[Span]]] = {
    "calls with their parent": lambda count: _calls(count, lambda _: "root", "model"),
    "calls with one missing parent": lambda count: _calls(count, lambda _: "lost", "model"),
    "calls that each miss a parent": lambda count: _calls(count, lambda n: f"lost{n}", "model"),
    "tools and calls with their parent": lambda count: _calls(count, lambda _: "root", "model", "tool"),
    "tools and calls with one missing parent": lambda count: _calls(count, lambda _: "lost", "model", "tool"),
    "steps and tools that each miss a parent": lambda count: _calls(count, lambda n: f"lost{n}", "step", "tool"),
    "bare calls under a root of no kind": lambda count: _calls(count, lambda _: "root", "model", root=""),
    "bare calls that miss a root of no kind": lambda count: _calls(count, lambda _: "lost", "model", root=""),
    "nested agents and tools": lambda count: _nested(count, "agent", "tool", version="v1"),
    "nested steps that each miss a parent": lambda count: _nested(count, "step", lost=True),
    "nested steps with a call each": lambda count: _with_a_call_at_each_level(_nested(count // 2, "step")),
    "nested spans of no kind with a call each": lambda count: _with_a_call_at_each_level(_nested(count // 2, "")),
}
