"""The spans of one trace as a tree, of which any part may be missing."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from canaryloop.ingest.traces.rows import Span
from canaryloop.ingest.traces.turns.details import with_details
from canaryloop.ingest.traces.turns.orphans import PossibleParents, depth_of_kind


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
        # Some ancestor of each span that has a parent, through which its top is found in few steps.
        self._shortcuts: dict[str, Span] = {}
        for span in self.spans:
            if parent := spans.get(span.parent_id):
                self._attach(span, [parent])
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

    def nearest_above(self, is_wanted: Callable[[Span], object]) -> dict[str, Span]:
        """Return the nearest wanted ancestor of each span of `downwards` that has one, by the span's id."""
        found: dict[str, Span] = {}
        for span in self.downwards():
            if (parent := self.parent(span)) and (above := parent if is_wanted(parent) else found.get(parent.span_id)):
                found[span.span_id] = above
        return found

    def _attach(self, span: Span, candidates: Iterable[Span]) -> None:
        """Give a span that has no parent yet the first of the candidates that is not the span itself or below it."""
        if parent := next((other for other in candidates if self._top_of(other) is not span), None):
            self._parents[span.span_id] = self._shortcuts[span.span_id] = parent

    def _top_of(self, span: Span) -> Span:
        passed = []
        while above := self._shortcuts.get(span.span_id):
            passed.append(span.span_id)
            span = above
        self._shortcuts.update(dict.fromkeys(passed, span))
        return span

    def _adopt_orphans(self) -> None:
        """Give a parent to each span whose own was dropped or never came: the shortest that was around it.

        Failing that, as when the clocks of two machines differ, it gets the outermost span of the trace.
        """
        lost = (span for span in self.spans if span.parent_id and span.span_id not in self._parents)
        orphans: dict[str, list[Span]] = {span.span_id: [] for span in lost}
        if not orphans:
            return
        for span in self.spans:
            if span.kind and (parent := self.parent(span)) and parent.span_id in orphans:
                orphans[parent.span_id].append(span)
        roots = [span for span in self.spans if not span.parent_id]
        first_agent = [span for span in self.spans if span.kind == "agent"][:1]
        possible = PossibleParents(self.spans)
        for span in self.spans:
            if span.span_id in orphans:
                around = possible.around(span, [span] if span.kind else orphans[span.span_id])
                self._attach(span, chain(around, () if span.kind == "agent" else first_agent, roots))
            possible.begin(span)


def _order(span: Span) -> tuple[int, int, int, str]:
    return span.start_us, -span.end_us, depth_of_kind(span), span.span_id
