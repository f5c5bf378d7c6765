"""A convention says which attributes of a span mean what."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from canaryloop.settings.otlp import SpanField, SpanKind

Attributes = dict[str, Any]

ANY_VALUE = "*"
# Among the attributes that `prepare` gets, this holds the name of the span.
SPAN_NAME = "span.name"
# A span of no kind is kept for these, since it may be the only one of its trace to have them.
WORTH_KEEPING: tuple[SpanField, ...] = (
    "agent", "version", "session_id", "user_id", "scenario", "user_role", "trace_url", "offline", "sql", "evidence"
)  # fmt: skip


@dataclass(frozen=True)
class Convention:
    """Of a field's `names`, the first that a span or its resource has is read. `kinds` is as the setting otlp_kinds.

    `prepare` is for what a name cannot say. It gets the attributes of each span that has one of the `marks`,
    and adds or replaces attributes that `names` lists. A ValueError, with a sentence, refuses the span. Without
    `marks`, the attributes in `kinds` are the marks.
    """

    names: Mapping[SpanField, tuple[str, ...]]
    kinds: Mapping[str, Mapping[str, SpanKind]] = field(default_factory=dict)
    prepare: Callable[[Attributes], None] | None = None
    marks: tuple[str, ...] = ()
