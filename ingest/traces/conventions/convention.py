"""A convention says which attributes of a span mean what."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from canaryloop.ingest.traces.rows import Span
from canaryloop.settings.otlp import SpanField, SpanKind

Attributes = dict[str, Any]

ANY_VALUE = "*"
# Among the attributes that `prepare` gets, this holds the name of the span.
SPAN_NAME = "span.name"
# A span of no kind is kept for these, since it may be the only one of its trace to have them.
WORTH_KEEPING: tuple[SpanField, ...] = (
    "agent", "version", "session_id", "user_id", "scenario", "user_role", "trace_url", "offline", "sql", "evidence"
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class Convention:
    """The attributes by which one framework or instrumentation says what a span is and holds."""

    names: Mapping[SpanField, tuple[str, ...]]
    """The attributes of each field. The first that a span or its resource has is read."""
    kinds: Mapping[str, Mapping[str, SpanKind]] = field(default_factory=dict)
    """The kind of span that each value of an attribute stands for, as in the setting otlp_kinds."""
    prepare: Callable[[Attributes], None] | None = None
    """Adds or replaces attributes, where a name alone cannot say how to read them. A ValueError refuses the span."""
    marks: tuple[str, ...] = ()
    """`prepare` runs on the spans that have one of these attributes. They default to the keys of `kinds`."""
    finish: Callable[[Span, Attributes, str], None] | None = None
    """Corrects a finished row, given the span's attributes and exception. It runs on other conventions' spans too."""
    raised: tuple[str, ...] = ()
    """The attributes that may hold the message of an exception which did not fail the span."""
    rank: int = 100
    """Where conventions disagree, the lower rank wins, and then the file whose name comes first."""
