"""Checks every stored part against its checksums, and sets aside those that fail."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta

from canaryloop.store.copying import copying
from canaryloop.store.damage.records import Damage, record_damage
from canaryloop.store.database import Connection, DamagedError, Store
from canaryloop.store.follow import table_sizes
from canaryloop.store.tables import TABLES

# A row of these folds into its copy, so what is readable of a damaged part can be stored again.
_SALVAGED = ("events", "spans")
# A range that fails is tried again in many pieces, since a failure can take minutes. The narrowest is about a granule.
_PIECES, _FEWEST_ROWS = 32, 512
_PART = """
    SELECT rows, toDateTime64(modification_time, 6, 'UTC')
    FROM system.parts
    WHERE database = currentDatabase() AND table = {table:String} AND name = {part:String} AND active
"""


def scrub(store: Store, stopping: Callable[[], bool] = lambda: False) -> list[Damage]:
    """Read all stored data, detach each damaged part, and return the damage, which is then on record."""
    with store.connection() as connection:
        return [
            _set_aside(store, connection, table, part, rows, written)
            for table, part in (_damaged_parts(connection, stopping) if connection.sees_parts else ())
            for rows, written in connection.rows(_PART, table=table, part=part)
        ]


def _damaged_parts(connection: Connection, stopping: Callable[[], bool]) -> Iterator[tuple[str, str]]:
    for table, (rows, _) in table_sizes(connection, *TABLES).items():
        if rows and not stopping():
            yield from ((table, part) for part, is_sound, _ in connection.check_table(table) if not is_sound)


def _set_aside(store: Store, connection: Connection, table: str, part: str, rows: int, written: datetime) -> Damage:
    damage = Damage(table, part, written + timedelta(seconds=1), None if table in _SALVAGED else rows, is_recorded=True)
    # The record comes first, so that no report is made without the rows and without a warning.
    record_damage(connection, [damage])
    if table in _SALVAGED:
        with copying(store):
            damage = replace(damage, rows_lost=_salvage(store, table, part, 0, rows))
    connection.execute(f"ALTER TABLE {table} DETACH PART {{part:String}}", part=part)
    record_damage(connection, [damage])
    return damage


def _salvage(store: Store, table: str, part: str, start: int, end: int) -> int:
    """Copy the readable rows in a range of a part, and return how many are not readable."""
    try:
        with store.connection() as connection:
            described = connection.records(f"DESCRIBE TABLE {table}")
            columns = ", ".join(each["name"] for each in described if each["default_type"] != "ALIAS")
            connection.execute(
                f"""
                INSERT INTO {table} ({columns})
                SELECT {columns} FROM {table}
                WHERE _part = {{part:String}} AND _part_offset >= {start} AND _part_offset < {end}
                SETTINGS insert_allow_materialized_columns = 1, min_insert_block_size_bytes = 33554432
                """,
                part=part,
            )
    except DamagedError:
        if end - start <= _FEWEST_ROWS:
            return end - start
        step = math.ceil((end - start) / _PIECES / _FEWEST_ROWS) * _FEWEST_ROWS
        return sum(_salvage(store, table, part, at, min(at + step, end)) for at in range(start, end, step))
    return 0
