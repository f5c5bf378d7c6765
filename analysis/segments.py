"""Where it went wrong: the report's metrics again, for each scenario, user role, model or value of an attribute."""

from collections.abc import Sequence
from dataclasses import dataclass

from canaryloop.analysis.inventory import listed
from canaryloop.analysis.measure import Measurement, Yardstick
from canaryloop.analysis.metrics import entry_sql
from canaryloop.analysis.report import ReportWarning, Segment, SegmentStatus
from canaryloop.analysis.samples import Samples, Selection, count_arms
from canaryloop.analysis.statistics.bounds import FEWEST_USERS
from canaryloop.analysis.verdict import describe_harm
from canaryloop.store.database import Connection

MOST_SEGMENTS = 30
_FIELDS = ("scenario", "user_role", "model")


@dataclass(frozen=True)
class Dimension:
    name: str
    values: Sequence[str]
    """The commonest first. The empty one stands for rows that have none."""
    number: str
    """SQL for the place of a row's value among them, from 1."""


def find_dimensions(
    connection: Connection, selection: Selection, names: Sequence[str]
) -> tuple[list[Dimension], list[ReportWarning]]:
    dimensions, warnings = [], []
    for name in names:
        sql = name if name in _FIELDS else f"ifNull({entry_sql('attributes', name.removeprefix('attributes.'))}, '')"
        rows = connection.rows(
            f"""
            SELECT toString({sql}) AS value, cityHash64(value), count() OVER ()
            {selection.rows("turns")}
            GROUP BY value
            ORDER BY count() DESC, value
            LIMIT {MOST_SEGMENTS}
            """,
            **selection.parameters,
        )
        values = [value for value, _, _ in rows]
        if any(values):
            hashes = ", ".join(f"toUInt64({digest:d})" for _, digest, _ in rows)
            dimensions.append(Dimension(name, values, f"toUInt8(indexOf([{hashes}], cityHash64(toString({sql}))))"))
        if rows and rows[0][2] > MOST_SEGMENTS:
            message = f"{name} has {rows[0][2]:,} values, and only the commonest {MOST_SEGMENTS} are judged. "
            warnings.append(ReportWarning.note("many_segments", message + "Segment by something coarser."))
        elif rows and not any(values) and name != "scenario":
            warnings.append(_unknown(connection, selection, name))
    return dimensions, warnings


def judge_segments(
    dimensions: Sequence[Dimension], samples: Samples, yardstick: Yardstick, alpha: float, harmed: set[str]
) -> tuple[list[Segment], list[ReportWarning]]:
    """The segments share alpha, so the chance of a false alarm in any of them is at most alpha.

    There is no warning for the guards in `harmed`, which the total has shown already.
    """
    count = sum(len(dimension.values) for dimension in dimensions)
    segments, warnings = [], []
    for dimension in dimensions:
        for number, value in enumerate(dimension.values, 1):
            part = {table: sample.where(dimension.number, number) for table, sample in samples.items()}
            measurements = yardstick.measure(part, alpha / count)
            guards = [each for each in measurements if each.result.guard]
            segments.append(
                Segment(
                    by=dimension.name,
                    value=value or None,
                    status=_status(guards),
                    arms=count_arms(part),
                    metrics={each.metric.key: each.result for each in measurements},
                )
            )
            news = [guard for guard in guards if guard.harm.proves_harm and guard.metric.key not in harmed]
            if news:
                where = f"Where {dimension.name} is {value!r}" if value else f"Where there is no {dimension.name}"
                advice = "Read those sessions before you give the canary more traffic."
                message = " ".join([f"{where},", *map(describe_harm, news), advice])
                warnings.append(ReportWarning.note("segment_harm", message))
    return segments, warnings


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
