"""Finds the values of a scenario, user role, model or attribute that get a segment of the report."""

from collections.abc import Sequence
from dataclasses import dataclass

from canaryloop.analysis.comparison.report import ReportWarning
from canaryloop.analysis.comparison.samples import Sample, Selection
from canaryloop.analysis.metrics.definitions import entry_sql
from canaryloop.analysis.sessions.inventory import listed
from canaryloop.analysis.sessions.where import ATTRIBUTE_PREFIX, COLUMNS
from canaryloop.store.database import Connection

MOST_SEGMENTS = 30


@dataclass(frozen=True)
class SegmentField:
    """A field to segment by, and digests of the values that may get a segment.

    The values are found before the sample is read, so that a row needs only one byte for its value.
    """

    by: str
    digests: tuple[int, ...]
    distinct: int

    @property
    def sql(self) -> str:
        """SQL for the place of a row's value among the digests, counting from one, or else zero."""
        digests, places = list(self.digests), list(range(1, len(self.digests) + 1))
        # Unlike `indexOf`, this looks up each distinct value of a LowCardinality column once.
        return f"transform({_digest_sql(self.by)}, {digests}::Array(UInt64), {places}::Array(UInt8), toUInt8(0))"

    def is_outdated(self, turns: Sample) -> bool:
        """Return whether the sample has a value that was settled after the digests were read, and is due a segment."""
        return self.distinct <= MOST_SEGMENTS and turns.count_where(self.sql, 0) > 0


@dataclass(frozen=True)
class SegmentValue:
    field: SegmentField
    place: int
    value: str
    """The value, which is empty for the rows that have none."""

    def rows_of(self, sample: Sample) -> Sample:
        return sample.where(self.field.sql, self.place)


def find_segment_field(connection: Connection, selection: Selection, by: str) -> SegmentField:
    """Return a field with its commonest values. Of equally common values, those with the lesser digests are kept."""
    # Without FINAL this is much quicker, and can only find too many.
    rows = connection.rows(
        f"SELECT DISTINCT {_digest_sql(by)} {selection.rows('turns', final=False)} LIMIT {MOST_SEGMENTS + 1}",
        **selection.parameters,
    )
    if len(rows) <= MOST_SEGMENTS:
        return SegmentField(by, tuple(digest for (digest,) in rows), len(rows))
    digests, distinct = connection.rows(
        f"""
        SELECT arrayMap(pair -> pair.2, groupArraySorted({MOST_SEGMENTS})((-toInt64(turns), digest))), count()
        FROM (SELECT {_digest_sql(by)} AS digest, count() AS turns {selection.rows("turns")} GROUP BY digest)
        """,
        **selection.parameters,
    )[0]
    return SegmentField(by, tuple(digests), distinct)


def find_segment_values(
    connection: Connection, selection: Selection, fields: Sequence[SegmentField], turns: Sample
) -> tuple[list[SegmentValue], list[ReportWarning]]:
    """Return each field's values that occur in the sample, the commonest first, and notes on the fields."""
    values, warnings = [], []
    for field in fields:
        places = {digest: place for place, digest in enumerate(field.digests, 1)}
        counts = {digest: count for digest, place in places.items() if (count := turns.count_where(field.sql, place))}
        if not counts:
            continue
        rows = connection.rows(
            f"""
            SELECT DISTINCT {_value_sql(field.by)}, {_digest_sql(field.by)} AS digest
            FROM turns
            WHERE {selection.span("turns")} AND digest IN {{digests:Array(UInt64)}}
            LIMIT {len(counts)}
            """,
            digests=list(counts),
            **selection.parameters,
        )
        if any(value for value, _ in rows):
            ranked = sorted(rows, key=lambda row: (-counts[row[1]], row[0]))
            values += [SegmentValue(field, places[digest], value) for value, digest in ranked]
        elif field.by != "scenario":
            warnings.append(_unknown(connection, selection, field.by))
        if field.distinct > MOST_SEGMENTS:
            message = f"{field.by} has {field.distinct:,} values, and only the commonest {MOST_SEGMENTS} are judged. "
            warnings.append(ReportWarning.note("many_segments", message + "Segment by something coarser."))
    return values, warnings


def _digest_sql(name: str) -> str:
    return f"cityHash64({_value_sql(name)})"


def _value_sql(name: str) -> str:
    return name if name in COLUMNS else f"ifNull({entry_sql('attributes', name.removeprefix(ATTRIBUTE_PREFIX))}, '')"


def _unknown(connection: Connection, selection: Selection, name: str) -> ReportWarning:
    rows = connection.rows(
        f"SELECT DISTINCT arrayJoin(mapKeys(attributes)) AS name {selection.rows('turns')} ORDER BY name LIMIT 100",
        **selection.parameters,
    )
    choices = listed([*COLUMNS, *(attribute for (attribute,) in rows)])
    return ReportWarning.note("unknown_segment", f"No turn has {name!r}. Send it, or segment by one of {choices}.")
