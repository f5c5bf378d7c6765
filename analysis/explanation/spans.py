"""Explains why a metric was worse in one span of time than in an earlier one."""

from datetime import datetime, timedelta
from math import ceil
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, Field, field_validator

from canaryloop.analysis.comparison.options import Moment, require_metrics
from canaryloop.analysis.explanation.cause import Cause
from canaryloop.analysis.explanation.error_texts import find_examples, with_error_texts
from canaryloop.analysis.explanation.harm import Harm, split
from canaryloop.analysis.explanation.observations import Observations
from canaryloop.analysis.explanation.reading import Scope, Side, read_sides
from canaryloop.analysis.explanation.search import find_causes
from canaryloop.analysis.metrics.definitions import Direction, format_value, metric_named
from canaryloop.analysis.sessions.inventory import find_agent, kinds_sent
from canaryloop.analysis.sessions.traffic_filter import choose_traffic
from canaryloop.analysis.sessions.where import Where
from canaryloop.clock import EPOCH
from canaryloop.errors import InputError
from canaryloop.settings import Settings
from canaryloop.store.database import Store
from canaryloop.strict_model import StrictModel, blank_as_none

_DAY, _WEEK = timedelta(days=1), timedelta(weeks=1)

_Name = Annotated[str | None, BeforeValidator(blank_as_none)]
_Time = Annotated[Moment | None, BeforeValidator(blank_as_none)]


class SpanQuestion(StrictModel):
    agent: _Name = Field(None, description="May be left out where there is only one agent.")
    metric: str = Field("completion", description="The metric that got worse.")
    better: Direction = Field("higher", description="For a score, which way is better.")
    version: _Name = Field(None, description="By default, all versions together.")
    since: _Time = Field(None, description="The start of the span to explain. By default, a day before its end.")
    until: _Time = Field(None, description="Its end. By default, now.")
    baseline_since: _Time = Field(None, description="By default, a week before the baseline's end, or more weeks.")
    baseline_until: _Time = Field(None, description="By default, `since`.")
    where: Where = Field({}, description="Count only this traffic, as in `scenario=refund`.")

    @field_validator("metric")
    @classmethod
    def _names_a_metric(cls, key: str) -> str:
        require_metrics([key])
        return key


class Span(BaseModel):
    since: datetime
    until: datetime
    value: float | None = Field(description="The metric's plain value.")
    rows: int = Field(description="How many mature sessions, or turns for latency and errors, were searched.")


class Explanation(BaseModel):
    agent: str
    metric: str
    unit: str
    version: str | None
    where: dict[str, tuple[str, ...]]
    baseline: Span
    span: Span
    sampled: bool = Field(description="Whether the figures are those of a random sample of the traffic.")
    summary: str
    causes: list[Cause] = Field(description="Their `control` is the baseline's figure, and `canary` the span's.")


def explain_span(store: Store, settings: Settings, question: SpanQuestion, now: datetime) -> Explanation:
    """Raise NotFoundError for a name that was never seen, and InputError for spans that are empty or overlap."""
    metric = metric_named(question.metric, question.better)
    times = _choose_spans(question, now)
    baseline, span = (Side(question.version, *each) for each in times)
    with store.connection() as connection:
        agent = find_agent(connection, question.agent, filter(None, [question.version]))
        traffic = choose_traffic(connection, settings, agent, question.where)
        if not metric.is_measured(kinds_sent(connection, agent, settings, now, traffic)):
            raise InputError(f"The agent {agent!r} sends nothing from which {metric.key} could be measured.")
        scope = Scope(agent, baseline, span, now - timedelta(minutes=settings.maturity_minutes), traffic, False)
        reading = read_sides(connection, scope, [metric])
    harm = Harm(metric, Observations(reading, metric.table, side_by_side=False))
    causes = find_causes([(harm, scope)], settings.handoff_tools)
    with store.connection() as connection:
        causes = with_error_texts(connection, agent, causes, find_examples(connection, scope, causes))
    before, during = (
        Span(since=since, until=until, value=value, rows=rows.size)
        for (since, until), value, rows in zip(
            times, harm.figures(harm.rows), split(harm.observed, harm.rows), strict=True
        )
    )
    return Explanation(
        agent=agent,
        metric=metric.key,
        unit=metric.unit,
        version=question.version,
        where=question.where,
        baseline=before,
        span=during,
        sampled=reading.is_sample,
        summary=_summary(harm, before, during),
        causes=causes,
    )


def _choose_spans(question: SpanQuestion, now: datetime) -> list[tuple[datetime, datetime]]:
    """Return the baseline and the span. Whole weeks make a baseline that has every hour and weekday alike."""
    until = question.until or now
    since = question.since or max(until, EPOCH + _DAY) - _DAY
    if since >= until:
        raise InputError("The time `since` should be before `until`, which is now by default.")
    end = question.baseline_until or since
    start = question.baseline_since or end - min(_WEEK * ceil((until - since) / _WEEK), end - EPOCH)
    if start >= end:
        raise InputError("The time `baseline_since` should be before `baseline_until`, which is `since` by default.")
    if start < until and since < end:
        raise InputError("The baseline should not overlap the span that is explained.")
    return [(start, end), (since, until)]


def _summary(harm: Harm, before: Span, during: Span) -> str:
    metric = harm.metric
    if before.value is None or during.value is None:
        rows = "turns" if metric.table == "turns" else "mature sessions"
        empty = "span" if during.value is None else "baseline"
        return f"The {empty} has no {rows} on which {metric.key} is known, so there is nothing to compare."
    values = f"{format_value(during.value, metric.unit)}, against {format_value(before.value, metric.unit)} before"
    if harm.is_evident:
        return f"{metric.label} was worse: {values}."
    return f"{metric.label} was {values}. That is no worse than chance would explain."
