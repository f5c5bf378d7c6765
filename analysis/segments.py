"""Where it went wrong: the report's metrics again, for each scenario, user role, model or value of an attribute."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from canaryloop.analysis.inventory import listed
from canaryloop.analysis.measure import Measurement, Yardstick
from canaryloop.analysis.metrics import entry_sql
from canaryloop.analysis.report import ReportWarning, Segment, SegmentStatus
from canaryloop.analysis.samples import Sample, Samples, Selection, count_arms
from canaryloop.analysis.statistics.bounds import FEWEST_USERS
from canaryloop.analysis.verdict import describe_harm
from canaryloop.store.database import Connection

MOST_SEGMENTS = 30
_FIELDS = ("scenario", "user_role", "model")


@dataclass(frozen=True)
class Slice:
    by: str
    value: str
    """The empty one stands for rows that have none."""
    digest: int


def digest_sql(name: str) -> str:
    """What a sample must hold to be cut by that name."""
    return f"CAST(cityHash64({_value_sql(name)}), 'UInt64')"


def find_slices(
    connection: Connection, selection: Selection, names: Sequence[str], turns: Sample
) -> tuple[list[Slice], list[ReportWarning]]:
    """For each name its commonest values, the commonest first."""
    slices, warnings = [], []
    for name in names:
        counts, distinct = turns.commonest(digest_sql(name), MOST_SEGMENTS)
        if not counts:
            continue
        rows = connection.rows(
            f"""
            SELECT DISTINCT {_value_sql(name)}, {digest_sql(name)} AS digest
            FROM turns
            WHERE {selection.span("turns")} AND digest IN {{digests:Array(UInt64)}}
            LIMIT {len(counts)}
            """,
            digests=list(counts),
            **selection.parameters,
        )
        if any(value for value, _ in rows):
            slices += [Slice(name, *row) for row in sorted(rows, key=lambda row: (-counts[row[1]], row[0]))]
        elif name != "scenario":
            warnings.append(_unknown(connection, selection, name))
        if distinct > MOST_SEGMENTS:
            message = f"{name} has {distinct:,} values, and only the commonest {MOST_SEGMENTS} are judged. "
            warnings.append(ReportWarning.note("many_segments", message + "Segment by something coarser."))
    return slices, warnings


def judge_segment(
    part: Slice, samples: Samples, yardstick: Yardstick, alpha: float
) -> tuple[Segment, list[Measurement]]:
    """The segment and its guards."""
    samples = {table: sample.where(digest_sql(part.by), part.digest) for table, sample in samples.items()}
    measurements = yardstick.measure(samples, alpha)
    guards = [each for each in measurements if each.result.guard]
    metrics = {each.metric.key: each.result for each in measurements}
    arms = count_arms(samples)
    return Segment(by=part.by, value=part.value or None, status=_status(guards), arms=arms, metrics=metrics), guards


def segment_harms(judged: Iterable[tuple[Segment, list[Measurement]]], harmed: set[str]) -> Iterator[ReportWarning]:
    """There is none for the guards in `harmed`, which the total has shown already."""
    for segment, guards in judged:
        if news := [guard for guard in guards if guard.harm.proves_harm and guard.metric.key not in harmed]:
            where = f"Where {segment.by} is {segment.value!r}" if segment.value else f"Where there is no {segment.by}"
            advice = "Read those sessions before you give the canary more traffic."
            yield ReportWarning.note("segment_harm", " ".join([f"{where},", *map(describe_harm, news), advice]))


def _value_sql(name: str) -> str:
    return name if name in _FIELDS else f"ifNull({entry_sql('attributes', name.removeprefix('attributes.'))}, '')"


def _status(guards: Sequence[Measurement]) -> SegmentStatus:
    if any(guard.harm.proves_harm for guard in guards):
        return "harmed"
    if all(min(guard.users) < FEWEST_USERS for guard in guards):
        return "too_small"
    holding = [guard.harm.proves_safety for guard in guards if guard.metric.holds_promotion]
    return "within_margin" if holding and all(holding) else "undecided"


def _unknown(connection: Connection, selection: Selection, name: str) -> ReportWarning:
    rows = connection.rows(
        f"SELECT DISTINCT arrayJoin(mapKeys(attributes)) AS name {selection.rows('turns')} ORDER BY name LIMIT 100",
        **selection.parameters,
    )
    choices = listed([*_FIELDS, *(attribute for (attribute,) in rows)])
    return ReportWarning.note("unknown_segment", f"No turn has {name!r}. Send it, or segment by one of {choices}.")
