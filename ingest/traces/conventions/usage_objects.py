"""Reads a model's usage where a framework sends it as one JSON object."""

from canaryloop.ingest.traces.conventions.convention import Attributes
from canaryloop.ingest.traces.conventions.langfuse_usage import read_usage_details

# In the order of `Counts`.
_NAMES = (
    "input_tokens", "cache_read.input_tokens", "cache_write.input_tokens", "output_tokens", "reasoning.output_tokens",
    "total_tokens",
)  # fmt: skip


def spread_usage(attributes: Attributes, usage: object) -> None:
    """Add the object's counts under the names of the GenAI conventions, unless the span has those already."""
    if isinstance(usage, dict):
        for name, count in zip(_NAMES, read_usage_details(usage), strict=True):
            attributes.setdefault(f"gen_ai.usage.{name}", count)
