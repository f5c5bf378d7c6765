"""The spans of one trace as a tree, of which any part may be missing."""

from collections.abc import Iterable, Iterator

from canaryloop.ingest.traces.rows import Span
from canaryloop.ingest.traces.turns.details import with_details

# Of two spans with the same times, the kind that comes first is the outer.
_OUTER_FIRST = {kind: rank for rank, kind in enumerate(("", "evaluator", "agent", "step", "tool", "retrieval"))}
_USAGE = ("input_tokens", "output_tokens")
_CALLS = ("model", "embedding")
_Group = tuple[object, ...]
_FRAMES: _Group = ("frames",)
_TOOLS: _Group = ("tools",)


class Tree:
    """The spans of a trace with their parents. The order of the rows matters only in that a span's last row wins."""

    def __init__(self, rows: Iterable[Span]) -> None:
        spans: dict[str, Span] = {}
        details: dict[str, list[Span]] = {}
        for row in rows:
            if row.kind == "details":
                details.setdefault(row.span_id, []).append(row)
            elif row.kind != "evaluation":
                spans[row.span_id] = row
        for span_id in spans.keys() & details.keys():
            spans[span_id] = with_details(spans[span_id], details[span_id])
        self.spans = sorted(spans.values(), key=_order)
        self._parents: dict[str, Span] = {}
        self._children: dict[str, list[Span]] = {}
        for span in self.spans:
            if (parent := spans.get(span.parent_id)) and not self._is_within(parent, span):
                self._parents[span.span_id] = parent
        self._roots = [span for span in self.spans if not span.parent_id]
        self._agents = [span for span in self.spans if span.kind == "agent"]
        self._adopt_orphans()
        for span in self.spans:
            self._children.setdefault(parent.span_id if (parent := self.parent(span)) else "", []).append(span)

    def parent(self, span: Span) -> Span | None:
        return self._parents.get(span.span_id)

    def children(self, span: Span | None) -> list[Span]:
        """Return a span's children in the order of their starts, or for None the spans that have no parent."""
        return self._children.get(span.span_id if span else "", [])

    def ancestors(self, span: Span) -> Iterator[Span]:
        """Yield a span's ancestors, the nearest first."""
        while parent := self.parent(span):
            yield (span := parent)

    def downwards(self) -> list[Span]:
        """Return the spans level by level, without evaluators and all below them, which are not the agent's work."""
        found = [span for span in self.children(None) if span.kind != "evaluator"]
        for span in found:
            found += [child for child in self.children(span) if child.kind != "evaluator"]
        return found

    def _is_within(self, span: Span, other: Span) -> bool:
        return span is other or any(each is other for each in self.ancestors(span))

    def _adopt_orphans(self) -> None:
        """Give a parent to each span whose own was dropped or never came."""
        lost = (span for span in self.spans if span.parent_id and span.span_id not in self._parents)
        orphans: dict[str, list[Span]] = {span.span_id: [] for span in lost}
        if not orphans:
            return
        for span in self.spans:
            if span.kind and (parent := self.parent(span)) and parent.span_id in orphans:
                orphans[parent.span_id].append(span)
        # By group, so that thousands of parallel calls are not each compared with all the others.
        under_way: dict[_Group, list[Span]] = {}
        for span in self.spans:
            if span.span_id in orphans:
                inner = [span] if span.kind else orphans[span.span_id]
                groups = _groups_around(span, inner) & under_way.keys()
                for group in groups:
                    under_way[group] = [other for other in under_way[group] if other.end_us >= span.start_us]
                earlier = [other for group in groups for other in under_way[group] if _may_hold(other, inner)]
                if parent := self._likely_parent(span, earlier):
                    self._parents[span.span_id] = parent
            for group in _groups_of(span):
                under_way.setdefault(group, []).append(span)

    def _likely_parent(self, span: Span, earlier: list[Span]) -> Span | None:
        """Return the shortest of the `earlier` spans that was under way all through this one.

        Failing that, as when the clocks of two machines differ, the outermost span of the trace.
        """
        around = [other for other in earlier if other.end_us >= span.end_us]
        around.sort(key=lambda other: (other.end_us - other.start_us, -_order(other)[2], other.start_us, other.span_id))
        outermost = self._roots if span.kind == "agent" else [*self._agents[:1], *self._roots]
        # A root of no kind is around everything, and says less than an agent does.
        ranked = [*(other for other in around if other.parent_id or other.kind), *outermost]
        return next((other for other in ranked if not self._is_within(other, span)), None)


def _groups_of(span: Span) -> list[_Group]:
    """Return the groups in which a span is looked for as a parent. A call is found by its response or its usage."""
    if span.kind not in _CALLS:
        return [] if span.kind in ("retrieval", "evaluator") else [_TOOLS if span.kind == "tool" else _FRAMES]
    by_usage = (span.kind, span.input_tokens, span.output_tokens, bool(span.response_id))
    return [by_usage, (span.kind, span.response_id)] if span.response_id else [by_usage]


def _groups_around(span: Span, inner: list[Span]) -> set[_Group]:
    """Return the groups that may have a span's parent. `inner` is the span, or its children if it has no kind."""
    groups = {_FRAMES} if span.kind == "tool" else {_FRAMES, _TOOLS}
    for call in inner:
        usage = (call.kind, call.input_tokens, call.output_tokens)
        groups |= {(*usage, False), (call.kind, call.response_id) if call.response_id else (*usage, True)}
    return groups


def _may_hold(outer: Span, inner: list[Span]) -> bool:
    """Return whether a span can be the parent. A call holds another only if a gateway reports it again."""
    return outer.kind not in _CALLS or any(each.kind == outer.kind and _is_same_call(outer, each) for each in inner)


def _is_same_call(outer: Span, inner: Span) -> bool:
    if outer.response_id and inner.response_id:
        return outer.response_id == inner.response_id
    return outer.parent_id != inner.parent_id and all(getattr(outer, name) == getattr(inner, name) for name in _USAGE)


def _order(span: Span) -> tuple[int, int, int, str]:
    return span.start_us, -span.end_us, _OUTER_FIRST.get(span.kind, len(_OUTER_FIRST)), span.span_id
