"""Measures the report's metrics again for each scenario, user role, model or value of an attribute."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from canaryloop.analysis.comparison.measurements import Measurement, MetricSet
from canaryloop.analysis.comparison.report import ReportWarning, Segment, SegmentStatus
from canaryloop.analysis.comparison.samples import Samples, count_arms
from canaryloop.analysis.comparison.segment_values import SegmentValue
from canaryloop.analysis.comparison.verdict import describe_harm
from canaryloop.analysis.statistics.bounds import FEWEST_USERS


class JudgedSegment(NamedTuple):
    """A segment as the report shows it, and the measurements of its guards."""

    segment: Segment
    guards: list[Measurement]


def judge_segments(
    values: Sequence[SegmentValue], samples: Samples, metric_set: MetricSet, alpha: float
) -> list[JudgedSegment]:
    """Measure the metrics on the rows of each value. The segments share alpha, as the chance of any false alarm."""
    return [_judge(value, samples, metric_set, alpha / len(values)) for value in values]


def segment_harms(judged: Iterable[JudgedSegment], harmed: set[str]) -> Iterator[ReportWarning]:
    """Yield a warning for each segment that is proven harmed, except on the guards that are `harmed` in total."""
    for segment, guards in judged:
        if news := [guard for guard in guards if guard.harm.proves_harm and guard.metric.key not in harmed]:
            where = f"Where {segment.by} is {segment.value!r}" if segment.value else f"Where there is no {segment.by}"
            advice = "Read those sessions. If that harm is acceptable, decide by hand."
            yield ReportWarning.block("segment_harm", " ".join([f"{where},", *map(describe_harm, news), advice]))


def _judge(value: SegmentValue, samples: Samples, metric_set: MetricSet, alpha: float) -> JudgedSegment:
    own = {table: value.rows_of(sample) for table, sample in samples.items()}
    measurements = [_unsuspected_if_few(each) for each in metric_set.measure(own, alpha)]
    guards = [each for each in measurements if each.result.guard]
    metrics = {each.metric.key: each.result for each in measurements}
    segment = Segment(
        by=value.field.by, value=value.value or None, status=_status(guards), arms=count_arms(own), metrics=metrics
    )
    return JudgedSegment(segment, guards)


def _unsuspected_if_few(measurement: Measurement) -> Measurement:
    """Clear `suspect` where it rests on a few users. Among many small segments, some always look harmed by chance."""
    if not measurement.result.suspect or min(measurement.users) >= FEWEST_USERS:
        return measurement
    return replace(measurement, result=measurement.result.model_copy(update={"suspect": False}))


def _status(guards: Sequence[Measurement]) -> SegmentStatus:
    if any(guard.harm.proves_harm for guard in guards):
        return "harmed"
    if all(min(guard.users) < FEWEST_USERS for guard in guards):
        return "too_small"
    holding = [guard.harm.proves_safety for guard in guards if guard.holds_promotion]
    suspect = any(guard.result.suspect for guard in guards)
    return "within_margin" if holding and all(holding) and not suspect else "undecided"
