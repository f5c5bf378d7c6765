"""Declares every metric and every unit. Reports, pages, Prometheus series and the manual all follow from this file.

A new metric is an entry in `METRICS`, and a new unit is an entry in `UNITS`. A signal's metric needs no entry, since it
follows from the signal's declaration in `core/signals.py`.
"""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from canaryloop.analysis.statistics.bounds import SUSPECT_ERRORS
from canaryloop.analysis.statistics.design import USER_CORRELATION
from canaryloop.settings.judge import JUDGE_SCORE
from canaryloop.signals import BY_KEY, SIGNALS, Signal

Direction = Literal["higher", "lower"]
MarginKind = Literal["points", "relative", "absolute"]

SCORE_PREFIX = "score:"
JUDGE_KEY = SCORE_PREFIX + JUDGE_SCORE


@dataclass(frozen=True)
class UnitSpec:
    """How the values of a unit are written, exported to Prometheus and given a margin."""

    format: Callable[[float], str]
    """Writes a value that is not negative."""
    base_unit: str
    """The unit in which Prometheus gets the values."""
    per_base_unit: float = 1
    format_difference: Callable[[float], str] | None = None
    """Writes the size of a difference, where that reads differently from a value."""
    margin_kind: MarginKind = "absolute"
    """Whether a margin is in percentage points, a share of control's value (where lower is better), or in the unit."""
    smallest_margin: float = 0
    """The floor under a relative margin, in the unit, for a control whose value is next to zero."""


def _format_usd(usd: float) -> str:
    decimals = 2 if usd >= 1 else 4 if usd >= 0.001 or round(usd, 6) == 0 else 6
    return f"${usd:,.{decimals}f}"


UNITS = {
    "share": UnitSpec(
        "{:.1%}".format, "ratio", format_difference=lambda size: f"{size * 100:.1f} pt", margin_kind="points"
    ),
    "usd": UnitSpec(_format_usd, "usd", margin_kind="relative", smallest_margin=0.0001),
    "ms": UnitSpec("{:,.0f} ms".format, "seconds", per_base_unit=1000, margin_kind="relative"),
    "number": UnitSpec("{:,.2f}".format, "number"),
}


@dataclass(frozen=True)
class Gauge:
    """The Prometheus series that holds a metric's recent value. Metrics that share a name differ in their labels."""

    name: str
    help: str
    labels: Mapping[str, str] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Metric:
    """A number that is compared between versions: how it is computed, shown and guarded."""

    key: str
    meaning: str
    """What the metric is, as the end of a sentence that begins "The"."""
    value: str
    """SQL for the value on a row of `table`. NULL leaves the row out."""
    better: Direction | None
    unit: str = "share"
    """A key of `UNITS`."""
    table: Literal["sessions", "turns"] = "sessions"
    per: str | None = None
    """SQL for the denominator, where the metric is a ratio of two totals and not a mean."""
    quantile: float | None = None
    """The quantile of the values that is the metric, where that is not their mean."""
    needs: tuple[str, ...] = ()
    """The agent must have sent one of these kinds of event or field, or the metric is unmeasured."""
    default_margin: float | None = None
    """The margin of a main guard, of the kind that its unit has."""
    least_margin: float | None = None
    """The floor under a margin that follows control's rate. A metric that has one is a watched guard by default."""
    widest_margin: float = 0.1
    """The ceiling over such a margin."""
    holds_promotion: bool = True
    """Whether a promotion waits for proof that the metric is within a margin that was given for it."""
    suspect_errors: float = SUSPECT_ERRORS
    """As a watched guard, the metric delays a promotion while it is past its margin and this many standard errors."""
    correlation: float = USER_CORRELATION
    """How far the test that rolls back discounts a user's many rows. Heavy users' spend is real, so it gets less."""
    full_rows: int = 20
    """How many of one user's rows count in full in the test that promotes. More do once there is much traffic."""
    custom_gauge: Gauge | None = None
    """The metric's series, where the default of `gauge` does not suit."""

    def is_measured(self, kinds_sent: set[str]) -> bool:
        return not kinds_sent.isdisjoint(self.needs)

    @property
    def label(self) -> str:
        """The metric's name as a heading."""
        return BY_KEY[self.key].label if self.key in BY_KEY else self.key.replace("_", " ").capitalize()

    @property
    def gauge(self) -> Gauge:
        """The series of each version's recent value. All shares have one in common, and any other metric its own."""
        if self.custom_gauge:
            return self.custom_gauge
        if self.unit == "share":
            text = "Each metric that is a share, such as completion, handoff, pushback and non_answer."
            return Gauge("version_ratio", text, {"metric": self.key})
        return Gauge(f"version_{self.key}_{UNITS[self.unit].base_unit}", f"The {self.meaning}.")

    @property
    def margin_kind(self) -> MarginKind:
        return UNITS[self.unit].margin_kind

    @property
    def relative_margin(self) -> bool:
        return self.margin_kind == "relative"

    @property
    def is_rate(self) -> bool:
        """Whether the values lie between 0 and 1, so that their mean says how far they can vary."""
        return self.unit == "share" or self.key == JUDGE_KEY


def _of_signal(signal: Signal) -> Metric:
    """Return a signal's metric. A signal of which fewer are better is a watched guard."""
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


def _cost_gauge(per: str) -> Gauge:
    return Gauge("version_cost_usd", "The mean cost per session, and per completion.", {"per": per})


def _latency(percentile: int, name: str, default_margin: float | None = None) -> Metric:
    text = "A turn's latency at percentile 50 and 95."
    return Metric(
        f"latency_p{percentile}",
        f"{name} of a turn's milliseconds",
        "latency_ms",
        "lower",
        "ms",
        table="turns",
        quantile=percentile / 100,
        needs=("latency",),
        default_margin=default_margin,
        full_rows=_MORE_FULL_ROWS,
        custom_gauge=Gauge("version_latency_seconds", text, {"percentile": str(percentile)}),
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
        custom_gauge=_cost_gauge("session"),
    ),
    _latency(95, "95th percentile", default_margin=0.15),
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
        # Harmless signs can drown a fall in inferred completion, and then only the declared outcomes show it.
        suspect_errors=1,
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
    Metric(
        "steps",
        "mean tool calls per session",
        "steps",
        "lower",
        "number",
        needs=("tools",),
        custom_gauge=Gauge("version_steps", "The mean number of tool calls in a session."),
    ),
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
    _latency(50, "median"),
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
        custom_gauge=_cost_gauge("completion"),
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
    """Return the metric with this key. Any key that is not in `METRICS` is a score's, with the direction given."""
    if key in _BY_KEY:
        return _BY_KEY[key]
    value = entry_sql("scores", key.removeprefix(SCORE_PREFIX))
    return Metric(key, "mean of the sessions' mean scores", value, better, "number", needs=(key,))


def entry_sql(column: str, name: str) -> str:
    """Return SQL for a map's entry, or NULL. The name is hashed, so that none is too long or can be read as SQL."""
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()
    return (
        f"arrayFirstOrNull((entry, name) -> SHA256(name) = unhex('{digest}'), mapValues({column}), mapKeys({column}))"
    )


def format_value(value: float | None, unit: str, *, signed: bool = False) -> str:
    """Return a value as people read it. A `signed` value is a difference, which for shares is in points."""
    if value is None:
        return "n/a"
    spec = UNITS[unit]
    text = (spec.format_difference if signed and spec.format_difference else spec.format)(abs(value))
    negative = value < 0 and any(digit in text for digit in "123456789")
    return f"{'-' if negative else '+' if signed else ''}{text}"
