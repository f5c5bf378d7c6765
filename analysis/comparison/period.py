"""Finds the period that a comparison's traffic covers."""

from datetime import datetime
from typing import NamedTuple

from canaryloop.analysis.comparison.options import Options
from canaryloop.analysis.comparison.report import Report
from canaryloop.analysis.comparison.samples import Selection
from canaryloop.analysis.sessions.traffic_filter import choose_traffic
from canaryloop.settings import Settings
from canaryloop.store.database import Store


class Period(NamedTuple):
    """The times of the first and the last turn that count, which are None if none does, and the span asked for."""

    first: datetime | None
    last: datetime | None
    since: datetime | None = None
    until: datetime | None = None


def find_period(store: Store, settings: Settings, report: Report, options: Options, now: datetime) -> Period:
    with store.connection() as connection:
        traffic = choose_traffic(connection, settings, report.agent, report.where)
        selection = Selection(report.agent, report.control, report.canary, now, options.since, options.until, traffic)
        ((first, last),) = connection.rows(
            f"SELECT minOrNull(time), maxOrNull(time) {selection.rows('turns')}", **selection.parameters
        )
    return Period(first, last, options.since, options.until)
