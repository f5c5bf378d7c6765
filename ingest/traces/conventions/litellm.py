"""LiteLLM follows the GenAI conventions, but gives the parts of its usage only in the text of a Python dictionary."""

import re

from canaryloop.ingest.traces.conventions.convention import Attributes, Convention

_USAGE, _CACHE_HIT, _COST = "metadata.usage_object", "litellm.cache_hit", "litellm.cost_of_cached_reply"
_PART = re.compile(r"""['"](cached_tokens|cache_creation_input_tokens|reasoning_tokens)['"]: (\d{1,9})\b""")


def prepare_litellm(attributes: Attributes) -> None:
    """Add the parts of the usage. A reply from LiteLLM's own cache is free, though it repeats the first one's usage."""
    for name, count in _PART.findall(str(attributes.get(_USAGE))):
        attributes.setdefault(f"gen_ai.usage.{name}", int(count))
    if attributes.get(_CACHE_HIT) is True:
        attributes[_COST] = 0.0


LITELLM = Convention({"cost_usd": (_COST,)}, prepare=prepare_litellm, marks=(_USAGE, _CACHE_HIT))
