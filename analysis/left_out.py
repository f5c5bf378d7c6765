"""Warnings about turns that should be in a report and are not. Each message names the cause and says what to do."""

from collections.abc import Iterator
from datetime import datetime

from canaryloop.analysis.inventory import listed, versions_by_agent
from canaryloop.analysis.report import ReportWarning
from canaryloop.analysis.samples import Samples, Selection
from canaryloop.settings import Settings
from canaryloop.store.database import Connection


def left_out_warnings(
    connection: Connection, settings: Settings, selection: Selection, samples: Samples, now: datetime
) -> Iterator[ReportWarning]:
    """Yield a warning for each reason why turns of the two versions are missing from the samples."""
    if samples["turns"].rows.sizes[False]:
        return
    versions = versions_by_agent(connection).get(selection.agent)
    if versions and selection.control not in versions:
        yield ReportWarning.block(
            "unknown_control",
            f"The agent has never sent a turn of the control {selection.control!r}. It has {listed(versions)}.",
        )
