"""The report on two versions of an agent, from what has been settled. Rollouts and `compare` share this one engine."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from canaryloop.analysis.comparison.evaluate import evaluate, expressions
from canaryloop.analysis.comparison.guards import choose_guards
from canaryloop.analysis.comparison.measure import MetricSet
from canaryloop.analysis.comparison.options import Options
from canaryloop.analysis.comparison.report import Report, ReportWarning
from canaryloop.analysis.comparison.samples import (
    TIME_COLUMNS,
    Sample,
    Samples,
    Selection,
    count_arms,
    read_sample,
    tally,
)
from canaryloop.analysis.comparison.slices import Cut, find_cut, find_slices
from canaryloop.analysis.comparison.warnings import data as warnings
from canaryloop.analysis.comparison.warnings import traffic as traffic_warnings
from canaryloop.analysis.comparison.warnings.filters import explain_filter
from canaryloop.analysis.comparison.warnings.left_out import left_out_warnings
from canaryloop.analysis.metrics.definitions import METRICS, metric_named
from canaryloop.analysis.sessions.backlog import measure_lag
from canaryloop.analysis.sessions.inventory import find_agent, kinds_sent, score_keys, unpriced_models
from canaryloop.analysis.sessions.traffic_filter import choose_traffic
from canaryloop.errors import InputError
from canaryloop.settings import Settings
from canaryloop.store.database import Store

# If a new value to segment by is settled during each reading, the last one gets its segment in the next report.
_MOST_READINGS = 3


@dataclass(frozen=True)
class Question:
    agent: str
    control: str
    canary: str
    options: Options
    shares: traffic_warnings.Shares = ()
    """How the declared share has changed. Without it, the options' share holds throughout."""
    calibrated_judge: bool = False
    """Whether a calibrated judge scores live sessions, which makes its score a default guard."""
    stalled_since: datetime | None = None
    """Since when accepted events have waited to be stored, as the sink said before the caller last settled."""


def find_question(store: Store, agent: str | None, control: str, canary: str, options: Options) -> Question:
    """Return the question about versions that a person has named. With no `agent`, it is the one that has both.

    Raises NotFoundError for a name that was never seen.
    """
    if control == canary:
        raise InputError(f"Control and canary are both {control!r}. Name two different versions.")
    with store.connection() as connection:
        return Question(find_agent(connection, agent, (control, canary)), control, canary, options)


def compare(
    store: Store,
    settings: Settings,
    *,
    agent: str | None,
    control: str,
    canary: str,
    options: Options,
    now: datetime,
    stalled_since: datetime | None = None,
    calibrated_judge: bool = False,
) -> Report:
    question = replace(find_question(store, agent, control, canary, options), calibrated_judge=calibrated_judge)
    return assess(store, settings, question, now, stalled_since=stalled_since)


def assess(
    store: Store, settings: Settings, question: Question, now: datetime, *, stalled_since: datetime | None = None
) -> Report:
    """The agent and versions need not have been seen. `stalled_since` is since when events could not be stored."""
    agent, versions, options = question.agent, (question.control, question.canary), question.options
    rules = options.fixed(settings, options.since)
    maturity = timedelta(minutes=rules.maturity_minutes or 0)
    shares = question.shares or ([] if rules.share is None else [(datetime.fromtimestamp(0, UTC), rules.share)])
    with store.connection() as connection:
        lag = measure_lag(connection, agent, now, maturity, stalled_since or question.stalled_since)
        traffic = choose_traffic(connection, settings, agent, rules.where)
        # A session is mature only once all that came in its window has been settled.
        selection = Selection(agent, *versions, now - lag.waited - maturity, options.since, options.until, traffic)
        kinds = kinds_sent(connection, agent, settings, now, traffic)
        scores, scores_left_out = score_keys(connection, agent, versions, kinds, traffic)
        guards = choose_guards(rules, calibrated_judge=question.calibrated_judge)
        keys = dict.fromkeys([*(metric.key for metric in METRICS), *scores, *guards])
        metrics = [metric_named(key, rules.directions.get(key, "higher" if key in guards else None)) for key in keys]
        metric_set = MetricSet(metrics, kinds, guards, rules.before_after)
        samples: Samples = {}
        for _ in range(_MOST_READINGS):
            # An outdated reading is freed first, since each may take a gigabyte.
            samples.clear()
            cuts = [find_cut(connection, selection, name) for name in rules.by]
            samples = _read_samples(store, selection, metric_set, cuts)
            if not any(cut.is_outdated(samples["turns"]) for cut in cuts):
                break
        slices, segment_notes = find_slices(connection, selection, cuts, samples["turns"])
        unpriced = unpriced_models(connection, agent, versions, settings.prices, now, traffic)
        excluded, filter_warnings = explain_filter(connection, selection)

    def stored_warnings() -> list[ReportWarning]:
        with store.connection() as connection:
            return [
                *warnings.backlog(lag),
                *warnings.expired(connection, selection),
                *filter_warnings,
                *left_out_warnings(connection, settings, selection, samples, now),
                *warnings.outcomes_stopped(connection, selection, samples["sessions"]),
                *traffic_warnings.mixed_sessions(connection, selection, samples["sessions"]),
            ]

    findings = evaluate(
        samples,
        metric_set,
        rules,
        now,
        shares=shares,
        slices=slices,
        unpriced_models=unpriced,
        stored_warnings=stored_warnings,
    )
    return Report(
        agent=agent,
        control=question.control,
        canary=question.canary,
        verdict=findings.verdict,
        reason=findings.reason,
        alpha=rules.alpha,
        arms=count_arms(tally(table, sample) for table, sample in samples.items()),
        metrics={each.metric.key: each.result for each in findings.measurements},
        warnings=[*findings.warnings, *warnings.many_scores(scores_left_out), *segment_notes],
        segments=findings.segments,
        completion_basis=findings.completion_basis,
        lacks_evidence=findings.lacks_evidence,
        where=rules.where,
        excluded=excluded,
    )


def _read_samples(store: Store, selection: Selection, metric_set: MetricSet, cuts: Sequence[Cut]) -> Samples:
    """Side by side, since each reading ends in a sort on one core."""

    def read(table: str) -> tuple[str, Sample]:
        wanted = expressions(metric_set, table) | {cut.sql for cut in cuts}
        with store.connection() as connection:
            return table, read_sample(connection, selection, table, wanted)

    with ThreadPoolExecutor(len(TIME_COLUMNS), "samples") as pool:
        return dict(pool.map(read, TIME_COLUMNS))
