"""The spans of one trace as a tree, of which any part may be missing."""

from collections.abc import Iterable, Iterator

from canaryloop.ingest.otlp.details import with_details
from canaryloop.ingest.otlp.rows import Span

# Of two spans with the same times, the kind that comes first is the outer.
_OUTER_FIRST = {kind: rank for rank, kind in enumerate(("", "evaluator", "agent", "step", "tool", "retrieval"))}
_USAGE = ("input_tokens", "output_tokens")


class Tree:
    """Of several rows for one span, the last that is given stands. Nothing else depends on their order."""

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
        under_way: list[Span] = []
        for span in self.spans:
            under_way = [other for other in under_way if other.end_us >= span.start_us]
            is_lost = span.parent_id and span.span_id not in self._parents
            if is_lost and (parent := self._likely_parent(span, under_way)):
                self._parents[span.span_id] = parent
            under_way.append(span)
        for span in self.spans:
            self._children.setdefault(parent.span_id if (parent := self.parent(span)) else "", []).append(span)

    def parent(self, span: Span) -> Span | None:
        return self._parents.get(span.span_id)

    def children(self, span: Span | None) -> list[Span]:
        """In the order of their starts. Those of None are the spans that have no parent here."""
        return self._children.get(span.span_id if span else "", [])

    def ancestors(self, span: Span) -> Iterator[Span]:
        """The nearest first."""
        while parent := self.parent(span):
            yield (span := parent)

    def downwards(self) -> list[Span]:
        """Level by level, without evaluators and all below them, which are not the agent's work."""
        found = [span for span in self.children(None) if span.kind != "evaluator"]
        for span in found:
            found += [child for child in self.children(span) if child.kind != "evaluator"]
        return found

    def _is_within(self, span: Span, other: Span) -> bool:
        return span is other or any(each is other for each in self.ancestors(span))

    def _likely_parent(self, span: Span, earlier: list[Span]) -> Span | None:
        """For a span whose parent was dropped or never came: the shortest span that was under way all through it.

        Failing that, as when the clocks of two machines differ, the outermost span of the trace.
        """
        around = [other for other in earlier if other.end_us >= span.end_us and self._may_hold(other, span)]
        around.sort(key=lambda other: (other.end_us - other.start_us, -_order(other)[2]))
        outermost = self._roots if span.kind == "agent" else [*self._agents[:1], *self._roots]
        # A root of no kind is around everything, and says less than an agent does.
        ranked = [*(other for other in around if other.parent_id or other.kind), *outermost]
        return next((other for other in ranked if not self._is_within(other, span)), None)

    def _may_hold(self, outer: Span, span: Span) -> bool:
        """Calls run side by side. One is within another only where a gateway reports the same call again."""
        if outer.kind not in ("model", "embedding"):
            return not (outer.kind == span.kind == "tool") and outer.kind not in ("retrieval", "evaluator")
        inner = [span] if span.kind else [each for each in self.spans if self.parent(each) is span]
        return any(each.kind == outer.kind and _is_same_call(outer, each) for each in inner)


def _is_same_call(outer: Span, inner: Span) -> bool:
    if outer.response_id and inner.response_id:
        return outer.response_id == inner.response_id
    return outer.parent_id != inner.parent_id and all(getattr(outer, name) == getattr(inner, name) for name in _USAGE)


def _order(span: Span) -> tuple[int, int, int, str]:
    return span.start_us, -span.end_us, _OUTER_FIRST.get(span.kind, len(_OUTER_FIRST)), span.span_id
