"""Reads a table's sample: all its rows if they are few enough, and else a subsample with exact totals."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from canaryloop.analysis.comparison.measurements import MetricSet
from canaryloop.analysis.comparison.report import ReportWarning
from canaryloop.analysis.comparison.samples import (
    IS_MATURE,
    ON_CANARY,
    Counts,
    Sample,
    Samples,
    Selection,
    lot_sql,
    read_sample,
)
from canaryloop.analysis.comparison.sampling.subsample import Pool, SamplingPlan, Subsample, drawn_sql, rates_for
from canaryloop.analysis.comparison.sampling.totals import read_totals
from canaryloop.analysis.comparison.segment_values import SegmentField
from canaryloop.analysis.statistics.rows import BUCKET_SECONDS
from canaryloop.store.database import Connection

# The latest rows are those since the smaller version had this part of the total's number left to come.
_LATEST_PART = 0.25
# One id that all traffic shares must not bring its rows into the sample of whole users.
_MOST_ROWS_OF_A_USER = 1000


def count_stored(
    connection: Connection, selection: Selection, table: str, condition: str = "true", **parameters: object
) -> Counts:
    """Return each version's number of rows, or more while replaced ones are still stored. This is quick."""
    counts = f"SELECT countIf(NOT {ON_CANARY}), countIf({ON_CANARY}) {selection.rows(table, final=False)}"
    [(control, canary)] = connection.rows(f"{counts} AND {condition}", **selection.parameters, **parameters)
    return control, canary


def read_bounded(
    connection: Connection,
    selection: Selection,
    table: str,
    expressions: Collection[str],
    metric_set: MetricSet,
    fields: Sequence[SegmentField],
    most: int,
) -> Sample:
    """Read a table's sample, with about `most` rows a version at most."""
    if max(count_stored(connection, selection, table)) <= most:
        return read_sample(connection, selection, table, expressions)
    metrics = [metric for metric in metric_set.metrics if metric.table == table]
    totals = read_totals(connection, selection, table, metrics, fields)
    plan = SamplingPlan.of(table, totals, {each.value for each in metrics if each.key in metric_set.guards}, most)
    mature = f"{selection.rows(table)} AND {IS_MATURE[table]}"
    rows = read_sample(connection, selection, table, expressions, source=f"{mature} AND {plan.pool_sql}", rates=(1, 1))
    sample = Subsample(pool := Pool(plan, rows, totals))
    if min(plan.total) < 1:
        if not metric_set.ignore_time:
            pool.latest = _read_latest(connection, selection, table, expressions, sample, most)
        if table == "sessions":
            drawn = f"{lot_sql('unit')} < {most / sum(sample.sizes)!r} LIMIT {_MOST_ROWS_OF_A_USER} BY unit"
            pool.whole_users = read_sample(connection, selection, table, (), source=f"{mature} AND {drawn}")
    return sample


def _start_of_latest(sample: Sample, rows: float) -> datetime:
    """Return about when the smaller version's last so many rows began, or its first row if it has no more."""
    canary = sample.sizes[1] <= sample.sizes[0]
    seconds = np.sort(sample.seconds[sample.rows.canary == canary])[-max(1, round(rows * sample.rates[canary])) :]
    second = int(seconds[0] if seconds.size else sample.seconds.min(initial=np.iinfo(np.uint32).max))
    return datetime.fromtimestamp(second // BUCKET_SECONDS * BUCKET_SECONDS, UTC)


def sampling_note(samples: Samples) -> Iterator[ReportWarning]:
    """Yield a note if the tests use only a part of the rows."""
    parts = [
        f"{sum(sample.rows.sizes):,} of the {sum(sample.sizes):,} {table}"
        for table, sample in samples.items()
        if min(sample.rates) < 1
    ]
    if parts:
        yield ReportWarning.note(
            "sampled",
            f"The tests use a random {' and '.join(parts)}, and more of the latest, of small segments and of rarely "
            "known values. Each version's values and counts are exact.",
        )


def _read_latest(
    connection: Connection, selection: Selection, table: str, expressions: Collection[str], sample: Sample, most: int
) -> Sample:
    start = _start_of_latest(sample, most * _LATEST_PART)
    rates = rates_for(sample.estimate_count(sample.seconds >= start.timestamp()), most)
    latest = replace(selection, since=max(start, selection.since or start))
    source = f"{latest.rows(table)} AND {IS_MATURE[table]} AND {drawn_sql(table, rates)}"
    return read_sample(connection, latest, table, expressions, source=source, rates=rates)
