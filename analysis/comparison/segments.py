"""Where it went wrong: the report's metrics again, for each scenario, user role, model or value of an attribute."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from canaryloop.analysis.comparison.measure import Measurement, MetricSet
from canaryloop.analysis.comparison.parallel import shared
from canaryloop.analysis.comparison.report import ReportWarning, Segment, SegmentStatus
from canaryloop.analysis.comparison.samples import Samples, Tally, count_arms, tally
from canaryloop.analysis.comparison.slices import Slice
from canaryloop.analysis.comparison.verdict import describe_harm
from canaryloop.analysis.statistics.bounds import FEWEST_USERS

Judged = tuple[Segment, list[Measurement]]
"""A segment and its guards."""


@contextmanager
def judging(
    slices: Sequence[Slice], samples: Samples, metric_set: MetricSet, alpha: float
) -> Iterator[Callable[[], list[Judged]]]:
    """Starts on the segments in the background, and gives a function that finishes them."""

    def measure(part: Slice, table: str) -> tuple[list[Measurement], Tally]:
        sample = part.of(samples[table])
        # The segments share alpha, so the chance of a false alarm in any of them is at most alpha.
        return metric_set.measure_table(table, sample, alpha / len(slices)), tally(table, sample)

    def finish() -> list[Judged]:
        found = results()
        return [_judge(part, metric_set, [found[part, table] for table in samples]) for part in slices]

    with shared({(part, table): partial(measure, part, table) for table in samples for part in slices}) as results:
        yield finish


def _judge(part: Slice, metric_set: MetricSet, tables: Sequence[tuple[list[Measurement], Tally]]) -> Judged:
    measurements = metric_set.in_order(found for found, _ in tables)
    guards = [each for each in measurements if each.result.guard]
    metrics = {each.metric.key: each.result for each in measurements}
    arms, status = count_arms(counts for _, counts in tables), _status(guards)
    return Segment(by=part.cut.by, value=part.value or None, status=status, arms=arms, metrics=metrics), guards


def segment_harms(judged: Iterable[Judged], harmed: set[str]) -> Iterator[ReportWarning]:
    """There is none for the guards in `harmed`, which the total has shown already."""
    for segment, guards in judged:
        if news := [guard for guard in guards if guard.harm.proves_harm and guard.metric.key not in harmed]:
            where = f"Where {segment.by} is {segment.value!r}" if segment.value else f"Where there is no {segment.by}"
            advice = "Read those sessions. If that harm is acceptable, decide by hand."
            yield ReportWarning.block("segment_harm", " ".join([f"{where},", *map(describe_harm, news), advice]))


def _status(guards: Sequence[Measurement]) -> SegmentStatus:
    if any(guard.harm.proves_harm for guard in guards):
        return "harmed"
    if all(min(guard.users) < FEWEST_USERS for guard in guards):
        return "too_small"
    holding = [guard.harm.proves_safety for guard in guards if guard.holds_promotion]
    suspect = any(guard.result.suspect for guard in guards)
    return "within_margin" if holding and all(holding) and not suspect else "undecided"
