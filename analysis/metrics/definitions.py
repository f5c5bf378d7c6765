"""Every metric, declared once. Reports, tables and the manual's list all follow from this file."""

import hashlib
from dataclasses import dataclass, replace
from typing import Literal

from canaryloop.analysis.comparison.report import Unit
from canaryloop.analysis.statistics.design import USER_CORRELATION
from canaryloop.settings.judge import JUDGE_SCORE
from canaryloop.signals import BY_KEY, SIGNALS, Signal

Direction = Literal["higher", "lower"]

SCORE_PREFIX = "score:"
JUDGE_KEY = SCORE_PREFIX + JUDGE_SCORE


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
    """Set on the main guards. Money and time take it as a share of control's value."""
    least_margin: float | None = None
    """Set on the signs of failure, which are watched by default with a margin that follows control's rate."""
    widest_margin: float = 0.1
    """The most that such a margin may be."""
    holds_promotion: bool = True
    """Whether a promotion waits for proof that the metric is within a margin that was given for it."""
    correlation: float = USER_CORRELATION
    """How far the test that rolls back discounts a user's many rows. Heavy users' spend is real, so it gets less."""
    full_rows: int = 20
    """How many of one user's rows count in full in the test that promotes. More do once there is much traffic."""

    def is_measured(self, kinds_sent: set[str]) -> bool:
        return not kinds_sent.isdisjoint(self.needs)

    @property
    def relative_margin(self) -> bool:
        return self.unit in ("usd", "ms")

    @property
    def is_rate(self) -> bool:
        """Whether its values lie between 0 and 1, so that their mean says how far they can vary."""
        return self.unit == "share" or self.key == JUDGE_KEY


def _of_signal(signal: Signal) -> Metric:
    return Metric(
        signal.key,
        signal.meaning,
        signal.column,
        signal.better,
        table=signal.counted_in,
        needs=signal.needs,
        # Few users give feedback, so a small rise in it stands for a large one.
        least_margin=None if signal.better == "higher" else 0.005 if signal.sent_as == "feedback" else 0.02,
    )


_COMPLETION_EVIDENCE = ("outcome", "feedback", "signal", "handoff", "pushback")
_SPEND_CORRELATION = 0.05
# A user has more turns than sessions, and a rise in spend often lies with the very heaviest users.
_MORE_FULL_ROWS = 60

_MAIN_GUARDS = (
    Metric(
        "completion",
        "share of sessions completed",
        "completed",
        "higher",
        needs=_COMPLETION_EVIDENCE,
        default_margin=0.03,
    ),
    replace(_of_signal(BY_KEY["handoff"]), default_margin=0.02, least_margin=None),
    Metric(
        "cost",
        "mean USD per session",
        "cost_usd",
        "lower",
        "usd",
        needs=("cost",),
        default_margin=0.15,
        correlation=_SPEND_CORRELATION,
        full_rows=_MORE_FULL_ROWS,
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
        full_rows=_MORE_FULL_ROWS,
    ),
    replace(
        _of_signal(BY_KEY["error"]),
        default_margin=0.02,
        least_margin=None,
        holds_promotion=False,
        full_rows=_MORE_FULL_ROWS,
    ),
)
DEFAULT_MARGINS = {metric.key: metric.default_margin for metric in _MAIN_GUARDS if metric.default_margin}

METRICS = (
    *_MAIN_GUARDS,
    *(_of_signal(signal) for signal in SIGNALS if signal.key not in DEFAULT_MARGINS),
    Metric(
        "declared_completion",
        "share of sessions completed, among those with a declared outcome",
        "outcome",
        "higher",
        needs=("outcome",),
        least_margin=0.03,
        widest_margin=0.03,
    ),
    Metric(
        "approval",
        "share of sessions with no thumbs-down, among those with a standing vote",
        "if(thumbs_up OR thumbs_down, NOT thumbs_down, NULL)",
        "higher",
        needs=("thumbs_up",),
        least_margin=0.03,
    ),
    Metric(
        "feedback_coverage",
        "share of sessions with a standing vote or a correction",
        "thumbs_up OR thumbs_down OR correction",
        "higher",
        needs=("feedback",),
    ),
    Metric("steps", "mean tool calls per session", "steps", "lower", "number", needs=("tools",)),
    Metric(
        "repeated_calls",
        "share of tool calls that repeat an earlier one in the session, among those whose arguments were sent",
        "if(calls_with_args > 0, repeated_calls, NULL)",
        "lower",
        per="calls_with_args",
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
        full_rows=_MORE_FULL_ROWS,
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
        full_rows=_MORE_FULL_ROWS,
    ),
    Metric(
        "declared_outcomes",
        "share of sessions with a declared outcome",
        "toBool(outcome IS NOT NULL)",
        "higher",
        needs=("outcome",),
    ),
)

DEFAULT_GUARDS = tuple(metric.key for metric in METRICS if metric.default_margin or metric.least_margin)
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
