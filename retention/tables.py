"""Applies what `canaryloop.store.tables` declares that an erasure or an expiry does to each table."""

from collections.abc import Iterable
from typing import Any, Literal

from canaryloop.review.models import EXPIRED
from canaryloop.store.database import Connection
from canaryloop.store.mutations import mutate
from canaryloop.store.tables import TABLES, Mutate, derived_by

Cause = Literal["erasure", "text", "numbers"]

# The stages of a removal. Each is derived from those before it, and so is changed after them.
SOURCES = ("spans", "events")
DERIVED = derived_by("assembly", "settling", "judge")
OTHERS = [table for table in TABLES if table not in (*SOURCES, *DERIVED)]


def mutations(cause: Cause, tables: Iterable[str]) -> dict[str, Mutate]:
    """Return the change to each of the tables that the cause changes with one statement."""
    return {table: action for table in tables if isinstance(action := getattr(TABLES[table], cause), Mutate)}


def apply(connection: Connection, cause: Cause, tables: Iterable[str], **parameters: Any) -> None:
    """Make those changes, one table after another."""
    for table, action in mutations(cause, tables).items():
        mutate(connection, table, action.change, action.where, expired=EXPIRED, **parameters)
