"""Every metric, declared once. Reports, tables and the manual's list all follow from this file."""

import hashlib
from dataclasses import dataclass
from typing import Literal

from canaryloop.analysis.report import Unit
from canaryloop.analysis.statistics.design import USER_CORRELATION

Direction = Literal["higher", "lower"]

SCORE_PREFIX = "score:"


@dataclass(frozen=True)
class Metric:
    key: str
    meaning: str
    value: str
    """SQL on a row of `table`. NULL leaves the row out."""
    better: Direction | None
    unit: Unit = "share"
    table: Literal["sessions", "turns"] = "sessions"
    per: str | None = None
    """SQL for what the values are divided by in total, where that is not the number of rows."""
    quantile: float | None = None
    """Set where the metric is this quantile of the values, and not their mean."""
    needs: tuple[str, ...] = ()
    """The agent must have sent one of these kinds of event or field, or the metric is unmeasured."""
    default_margin: float | None = None
    """Set on the default guards. Money and time take it as a share of control's value."""
    holds_promotion: bool = True
    correlation: float = USER_CORRELATION
    """How far a user's many rows are discounted. Spend is discounted less, since heavy users' spend is real."""
    promotion_correlation: float | None = None
    """The same for the test that promotes, where it differs: a discount must not let a rise in total spend pass."""

    def is_measured(self, kinds_sent: set[str]) -> bool:
        return not kinds_sent.isdisjoint(self.needs)

    @property
    def relative_margin(self) -> bool:
        return self.unit in ("usd", "ms")


def _share_with(kind: str, meaning: str, better: Direction) -> Metric:
    return Metric(kind, f"share of sessions with {meaning}", kind, better, needs=(kind,))


_COMPLETION_EVIDENCE = ("outcome", "feedback", "signal", "handoff")
_SPEND_CORRELATION = 0.05
_SPEND_PROMOTION_CORRELATION = 0.004

METRICS = (
    Metric(
        "completion",
        "share of sessions completed",
        "completed",
        "higher",
        needs=_COMPLETION_EVIDENCE,
        default_margin=0.03,
    ),
    Metric("handoff", "share of sessions handed off", "handoff", "lower", needs=("handoff",), default_margin=0.02),
    Metric(
        "cost",
        "mean USD per session",
        "cost_usd",
        "lower",
        "usd",
        needs=("cost",),
        default_margin=0.15,
        correlation=_SPEND_CORRELATION,
        promotion_correlation=_SPEND_PROMOTION_CORRELATION,
    ),
    Metric(
        "latency_p95",
        "95th percentile of a turn's milliseconds",
        "latency_ms",
        "lower",
        "ms",
        table="turns",
        quantile=0.95,
        needs=("latency",),
        default_margin=0.15,
    ),
    Metric(
        "error",
        "share of turns that failed",
        "failed",
        "lower",
        table="turns",
        needs=("error",),
        default_margin=0.02,
        holds_promotion=False,
    ),
    _share_with("thumbs_up", "a standing thumbs-up", "higher"),
    _share_with("thumbs_down", "a standing thumbs-down", "lower"),
    _share_with("correction", "a correction", "lower"),
    Metric(
        "feedback_coverage",
        "share of sessions with a standing vote or a correction",
        "thumbs_up OR thumbs_down OR correction",
        "higher",
        needs=("feedback",),
    ),
    Metric("reask", "share of sessions with a re-ask", "reasked", "lower", needs=("question", "reask")),
    _share_with("copy", "a copied answer", "higher"),
    _share_with("manual_query", "a manual query", "lower"),
    Metric("steps", "mean tool calls per session", "steps", "lower", "number", needs=("tools",)),
    Metric(
        "repeated_calls",
        "share of tool calls with the name and arguments of an earlier one in the session",
        "if(steps > 0, repeated_calls, NULL)",
        "lower",
        per="steps",
        needs=("tools",),
    ),
    Metric(
        "recovery",
        "share of sessions with a failed tool call that still completed",
        "if(call_failed, completed, NULL)",
        "higher",
        needs=_COMPLETION_EVIDENCE,
    ),
    Metric(
        "latency_p50",
        "median of a turn's milliseconds",
        "latency_ms",
        "lower",
        "ms",
        table="turns",
        quantile=0.5,
        needs=("latency",),
    ),
    Metric(
        "cost_per_completion",
        "USD of all sessions of known cost, per completed one",
        "cost_usd",
        "lower",
        "usd",
        per="completed",
        needs=_COMPLETION_EVIDENCE,
        correlation=_SPEND_CORRELATION,
        promotion_correlation=_SPEND_PROMOTION_CORRELATION,
    ),
    Metric(
        "declared_outcomes",
        "share of sessions with a declared outcome",
        "toBool(outcome IS NOT NULL)",
        "higher",
        needs=("outcome",),
    ),
)


DEFAULT_MARGINS = {metric.key: metric.default_margin for metric in METRICS if metric.default_margin}
_BY_KEY = {metric.key: metric for metric in METRICS}


def metric_named(key: str, better: Direction | None = None) -> Metric:
    """One of METRICS, or `score:<name>` with the direction given."""
    if key in _BY_KEY:
        return _BY_KEY[key]
    value = entry_sql("scores", key.removeprefix(SCORE_PREFIX))
    return Metric(key, "mean of the sessions' mean scores", value, better, "number", needs=(key,))


def entry_sql(column: str, name: str) -> str:
    """SQL for a map's entry, or NULL. It holds the name's hash, so that no name is too long or can be read as SQL."""
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()
    return (
        f"arrayFirstOrNull((entry, name) -> SHA256(name) = unhex('{digest}'), mapValues({column}), mapKeys({column}))"
    )


def format_value(value: float | None, unit: Unit, *, signed: bool = False) -> str:
    """A value as people read it. A signed one is a difference, and a difference of shares is in points."""
    if value is None:
        return "n/a"
    size = abs(value)
    match unit:
        case "share":
            text = f"{size * 100:.1f}{' pt' if signed else '%'}"
        case "usd":
            text = f"${size:,.{2 if size >= 1 else 4 if size >= 0.001 or round(size, 6) == 0 else 6}f}"
        case "ms":
            text = f"{size:,.0f} ms"
        case "number":
            text = f"{size:,.2f}"
    negative = value < 0 and any(digit in text for digit in "123456789")
    return f"{'-' if negative else '+' if signed else ''}{text}"
