"""Adds up a turn's tokens and cost, with each call of a model counted once and priced by itself."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any

from msgspec import structs

from canaryloop.ingest.traces.rows import Span
from canaryloop.ingest.traces.turns.tree import Tree
from canaryloop.rates import Rate, TokenCounts, cost_of, price_name

# By `price_name`, the rates at the time of the turn, from the shortest prompts on. Empty if the price is unknown.
Rates = Callable[[str], Sequence[Rate]]

_ALWAYS_SENT = ("input_tokens", "cached_input_tokens", "output_tokens")
# A sum that a framework has made of the same costs may differ from ours in its last digits.
_ROUNDING = 1 + 1e-6


def usage_of(tree: Tree, spans: Sequence[Span], rates: Rates) -> dict[str, Any]:
    """Return a turn's model, tokens and cost. `spans` are those of the agent, from the top down.

    If the cost is unknown, the turn gets the model at fault, so that the report names it. Unless all its tokens are
    that model's, it has no `input_tokens`: settling must never price them, not even once the model has a price.
    """
    calls = _counted(tree, spans)
    if not calls:
        return _named(next((span for span in spans if span.model), None))
    # The turn gets the model that did most of its work.
    main = max(calls, key=lambda call: (call.kind != "embedding", _size([call])))
    totals = _total(calls)
    tokens = {name: count for name, count in totals._asdict().items() if count or name in _ALWAYS_SENT}
    if all(call.cost_usd is None and _has_tokens(call) and _named(call) == _named(main) for call in calls):
        listed = _rates_of(main, rates)
        if len(calls) == 1 or not listed or (len(listed) == 1 and not listed[0].per_request):
            return _named(main) | tokens  # Settling gets the same price from the sum.
    costs = [_cost(call, rates) for call in calls]
    if None in costs:
        reports_usage = any(_reports_usage(call) for call in calls)
        return _named(calls[costs.index(None)]) | ({"output_tokens": totals.output_tokens} if reports_usage else {})
    return _named(main) | (tokens if all(map(_has_tokens, calls)) else {}) | {"cost_usd": sum(filter(None, costs))}


def _named(call: Span | None) -> dict[str, str | None]:
    if call is None:
        return {"model": None}
    return {"model": call.model, "provider": call.provider} if call.provider else {"model": call.model}


def _counted(tree: Tree, spans: Sequence[Span]) -> list[Span]:
    """Return the lowest spans with usage, and the calls of unknown usage. A span above them wins if it knows more."""
    own: dict[str, list[Span]] = {}
    of_tools: dict[str, list[Span]] = {}
    for span in reversed(spans):
        inner_parts: list[list[Span]] = []
        apart_parts: list[list[Span]] = []
        for child in tree.children(span):
            # Some frameworks put a tool or another agent under the call that asked for it, whose usage is not theirs.
            is_apart = child.kind == "tool" or (child.kind == "agent" and span.kind == "model")
            (apart_parts if is_apart else inner_parts).append(own.pop(child.span_id, []))
            apart_parts.append(of_tools.pop(child.span_id, []))
        inner, apart = _joined(inner_parts), _joined(apart_parts)
        if span.kind == "model" or not (inner or apart):
            inner = _with_span(span, inner)
        elif span.cost_usd is None and span.kind != "embedding":
            inner = _with_total(span, inner, apart)
        elif _knows_more(span, inner + apart):
            inner, apart = [_in_place_of(span, inner + apart)], []
        own[span.span_id] = [_with_names_of(span, call) for call in inner] if span.model else inner
        of_tools[span.span_id] = apart
    tops = [span.span_id for span in tree.children(None)]
    return _without_duplicates([call for each in (own, of_tools) for top in tops for call in each.get(top, ())])


def _joined(parts: list[list[Span]]) -> list[Span]:
    """Join the lists within the longest of them, so that calls are not copied again at every level of a deep trace."""
    if not parts:
        return []
    place = max(range(len(parts)), key=lambda place: len(parts[place]))
    joined = parts[place]
    joined[:0] = chain.from_iterable(parts[:place])
    joined += chain.from_iterable(parts[place + 1 :])
    return joined


def _with_span(span: Span, inner: list[Span]) -> list[Span]:
    """Return the calls to count of a span and those within it, which report the same work again."""
    if inner:
        return [_in_place_of(span, inner)] if _knows_more(span, inner) else inner
    is_call = span.kind == "model" or (span.kind == "embedding" and _reports_usage(span))
    return [span] if _has_usage(span) or (is_call and not span.failed) else []


def _with_total(span: Span, inner: list[Span], of_tools: list[Span]) -> list[Span]:
    """Do as `_with_span` for an agent or a step, whose tokens omit embeddings and may include its tools'."""
    if not _has_tokens(span):
        return inner
    embeddings = [call for call in inner if call.kind == "embedding"]
    if not (others := [call for call in inner if call.kind != "embedding"]):
        return inner if _size([span]) == _size(inner + of_tools) else [span, *inner]
    return embeddings + _with_span(span, others) if all(call.kind == "embedding" for call in of_tools) else inner


