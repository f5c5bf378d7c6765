"""Describes every table, from the registry of tables."""

from collections.abc import Iterator

from canaryloop.store.tables import TABLES
from docs.generate.markdown import table


def table_sections() -> Iterator[str]:
    yield table(
        ("Table", "Holds", "Derived by", "Backed up"),
        (
            (f"`{name}`", each.holds, each.derived_by or "", "yes" if each.backed_up else "no")
            for name, each in sorted(TABLES.items())
        ),
    )
