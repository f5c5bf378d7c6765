"""Compares two versions of an agent in four steps: read, warn, test and decide.

The command `compare`, the API and rollouts all get their reports from `assess`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from canaryloop.analysis.comparison.measurements import MetricSet
from canaryloop.analysis.comparison.options import Options, Rules
from canaryloop.analysis.comparison.question import Question, choose_subject, find_question
from canaryloop.analysis.comparison.report import ExcludedTraffic, Report, ReportWarning
from canaryloop.analysis.comparison.run_tests import expressions, run_tests
from canaryloop.analysis.comparison.samples import TIME_COLUMNS, Samples, Selection, count_arms
from canaryloop.analysis.comparison.sampling.reading import read_bounded, sampling_note
from canaryloop.analysis.comparison.segment_values import (
    SegmentField,
    SegmentValue,
    find_segment_field,
    find_segment_values,
)
from canaryloop.analysis.comparison.verdict import Findings, decide
from canaryloop.analysis.comparison.warnings import filters, incomplete_data, routing
from canaryloop.analysis.comparison.warnings.clock_skew import clock_skew
from canaryloop.analysis.comparison.warnings.recent_traffic import RecentTraffic
from canaryloop.analysis.comparison.warnings.shared_sessions import shared_sessions
from canaryloop.analysis.comparison.warnings.unknown_names import unknown_names
from canaryloop.analysis.prices.lookup import UnpricedModels
from canaryloop.analysis.sessions.backlog import Lag
from canaryloop.analysis.sessions.inventory import unpriced_models
from canaryloop.clock import EPOCH
from canaryloop.session_ids import SessionIds
from canaryloop.settings import Settings
from canaryloop.store.database import Connection, Store

# If a new value to segment by is settled during each reading, the last one gets its segment in the next report.
_MOST_READINGS = 3


def compare(
    store: Store, settings: Settings, *, agent: str | None, control: str, canary: str, options: Options, now: datetime
) -> Report:
    """Return the report on two versions that a person has named, where no service is running."""
    return assess(store, settings, find_question(store, agent, control, canary, options), now)


@dataclass(frozen=True)
class _Reading:
    selection: Selection
    lag: Lag
    damage: list[ReportWarning]
    metric_set: MetricSet
    samples: Samples
    segment_values: list[SegmentValue]
    unpriced_models: UnpricedModels
    excluded: ExcludedTraffic | None
    notes: list[ReportWarning]
    """About the scores and segments that the report leaves out."""


def assess(store: Store, settings: Settings, question: Question, now: datetime) -> Report:
    """Return the report that answers a question. The agent and the versions need not have been seen."""
    rules = question.options.fixed(settings, question.options.since)
    with store.connection() as connection:
        reading = _read(connection, settings, question, rules, now)
        warnings = _warn(connection, settings, reading, now)
    findings = _test(reading, question, rules, now)
    verdict, reason = decide(findings, warnings, overdue=isinstance(rules.deadline, datetime) and now >= rules.deadline)
    return Report(
        agent=question.agent,
        control=question.control,
        canary=question.canary,
        verdict=verdict,
        reason=reason,
        alpha=rules.alpha,
        arms=count_arms(reading.samples),
        metrics={each.metric.key: each.result for each in findings.measurements},
        warnings=[*warnings, *findings.warnings, *reading.notes],
        segments=findings.segments,
        completion_basis=findings.completion_basis,
        lacks_evidence=findings.lacks_evidence,
        where=rules.where,
        excluded=reading.excluded,
    )


def _read(connection: Connection, settings: Settings, question: Question, rules: Rules, now: datetime) -> _Reading:
    """Choose the traffic and the metrics, and read the two versions' samples."""
    selection, metric_set, lag, scores_left_out = choose_subject(connection, settings, question, rules, now)
    # Both before and after the rows, since a repair may end or a part be set aside while they are read.
    damage = list(incomplete_data.damaged(connection, selection))
    samples, fields = _read_samples(connection, selection, metric_set, rules.by, settings.most_tested_rows)
    damage = list({each.code: each for each in (*damage, *incomplete_data.damaged(connection, selection))}.values())
    segment_values, segment_notes = find_segment_values(connection, selection, fields, samples["turns"])
    versions = (question.control, question.canary)
    unpriced = unpriced_models(connection, question.agent, versions, settings.prices, now, selection.traffic)
    excluded = filters.count_excluded(connection, selection)
    notes = [*incomplete_data.many_scores(scores_left_out), *segment_notes, *sampling_note(samples)]
    return _Reading(selection, lag, damage, metric_set, samples, segment_values, unpriced, excluded, notes)


def _read_samples(
    connection: Connection, selection: Selection, metric_set: MetricSet, by: Sequence[str], most: int
) -> tuple[Samples, list[SegmentField]]:
    """Return the samples, and the fields by which they can be segmented."""

    for _ in range(_MOST_READINGS):
        fields = [find_segment_field(connection, selection, name) for name in by]
        samples: Samples = {}
        # One table at a time, since ClickHouse already uses every core for each, and needs memory for each.
        for table in TIME_COLUMNS:
            wanted = expressions(metric_set, table) | {field.sql for field in fields}
            samples[table] = read_bounded(connection, selection, table, wanted, metric_set, fields, most)
        if not any(field.is_outdated(samples["turns"]) for field in fields):
            break
    return samples, fields


def _warn(connection: Connection, settings: Settings, reading: _Reading, now: datetime) -> list[ReportWarning]:
    """Return the warnings that need the store, most of which are about traffic that the samples lack."""
    selection, samples = reading.selection, reading.samples
    recent = RecentTraffic(selection, samples, now)
    return [
        *incomplete_data.backlog(reading.lag),
        *reading.damage,
        *incomplete_data.expired(connection, selection),
        *filters.where_warnings(connection, selection),
        *filters.excluded_traffic(reading.excluded),
        *(() if samples["turns"].sizes[0] else unknown_names(connection, selection)),
        *clock_skew(connection, selection, samples, recent, now),
        *shared_sessions(connection, SessionIds(settings), recent),
        *incomplete_data.outcomes_stopped(connection, selection, samples["sessions"]),
        *routing.mixed_sessions(connection, selection, samples["sessions"]),
    ]


def _test(reading: _Reading, question: Question, rules: Rules, now: datetime) -> Findings:
    """Test the samples, with no further reading."""
    return run_tests(
        reading.samples,
        reading.metric_set,
        rules.alpha,
        now,
        shares=question.shares or ([] if rules.share is None else [(EPOCH, rules.share)]),
        segment_values=reading.segment_values,
        unpriced_models=reading.unpriced_models,
    )
