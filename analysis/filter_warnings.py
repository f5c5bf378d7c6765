"""What a report says of the traffic that it did not count: test environments, and a `where` that matches nothing."""

from collections.abc import Iterator
from dataclasses import replace

from canaryloop.analysis.environments import ENVIRONMENT, ENVIRONMENT_SQL
from canaryloop.analysis.inventory import listed
from canaryloop.analysis.report import ExcludedArm, ExcludedTraffic, ReportWarning
from canaryloop.analysis.samples import Selection
from canaryloop.analysis.traffic_filter import TrafficFilter
from canaryloop.store.database import Connection


def explain_filter(connection: Connection, selection: Selection) -> tuple[ExcludedTraffic | None, list[ReportWarning]]:
    """Return the count of the test traffic that was left out, if there was any, and the warnings about the filter."""
    excluded = _count_excluded(connection, selection)
    return excluded, list(_describe_excluded(excluded))


def _count_excluded(connection: Connection, selection: Selection) -> ExcludedTraffic | None:
    if not (names := selection.traffic.excluded):
        return None
    tests = replace(selection, traffic=TrafficFilter({**selection.traffic.where, ENVIRONMENT: names}))
    counts = "countIf(version = {control:String}), countIf(version = {canary:String})"
    *turns, environments = connection.rows(
        f"SELECT {counts}, arraySort(groupUniqArray({ENVIRONMENT_SQL})) {tests.rows('turns')}", **tests.parameters
    )[0]
    sessions = connection.rows(f"SELECT {counts} {tests.rows('sessions')}", **tests.parameters)[0]
    if not any(turns) and not any(sessions):
        return None
    control, canary = (ExcludedArm(sessions=pair[0], turns=pair[1]) for pair in zip(sessions, turns, strict=True))
    return ExcludedTraffic(environments=environments, control=control, canary=canary)


def _describe_excluded(excluded: ExcludedTraffic | None) -> Iterator[ReportWarning]:
    if excluded:
        yield ReportWarning.note(
            "test_traffic",
            f"Test traffic from {listed(excluded.environments)} is left out: {excluded.control.sessions:,} of "
            f"control's sessions and {excluded.canary.sessions:,} of the canary's. "
            "To judge it, choose it with `--where environment=NAME`.",
        )
