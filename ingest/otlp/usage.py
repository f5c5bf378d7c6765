"""A turn's tokens and cost, with each call of a model counted once."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from msgspec import structs

from canaryloop.ingest.otlp.rows import Span
from canaryloop.ingest.otlp.tree import Tree


class Rate(Protocol):
    @property
    def from_tokens(self) -> int: ...
    @property
    def per_request(self) -> float: ...
    @property
    def per_input(self) -> float: ...
    @property
    def per_cached_input(self) -> float: ...
    @property
    def per_output(self) -> float: ...


# A model's rates at the time of the turn, from the shortest prompts on. None where its price is unknown.
Rates = Callable[[str], Sequence[Rate]]


def usage_of(tree: Tree, spans: Sequence[Span], rates: Rates) -> dict[str, Any]:
    """The fields of a turn. `spans` are those of the agent, from the top down."""
    calls = _counted(tree, spans)
    if not calls:
        return {"model": next((span.model for span in spans if span.model), None)}
    # The turn goes by the model that did most of its work.
    main = max(calls, key=lambda call: (call.kind != "embedding", sum(_tokens(call))))
    if not all(map(_has_usage, calls)):
        return {"model": main.model}
    fields: dict[str, Any] = {"model": main.model}
    if all(map(_has_tokens, calls)):
        totals = [sum(column) for column in zip(*map(_tokens, calls), strict=True)]
        fields |= dict(zip(("input_tokens", "cached_input_tokens", "output_tokens"), totals, strict=True))
    if all(call.cost_usd is None and call.model == main.model for call in calls):
        listed = rates(main.model) if main.model else ()
        if len(calls) == 1 or (len(listed) == 1 and not listed[0].per_request):
            return fields  # Settling prices the sum just as rightly.
    costs = [_cost(call, rates) for call in calls]
    if None in costs:
        # Under the name of the model that lacks a price, settling finds none either, and the report names it.
        return fields | {"model": calls[costs.index(None)].model}
    return fields | {"cost_usd": sum(filter(None, costs))}


def _counted(tree: Tree, spans: Sequence[Span]) -> list[Span]:
    """The lowest spans with usage, and the calls whose usage is unknown. A span above them counts if it knows more."""
    below: dict[str, list[Span]] = {}
    for span in reversed(spans):
        inner = [call for child in tree.children(span) for call in below.pop(child.span_id, ())]
        knows_more = not all(map(_has_usage, inner)) or (
            span.cost_usd is not None and any(call.cost_usd is None for call in inner)
        )
        if _has_usage(span) and inner and knows_more:
            below[span.span_id] = [_in_place_of(span, inner)]
        elif not inner and (_has_usage(span) or (span.kind == "model" and not span.failed)):
            below[span.span_id] = [span]
        else:
            below[span.span_id] = inner
        if span.model:
            below[span.span_id] = [
                call if call.model else structs.replace(call, model=span.model) for call in below[span.span_id]
            ]
    return _without_twins([call for span in tree.children(None) for call in below.get(span.span_id, ())])


def _in_place_of(span: Span, inner: list[Span]) -> Span:
    models = {call.model for call in inner}
    if span.cost_usd is None:
        # A total over several models cannot be priced.
        model = "" if len(models - {""}) > 1 else max(models) or span.model
        return structs.replace(span, model=model) if model else Span(span.trace_id, span.span_id, 0, 0)
    span = structs.replace(span, model=span.model or inner[0].model)
    if not _has_tokens(span) and all(map(_has_tokens, inner)):
        span.input_tokens, span.cached_input_tokens, span.output_tokens = map(
            sum, zip(*map(_tokens, inner), strict=True)
        )
    return span


def _without_twins(calls: list[Span]) -> list[Span]:
    """Two instrumentations may report one call side by side: the same response, at the same time."""
    single: list[Span] = []
    ends: dict[tuple[str, tuple[int, int, int]], int] = {}
    for call in sorted(calls, key=lambda call: (call.start_us, call.span_id)):
        key = call.response_id, _tokens(call)
        if not call.response_id or call.start_us >= ends.get(key, 0):
            single.append(call)
            ends[key] = call.end_us
    return single


def _has_tokens(span: Span) -> bool:
    return span.input_tokens is not None and (span.output_tokens is not None or span.kind == "embedding")


def _has_usage(span: Span) -> bool:
    return span.cost_usd is not None or _has_tokens(span)


def _tokens(call: Span) -> tuple[int, int, int]:
    """Input, cached and output. Input that is less than its cached part was counted without it."""
    total, cached = call.input_tokens or 0, call.cached_input_tokens or 0
    return total + cached if cached > total else total, cached, call.output_tokens or 0


def _cost(call: Span, rates: Rates) -> float | None:
    if call.cost_usd is not None:
        return call.cost_usd
    total, cached, output = _tokens(call)
    if not call.model or not (reached := [rate for rate in rates(call.model) if rate.from_tokens <= total]):
        return None
    rate = reached[-1]
    return (
        rate.per_request + (total - cached) * rate.per_input + cached * rate.per_cached_input + output * rate.per_output
    )
