"""Defines what a comparison is asked, and chooses the rows and the metrics that answer it."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from canaryloop.analysis.comparison.guards import choose_guards
from canaryloop.analysis.comparison.measurements import MetricSet
from canaryloop.analysis.comparison.options import Options, Rules
from canaryloop.analysis.comparison.samples import Selection
from canaryloop.analysis.comparison.warnings.routing import Shares
from canaryloop.analysis.metrics.definitions import METRICS, metric_named
from canaryloop.analysis.sessions.backlog import Lag, measure_lag
from canaryloop.analysis.sessions.inventory import find_agent, kinds_sent, score_keys
from canaryloop.analysis.sessions.traffic_filter import choose_traffic
from canaryloop.errors import InputError
from canaryloop.settings import Settings
from canaryloop.store.database import Connection, Store


@dataclass(frozen=True)
class Question:
    """Which two versions of an agent to compare, and how."""

    agent: str
    control: str
    canary: str
    options: Options
    shares: Shares = ()
    """How the declared share has changed. Without it, the options' share holds throughout."""
    calibrated_judge: bool = False
    """Whether a calibrated judge scores live sessions, which makes its score a default guard."""
    stalled_since: datetime | None = None
    """Since when accepted events have waited to be stored, as the sink said before the caller last settled."""
    settled_ahead: Collection[int] = ()
    """The pending batches in which the caller has had this agent's events settled already."""


def find_question(store: Store, agent: str | None, control: str, canary: str, options: Options) -> Question:
    """Return the question about versions that a person has named. With no `agent`, it is the one that has both.

    Raises NotFoundError for a name that was never seen.
    """
    if control == canary:
        raise InputError(f"Control and canary are both {control!r}. Name two different versions.")
    with store.connection() as connection:
        return Question(find_agent(connection, agent, (control, canary)), control, canary, options)


class Subject(NamedTuple):
    """The rows and the metrics that a question is about."""

    selection: Selection
    metric_set: MetricSet
    lag: Lag
    scores_left_out: int


def choose_subject(
    connection: Connection, settings: Settings, question: Question, rules: Rules, now: datetime
) -> Subject:
    agent, versions, options = question.agent, (question.control, question.canary), question.options
    maturity = timedelta(minutes=rules.maturity_minutes or 0)
    lag = measure_lag(connection, agent, now, maturity, question.stalled_since, question.settled_ahead)
    traffic = choose_traffic(connection, settings, agent, rules.where)
    # A session is mature only once all that came in its window has been settled.
    selection = Selection(agent, *versions, now - lag.waited - maturity, options.since, options.until, traffic)

    kinds = kinds_sent(connection, agent, settings, now, traffic)
    scores, scores_left_out = score_keys(connection, agent, versions, kinds, traffic)
    guards = choose_guards(rules, calibrated_judge=question.calibrated_judge)
    keys = dict.fromkeys([*(metric.key for metric in METRICS), *scores, *guards])
    metrics = [metric_named(key, rules.directions.get(key, "higher" if key in guards else None)) for key in keys]
    return Subject(selection, MetricSet(metrics, kinds, guards, rules.before_after), lag, scores_left_out)