def _with_names_of(span: Span, call: Span) -> Span:
    """Return the call with the names that it lacks. A framework knows the host that OpenAI's library was pointed at."""
    if not call.model:
        return structs.replace(call, model=span.model, provider=call.provider or span.provider)
    if span.provider and span.kind == call.kind and call.provider.lower() in ("", "openai"):
        return structs.replace(call, provider=span.provider)
    return call


def _knows_more(span: Span, inner: list[Span]) -> bool:
    """Return whether a span's usage fills a gap in that of the calls within it. A mere sum has the same gap."""
    if not _has_usage(span):
        return False
    stated = [call.cost_usd for call in inner if call.cost_usd is not None and _has_usage(call)]
    if stated and span.cost_usd is not None and span.cost_usd <= sum(stated) * _ROUNDING:
        return False
    if all(map(_has_usage, inner)):
        if span.cost_usd is not None or stated:
            return span.cost_usd is not None and len(stated) < len(inner)
        return span.kind == "model" and len(inner) == 1 and _has_more_parts(span, inner[0])
    return not _has_tokens(span) or _size([span]) > _size(filter(_has_tokens, inner))


def _has_more_parts(span: Span, other: Span) -> bool:
    """Return whether two spans report the same input, and the first knows more of its cache or reasoning."""
    tokens, others = _tokens(span), _tokens(other)
    return tokens.input_tokens == others.input_tokens and sum(tokens) > sum(others)


def _in_place_of(span: Span, inner: list[Span]) -> Span:
    """Return the span as the one call that replaces those within it, with their model and any tokens it lacks."""
    named = sorted({(call.model, call.provider) for call in inner if call.model}) or [(span.model, span.provider)]
    if span.cost_usd is None:
        if len(named) > 1 or not named[0][0]:
            # A total over several models cannot be priced.
            return Span(span.trace_id, span.span_id, 0, 0, output_tokens=span.output_tokens)
        return structs.replace(span, model=named[0][0], provider=named[0][1])
    if not span.model:
        span = structs.replace(span, model=inner[0].model, provider=inner[0].provider)
    if not _has_tokens(span) and all(map(_has_tokens, inner)):
        return structs.replace(span, **_total(inner)._asdict())
    return span


def _without_duplicates(calls: list[Span]) -> list[Span]:
    """Drop a call that two instrumentations reported side by side: the same response at the same time."""
    single: list[Span] = []
    latest: dict[tuple[str, int], int] = {}
    for call in sorted(calls, key=lambda call: (call.start_us, call.span_id)):
        key = call.response_id, _size([call]) if call.response_id else 0
        if not call.response_id or key not in latest or call.start_us >= single[latest[key]].end_us:
            latest[key] = len(single)
            single.append(call)
        elif _has_more_parts(call, single[latest[key]]):
            single[latest[key]] = call
    return single


def _reports_usage(span: Span) -> bool:
    return span.input_tokens is not None or span.output_tokens is not None or span.cost_usd is not None


def _has_tokens(span: Span) -> bool:
    """Return whether the span's counts can be believed. Streams report zeros where they have no usage."""
    if span.input_tokens is None:
        return False
    if not span.output_tokens and (span.kind == "embedding" or "embed" in span.model.lower()):
        return bool(span.input_tokens) or span.failed
    if span.output_tokens is None:
        return False
    if span.failed:
        return span.kind == "model" or bool(span.input_tokens)
    return bool(span.input_tokens and (span.output_tokens or not (span.answer or span.asks_for_tools)))


def _has_usage(span: Span) -> bool:
    """Return whether the span has tokens or a cost. A cost of zero that comes from zero tokens does not count."""
    return bool(span.cost_usd) or _has_tokens(span) or (span.cost_usd == 0 and span.input_tokens is None)


def _tokens(call: Span) -> TokenCounts:
    """Return the call's tokens. A row of format 13 whose input is less than its cached part was counted without it."""
    sent, read, written = call.input_tokens or 0, call.cached_input_tokens or 0, call.cache_write_tokens or 0
    output = 0 if call.kind == "embedding" else call.output_tokens or 0
    sent += read + written if read + written > sent else 0
    return TokenCounts(sent, read, written, output, min(call.reasoning_tokens or 0, output))


def _total(calls: Iterable[Span]) -> TokenCounts:
    return TokenCounts(*map(sum, zip(*map(_tokens, calls), strict=True)))


def _size(calls: Iterable[Span]) -> int:
    return sum(tokens.input_tokens + tokens.output_tokens for tokens in map(_tokens, calls))


def _rates_of(call: Span, rates: Rates) -> Sequence[Rate]:
    return rates(price_name(call.model, call.provider)) if call.model else ()


def _cost(call: Span, rates: Rates) -> float | None:
    if not _has_usage(call):
        return 0.0 if any(rate.is_free for rate in _rates_of(call, rates)) else None
    if call.cost_usd is not None:
        return call.cost_usd
    return cost_of(_tokens(call), _rates_of(call, rates)) if _size([call]) else 0.0
