"""Finds the period that a comparison's traffic covers."""

from datetime import datetime

from canaryloop.analysis.comparison.options import Options
from canaryloop.analysis.comparison.report import Period, Report
from canaryloop.analysis.comparison.samples import Selection
from canaryloop.analysis.sessions.traffic_filter import choose_traffic
from canaryloop.settings import Settings
from canaryloop.store.database import Store


def with_period(store: Store, settings: Settings, report: Report, options: Options, now: datetime) -> Report:
    with store.connection() as connection:
        traffic = choose_traffic(connection, settings, report.agent, report.where)
        selection = Selection(report.agent, report.control, report.canary, now, options.since, options.until, traffic)
        ((first, last),) = connection.rows(
            f"SELECT minOrNull(time), maxOrNull(time) {selection.rows('turns')}", **selection.parameters
        )
    period = Period(first=first, last=last, since=options.since, until=options.until)
    return report.model_copy(update={"period": period})
