"""Finds the spans that were under way all through a span whose own parent is missing.

Thousands of calls may run at once, so a span is never compared with all the others.
"""

from collections.abc import Iterable, Iterator, Sequence
from heapq import merge

from canaryloop.ingest.traces.rows import Span

# Of two spans with the same times, the kind that comes first is the outer.
_OUTER_FIRST = {kind: rank for rank, kind in enumerate(("", "evaluator", "agent", "step", "tool", "retrieval"))}
_CALLS = ("model", "embedding")
_Group = tuple[object, ...]
_FRAMES: _Group = ("frames",)
_TOOLS: _Group = ("tools",)


class PossibleParents:
    """The spans that may be given an orphan. Each is offered only once `begin` has been called for it."""

    def __init__(self, spans: Iterable[Span]) -> None:
        members: dict[_Group, list[Span]] = {}
        for span in spans:
            for group in _groups_of(span):
                members.setdefault(group, []).append(span)
        self._groups = {group: _ByLength(some) for group, some in members.items()}

    def begin(self, span: Span) -> None:
        for group in _groups_of(span):
            self._groups[group].begin(span)

    def around(self, span: Span, inner: Sequence[Span]) -> Iterator[Span]:
        """Yield those that last until the span's end, the shortest first.

        `inner` is the span itself, or its children if it has no kind.
        """
        end = max(span.start_us, span.end_us)
        searches = (search for search in _searches(span, inner) if search[0] in self._groups)
        return merge(*(self._groups[group].lasting(end, parent) for group, parent in searches), key=_shortest_first)


class _ByLength:
    """Spans as the leaves of a segment tree, the shortest first.

    A node knows the latest end among the begun spans below it, that span's parent, and the latest end under any other
    parent. So a search passes over a whole branch that has nothing for it.
    """

    def __init__(self, spans: Iterable[Span]) -> None:
        self._spans = sorted(spans, key=_shortest_first)
        self._first_leaf = 1 << (len(self._spans) - 1).bit_length()
        self._leaves = {span.span_id: leaf for leaf, span in enumerate(self._spans, self._first_leaf)}
        self._nodes = [(-1, "", -1)] * (2 * self._first_leaf)

    def begin(self, span: Span) -> None:
        node = self._leaves[span.span_id]
        while node:
            latest, parent_id, other = self._nodes[node]
            if span.end_us > latest:
                self._nodes[node] = span.end_us, span.parent_id, other if span.parent_id == parent_id else latest
            elif span.end_us > other and span.parent_id != parent_id:
                self._nodes[node] = latest, parent_id, span.end_us
            else:
                return
            node //= 2

    def lasting(self, end_us: int, not_under: str | None) -> Iterator[Span]:
        """Yield the begun spans that end no earlier than `end_us`, but not those whose parent id is `not_under`."""
        waiting = [1]
        while waiting:
            latest, parent_id, other = self._nodes[node := waiting.pop()]
            if (other if parent_id == not_under else latest) < end_us:
                continue
            if node >= self._first_leaf:
                yield self._spans[node - self._first_leaf]
            else:
                waiting += 2 * node + 1, 2 * node


def depth_of_kind(span: Span) -> int:
    """Return a rank that is greater for a kind of span that usually lies within the others."""
    return _OUTER_FIRST.get(span.kind, len(_OUTER_FIRST))


def _shortest_first(span: Span) -> tuple[int, int, int, str]:
    return span.end_us - span.start_us, -depth_of_kind(span), span.start_us, span.span_id


def _groups_of(span: Span) -> list[_Group]:
    """Return the groups in which a span is looked for as a parent. A call is found by its response or its usage."""
    # A root of no kind is around everything, and says less than an agent does.
    if span.kind in ("retrieval", "evaluator") or not (span.kind or span.parent_id):
        return []
    if span.kind not in _CALLS:
        return [_TOOLS if span.kind == "tool" else _FRAMES]
    by_usage = (span.kind, span.input_tokens, span.output_tokens, bool(span.response_id))
    return [by_usage, (span.kind, span.response_id)] if span.response_id else [by_usage]


def _searches(span: Span, inner: Sequence[Span]) -> set[tuple[_Group, str | None]]:
    """Return the groups that may have a span's parent, each with a parent id that rules a member out.

    A call holds another only if a gateway reports it again: with the same response id, or, where one of the two has
    none, with the same usage under another parent.
    """
    searches: set[tuple[_Group, str | None]] = {(_FRAMES, None)}
    if span.kind != "tool":
        searches.add((_TOOLS, None))
    for call in inner:
        usage = (call.kind, call.input_tokens, call.output_tokens)
        searches.add(((*usage, False), call.parent_id))
        searches.add(((call.kind, call.response_id), None) if call.response_id else ((*usage, True), call.parent_id))
    return searches
