"""Defines a plan's options. Each field can also be read from one string, as flags and query parameters need."""

import math
import re
from datetime import timedelta
from functools import partial
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from canaryloop.analysis.comparison.options import Options, Share, read_by_metric
from canaryloop.analysis.metrics.definitions import JUDGE_KEY, Metric, metric_named

Routing = Literal["user", "session"]
Amounts = dict[str, float]

DEFAULT_SHARE = 0.1
DEFAULT_DEADLINE = timedelta(days=90)
_SUFFIXES = ("%", "points", "point", "pts", "pt")


def _without_commas(value: object) -> object:
    """Remove the commas that separate thousands. Others stay, since 2,5 may mean two and a half."""
    return re.sub(r",(?=\d{3}\b)", "", value) if isinstance(value, str) else value


class PlanRequest(Options):
    """A rollout's rules, the harms to catch, and what is known of the traffic."""

    agent: str | None = Field(None, description="Measure this agent's recent traffic.")
    control: str | None = Field(None, description="Take rates from this version alone. By default, from all.")
    harms: Amounts = Field({}, description="As in `completion=5pt,cost=20%`. By default, twice each guard's margin.")
    baselines: Amounts = Field({}, description="Control's values, as in `completion=70%`.")
    spreads: Amounts = Field(
        {},
        description="For money, standard deviation over mean. For latency, p95 over median. Else standard deviation.",
    )
    correlations: Amounts = Field({}, description="How alike one user's sessions or turns are, from 0 to 1.")
    lifts: Amounts = Field({}, description="Relative rises to give a fixed-sample size for, as in `completion=10%`.")
    power: Annotated[Share, Field(ge=0.5, lt=1)] = Field(0.8, description="Of the fixed-sample test.")
    declared_outcomes: Share | None = Field(
        None, description="The share of sessions that declare an outcome. By default, as measured, or else all."
    )
    routing: Routing = Field("user", description="What the router keeps on one version: a `user` or a `session`.")
    users_per_day: Annotated[float | None, BeforeValidator(_without_commas)] = Field(
        None, ge=0.01, le=1e10, description="Different users in a day, on both versions together."
    )
    sessions_per_user: float | None = Field(None, ge=1, le=1e4, description="In a day on which the user comes.")
    turns_per_session: float | None = Field(None, ge=1, le=1e4)
    returning: Annotated[Share, Field(lt=1)] | None = Field(
        None, description="The share of a day's users who came the day before too."
    )
    population: Annotated[int | None, BeforeValidator(_without_commas)] = Field(
        None, ge=1, le=10**10, description="All the users there are."
    )
    activity_spread: float | None = Field(
        None, ge=0, le=3, description="How unequal users are: the standard deviation of the log of their activity."
    )
    one_session: Annotated[Share, Field(lt=1)] | None = Field(
        None, description="The share of a day's users who have just one session. It sets `activity_spread`."
    )

    @field_validator("harms", "baselines", "spreads", "correlations", "lifts", mode="before")
    @classmethod
    def _read_amounts(cls, value: object, info: ValidationInfo) -> object:
        return read_by_metric(value, partial(_read_amount, str(info.field_name)))

    @field_validator("share")
    @classmethod
    def _both_versions_have_traffic(cls, share: float | None) -> float | None:
        if share is not None and not 1e-6 <= share <= 1 - 1e-6:
            raise ValueError("should be above 0 and below 100%, so that both versions have users")
        return share

    @field_validator("deadline")
    @classmethod
    def _is_a_duration(cls, deadline: object) -> object:
        if deadline is not None and not isinstance(deadline, timedelta):
            raise ValueError("should be a duration such as 48h or 30d, since a plan has no start")
        return deadline

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.by != ("scenario",) or self.before_after:
            raise ValueError("A plan takes neither `by` nor `before_after`")
        return self

    def metric(self, key: str) -> Metric:
        """Return a metric, with the direction that a score has under these rules."""
        return metric_named(key, self.directions.get(key, "higher" if key == JUDGE_KEY else None))

    @property
    def deadline_days(self) -> float:
        return (self.deadline if isinstance(self.deadline, timedelta) else DEFAULT_DEADLINE) / timedelta(days=1)


def _read_amount(field: str, metric: Metric, given: object) -> float:
    example, suffixes, least, most = _form(field, metric)
    text = str(given).strip().lower().removeprefix("$")
    suffix = next((each for each in _SUFFIXES if text.endswith(each)), "")
    try:
        amount = float(text.removesuffix(suffix)) / (100 if suffix else 1)
    except ValueError:
        amount = math.nan
    if field == "harms":
        # A harm is always for the worse, so completion=-5pt can mean nothing else.
        amount = -amount if amount < 0 and metric.better == "higher" else amount
        # A bare 20 must not pass for 2,000%.
        most = 1 if metric.relative_margin and not suffix else most
    if suffix[:1] not in suffixes or not least <= amount <= most:
        raise ValueError(f"{metric.key} should be written like {metric.key}={example}")
    return amount


def _form(field: str, metric: Metric) -> tuple[str, tuple[str, ...], float, float]:
    """Return an example, the first letters of the allowed suffixes, and the least and greatest amounts."""
    share = metric.unit == "share"
    match field:
        case "harms" if share:
            return "5pt, in percentage points", ("", "p"), 1e-6, 1
        case "harms" if metric.relative_margin:
            return "20%, a rise on control's value", ("", "%"), 1e-6, 100
        case "baselines" if share:
            return "70%, from 0 to 100%", ("", "%"), 0, 1
        case "baselines":
            return "0.5, a plain number", ("",), 0 if metric.relative_margin else -1e15, 1e15
        case "spreads" if share:
            raise ValueError(f"{metric.key} is a share, whose spread follows from its baseline")
        case "spreads" if metric.quantile:
            return "2.7, its p95 over its median, which is 1 or more", ("",), 1, 1e6
        case "spreads":
            return "1.5, which is 0 or more", ("",), 0, 1e15
        case "correlations":
            return "0.2, from 0 to 1", ("",), 0, 1
        case "lifts":
            return "10%, a rise on control's value", ("", "%"), 1e-6, 1e3
    return "0.5, above zero", ("",), 1e-9, 1e15
