"""Reads usage and cost from a JSON object whose keys are whatever an SDK, an integration or the application wrote."""

import re
from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

from canaryloop.ingest.traces.conventions.convention import Attributes

_INPUT = ("input", "prompt_tokens", "input_tokens", "prompt_token_count")
_OUTPUT = ("output", "completion_tokens", "output_tokens", "candidates_token_count")
_TOTAL = ("total", "total_tokens", "total_token_count")
_IS_READ = re.compile(r"(?<!un)(?<!non_)cached|cache_read|cache_hit").search
_IS_WRITE = re.compile(r"cache_creation|cache_write|ephemeral").search
_IS_REASONING = re.compile(r"reasoning|thought|thinking").search
# These repeat tokens that another key holds: LangChain's service tiers, and Gemini's sum of all cached modalities.
_IS_REPEAT = re.compile(r"(in|out)put_priority|cached_content_token_count").match
# No single call has this many tokens or dollars.
_IMPLAUSIBLE = 2**32
# In the order of `Counts`.
_GEN_AI_NAMES = (
    "input_tokens", "cache_read.input_tokens", "cache_write.input_tokens", "output_tokens", "reasoning.output_tokens",
    "total_tokens",
)  # fmt: skip


class Counts(NamedTuple):
    """The tokens of one observation, each None if it is unknown."""

    input: float | None
    cached: float | None
    cache_write: float | None
    output: float | None
    reasoning: float | None
    total: float | None


def read_usage_details(usage: dict[str, Any]) -> Counts:
    """Return the counts. Input and output include their parts, unless the total or their size shows otherwise."""
    counts: dict[str, Any] = {}
    nested: dict[str, Any] = {}
    for key, value in usage.items():
        if isinstance(value, dict):
            nested |= {_snake_case(name): count for name, count in value.items() if count is not None}
        elif value is not None and not isinstance(value, list):
            counts[_snake_case(key)] = value
    # As OpenAI counts, the details are parts of the input and the output. So they are in the usage of Vercel's AI SDK.
    is_inclusive = "prompt_tokens" in counts or "cachedInputTokens" in usage
    is_inclusive = is_inclusive or any(_snake_case(key).endswith("_details") for key in usage if usage[key])
    sent, output, total = (
        _sum([counts.pop(key) for key in names if key in counts][:1]) for names in (_INPUT, _OUTPUT, _TOTAL)
    )
    read, written, reasoning = (
        _part(counts, is_part) or _part(nested, is_part) for is_part in (_IS_READ, _IS_WRITE, _IS_REASONING)
    )
    if not is_inclusive:
        sent, output = _with_parts(counts, sent, written, output, total)
    return Counts(sent, read, written, output, reasoning, total)


def spread_usage(attributes: Attributes, usage: object) -> None:
    """Add the object's counts under the names of the GenAI conventions, unless the span has those already."""
    if isinstance(usage, dict):
        for name, count in zip(_GEN_AI_NAMES, read_usage_details(usage), strict=True):
            attributes.setdefault(f"gen_ai.usage.{name}", count)


def read_cost_details(costs: dict[str, Any]) -> float | None:
    """Return the total in USD, or None if it is unknown."""
    totals = [cost for key, cost in costs.items() if _snake_case(key) in ("total", "total_cost")]
    return _sum(totals[:1] or list(costs.values()))


def _with_parts(
    others: dict[str, Any], sent: float | None, written: float | None, output: float | None, total: float | None
) -> tuple[float | None, float | None]:
    """Return the whole input and output. As Langfuse counts, a token is under one key, unless the total differs."""
    apart = {key: count for key, count in others.items() if not (_IS_REPEAT(key) or _IS_WRITE(key))}
    inputs = [count for key, count in apart.items() if "input" in key or "prompt" in key or _IS_READ(key)]
    outputs = [count for key, count in apart.items() if "output" in key or "thought" in key]
    whole_input = _sum([*filter(None, [written]), *inputs, sent]) if sent is not None else _sum(inputs)
    whole_output = _sum([*outputs, output]) if output is not None else _sum(outputs)
    if not total or whole_input is None or whole_output is None:
        return whole_input, whole_output
    for pair in product((whole_input, sent or 0), (whole_output, output or 0)):
        if sum(pair) == total:
            return pair
    # The LangChain handlers take each detail off the input, even two that overlap, and stop at zero.
    overlaps = any(key.startswith("input_") and "ephemeral" in key for key in others)
    return (total - whole_output if overlaps and total > whole_output else whole_input), whole_output


def _part(counts: dict[str, Any], is_part: Callable[[str], object]) -> float | None:
    """Return the sum of the keys of one kind. A sum that was sent beside its own terms counts once."""
    keys = [key for key in counts if is_part(key) and "priority" not in key]
    terms = [key for key in keys if "ephemeral" in key or "modality" in key]
    sums = (_sum([counts[key] for key in some]) for some in (terms, [key for key in keys if key not in terms]))
    return max((each for each in sums if each is not None), default=None)


def _sum(amounts: list[Any]) -> float | None:
    """Return the sum, or None if a term is no amount. To refuse the span would make its turn look cheaper."""
    known = amounts and all(isinstance(amount, int | float) and amount >= 0 for amount in amounts)
    return sum(amounts) if known and sum(amounts) < _IMPLAUSIBLE else None


def _snake_case(key: str) -> str:
    return key if key.islower() else re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key).lower()
