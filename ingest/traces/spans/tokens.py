"""Reads the provider, the tokens and the cost that one span reports. A row's input and output include their parts."""

import math
from itertools import product
from typing import Any

from canaryloop.events import LARGEST_NUMBER, as_text
from canaryloop.formats.names import quote
from canaryloop.ingest.traces.rows import MOST_TOKENS, BadSpan, Span
from canaryloop.settings.otlp import SpanField

_TOKENS: tuple[SpanField, ...] = (
    "input_tokens", "cached_input_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens", "total_tokens"
)  # fmt: skip
# These models' servers count reasoning in the total alone, and many senders do not report it by itself.
_REASON_BESIDE_OUTPUT = ("gemini", "grok")


def fill_usage(span: Span, fields: dict[SpanField, Any], flaws: list[BadSpan]) -> None:
    """Set the span's usage, and add a bad value to `flaws`. One bad count drops all, or the price would be wrong."""
    if "provider" in fields:
        span.provider = as_text(fields["provider"]).strip()
    try:
        if not fields.keys().isdisjoint(_TOKENS):
            counts = [int(_amount(name, fields[name], MOST_TOKENS)) if name in fields else None for name in _TOKENS]
            _fill_tokens(span, counts)
    except BadSpan as flaw:
        flaws.append(flaw)
    try:
        if "cost_usd" in fields:
            span.cost_usd = _amount("cost_usd", fields["cost_usd"], LARGEST_NUMBER)
    except BadSpan as flaw:
        flaws.append(flaw)


def _fill_tokens(span: Span, counts: list[int | None]) -> None:
    sent, read, written, output, reasoning, total = counts
    if span.kind == "embedding":
        span.input_tokens = sent or total or sent
        return
    if output is None and sent is not None and total is not None and total >= sent and not (read or written):
        output, reasoning = total - sent, min(reasoning, total - sent) if reasoning else reasoning
    if (
        sent is not None
        and output is not None
        and ((total or 0) > sent + output or (read or 0) + (written or 0) > sent or (reasoning or 0) > output)
    ):
        cache, thoughts, unexplained = _parts_outside(sent, read or 0, written or 0, output, reasoning or 0, total or 0)
        sent, output = sent + cache, output + thoughts
        if unexplained:
            model = span.model.lower()
            if sent and not reasoning and any(name in model for name in _REASON_BESIDE_OUTPUT):
                output, reasoning = output + unexplained, unexplained
            else:
                # Gemini's built-in tools have prompts of their own. With other models, no rate is known for the rest.
                sent = sent + unexplained if sent and "gemini" in model else None
        _amount("total_tokens", max(sent or 0, output), MOST_TOKENS)
    span.input_tokens, span.cached_input_tokens, span.cache_write_tokens = sent, read, written
    span.output_tokens, span.reasoning_tokens = output, reasoning


def _parts_outside(sent: int, read: int, written: int, output: int, reasoning: int, total: int) -> tuple[int, int, int]:
    """Return the cached tokens outside the input, the reasoning outside the output, and the rest of the total.

    Unless the total shows otherwise or a part is too large, the part is inside its whole, as the conventions say.
    """
    caches = [part for part in (0, read + written, written, read) if sent + part >= read + written]
    thoughts = [part for part in (0, reasoning) if output + part >= reasoning]
    for cache, thought in product(caches, thoughts):
        if sent + cache + output + thought == total:
            return cache, thought, 0
    return caches[0], thoughts[0], max(total - sent - caches[0] - output - thoughts[0], 0)


def _amount(name: str, value: Any, most: float) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not 0 <= number <= most:
        raise BadSpan(f"Its {name} is {quote(value)}, but should be a number from 0 to {most:,}.", name)
    return number
