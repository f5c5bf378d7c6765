"""Warnings about turns that should be in a report and are not. Each message names the cause and says what to do."""

from collections.abc import Iterator
from datetime import datetime

from canaryloop.analysis.comparison.report import ReportWarning
from canaryloop.analysis.comparison.samples import Samples, Selection
from canaryloop.analysis.comparison.warnings.clock_skew import clock_skew
from canaryloop.analysis.comparison.warnings.recent_traffic import RecentTraffic
from canaryloop.analysis.comparison.warnings.shared_sessions import shared_sessions
from canaryloop.analysis.comparison.warnings.unknown_names import unknown_names
from canaryloop.session_ids import SessionIds
from canaryloop.settings import Settings
from canaryloop.store.database import Connection


def left_out_warnings(
    connection: Connection, settings: Settings, selection: Selection, samples: Samples, now: datetime
) -> Iterator[ReportWarning]:
    """Yield a warning for each reason why turns of the two versions are missing from the samples."""
    recent = RecentTraffic(selection, samples, now)
    if not samples["turns"].rows.sizes[False]:
        yield from unknown_names(connection, selection)
    yield from clock_skew(connection, selection, samples, recent, now)
    yield from shared_sessions(connection, SessionIds(settings), recent)
