"""Reads the tokens and the cost that one span reports."""

import math
from typing import Any

from canaryloop.events import LARGEST_NUMBER, as_text
from canaryloop.ingest.names import quote
from canaryloop.ingest.otlp.rows import MOST_TOKENS, Span
from canaryloop.ingest.refusals import BadSpan
from canaryloop.settings.otlp import SpanField

_TOKENS: tuple[SpanField, ...] = (
    "input_tokens",
    "cached_input_tokens",
    "cache_write_tokens",
    "output_tokens",
    "reasoning_tokens",
)


def fill_usage(span: Span, fields: dict[SpanField, Any], flaws: list[BadSpan]) -> None:
    """With one bad count of tokens, the others would give a wrong price."""
    span.provider = as_text(fields.get("provider", "")).strip()
    try:
        counts = {name: int(_amount(name, fields[name], MOST_TOKENS)) for name in _TOKENS if name in fields}
        for name, count in counts.items():
            setattr(span, name, count)
    except BadSpan as flaw:
        flaws.append(flaw)
    try:
        if "cost_usd" in fields:
            span.cost_usd = _amount("cost_usd", fields["cost_usd"], LARGEST_NUMBER)
    except BadSpan as flaw:
        flaws.append(flaw)


def _amount(name: str, value: Any, most: float) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not 0 <= number <= most:
        raise BadSpan(f"Its {name} is {quote(value)}, but should be a number from 0 to {most:,}.", name)
    return number
