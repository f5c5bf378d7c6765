"""Runs the tests on only the latest rows of a large comparison, to tell whether the whole is worth testing again.

A glance decides nothing. It needs less evidence than a report does to find a late harm, since it looks from few starts.
"""

from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from canaryloop.analysis.comparison.question import Question, choose_subject
from canaryloop.analysis.comparison.run_tests import expressions, run_tests
from canaryloop.analysis.comparison.samples import OF_VERSIONS, SINCE, TIME_COLUMNS, Sample, read_sample
from canaryloop.analysis.comparison.sampling.reading import count_stored
from canaryloop.analysis.comparison.sampling.subsample import drawn_sql, rates_for
from canaryloop.analysis.comparison.segment_values import SegmentValue, find_segment_field
from canaryloop.settings import Settings
from canaryloop.store.database import Connection

# Parts of the setting `most_tested_rows`: the smaller version's sessions at a glance's start, and the most rows read.
_FIRST_SESSIONS, _MOST_ROWS = 0.025, 0.2


class Glance(NamedTuple):
    """The keys of the guards that the latest rows prove harmed, and the codes of the warnings that they block with."""

    harmed: frozenset[str] = frozenset()
    blocks: frozenset[str] = frozenset()


def start_of_glances(connection: Connection, settings: Settings, question: Question, now: datetime) -> datetime:
    """Return the time since which each version has had some thousands of mature sessions, or all that it has."""
    rules = question.options.fixed(settings, question.options.since)
    selection = choose_subject(connection, settings, question, rules, now).selection
    latest = replace(selection, until=selection.mature_before)
    start: datetime | None = connection.value(
        f"""
        SELECT minOrNull(first) FROM (
            SELECT toDateTime(-arrayMax(groupArraySorted({{rows:UInt32}})(-toInt64(toUInt32(started)))), 'UTC') AS first
            {latest.rows("sessions", final=False)}
            GROUP BY version
        )
        """,
        rows=round(settings.most_tested_rows * _FIRST_SESSIONS),
        **latest.parameters,
    )
    return max(filter(None, (start, selection.since)), default=now)


def glance(connection: Connection, settings: Settings, question: Question, since: datetime, now: datetime) -> Glance:
    """Return what the tests find in the rows from `since` on."""
    rules = question.options.fixed(settings, question.options.since)
    whole, metric_set, *_ = choose_subject(connection, settings, question, rules, now)
    selection = replace(whole, since=since)
    fields = [find_segment_field(connection, selection, name) for name in rules.by]

    def read(table: str) -> Sample:
        rates = rates_for(count_stored(connection, selection, table), settings.most_tested_rows * _MOST_ROWS)
        wanted = expressions(metric_set, table) | {field.sql for field in fields}
        # Filtering before FINAL spares merging the whole day. A row that a revision has moved may then be counted.
        early = f"FROM {table} FINAL PREWHERE {TIME_COLUMNS[table]} >= {SINCE} AND {drawn_sql(table, rates)}"
        source = f"{early} WHERE {selection.span(table)} AND {OF_VERSIONS}"
        return read_sample(connection, selection, table, wanted, source=source, rates=rates)

    samples = {table: read(table) for table in TIME_COLUMNS}
    segments = [SegmentValue(field, place + 1, "") for field in fields for place in range(len(field.digests))]
    # Of the metrics that are no guards, the tests need only this one.
    guarded = [each for each in metric_set.metrics if each.key in (*metric_set.guards, "declared_completion")]
    findings = run_tests(samples, replace(metric_set, metrics=guarded), rules.alpha, now, segment_values=segments)
    return Glance(
        frozenset(each.metric.key for each in findings.guards if each.harm.proves_harm),
        frozenset(warning.code for warning in findings.warnings if warning.blocks),
    )
