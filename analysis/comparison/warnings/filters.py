"""Explains the traffic that a report does not count: test environments, and a `where` that matches nothing."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from canaryloop.analysis.comparison.report import ExcludedArm, ExcludedTraffic, ReportWarning
from canaryloop.analysis.comparison.samples import Selection
from canaryloop.analysis.sessions.environments import ENVIRONMENT
from canaryloop.analysis.sessions.inventory import listed
from canaryloop.analysis.sessions.traffic_filter import ALL_TRAFFIC, TrafficFilter
from canaryloop.analysis.sessions.where import COLUMNS, attribute_field, describe_where
from canaryloop.phrases import counted
from canaryloop.store.database import Connection

_BY_VERSION = "countIf(version = {control:String}), countIf(version = {canary:String})"
# A version with no matching turn gets a warning once this many were due at the other's rate.
_OVERDUE_MATCHES = 20
# The versions differ in how often they lack a field if they do so by this share, and by this many standard errors.
_LEAST_GAP, _GAP_ERRORS = 0.02, 5
_MOST_VALUES = 20
_LONGEST_VALUE = 100


def describe_no_match(connection: Connection, selection: Selection) -> str:
    """Return why `where` matches no turn of any version in the span, or nothing if it has a match or is empty."""
    if not selection.traffic.where or _has_turn(connection, selection, selection.span("turns")):
        return ""
    return _no_match(connection, selection, "No turn", _unfiltered(selection).span("turns"))


def count_excluded(connection: Connection, selection: Selection) -> ExcludedTraffic | None:
    """Return the count of the test traffic that is left out, or None if there is none."""
    if not (names := selection.traffic.excluded):
        return None
    tests = replace(selection, traffic=TrafficFilter({**selection.traffic.where, ENVIRONMENT: names}))
    *turns, environments = connection.rows(
        f"SELECT {_BY_VERSION}, arraySort(groupUniqArray(environment)) {tests.rows('turns')}", **tests.parameters
    )[0]
    if not any(turns):
        return None
    sessions = connection.rows(f"SELECT {_BY_VERSION} {tests.rows('sessions')}", **tests.parameters)[0]
    control, canary = (ExcludedArm(sessions=pair[0], turns=pair[1]) for pair in zip(sessions, turns, strict=True))
    return ExcludedTraffic(environments=environments, control=control, canary=canary)


def excluded_traffic(excluded: ExcludedTraffic | None) -> Iterator[ReportWarning]:
    if excluded:
        yield ReportWarning.note(
            "test_traffic",
            f"Test traffic from {listed(excluded.environments)} is left out: "
            f"{counted(excluded.canary.sessions, 'session')} on the canary and {excluded.control.sessions:,} on "
            "control. To judge it instead, choose it with `--where environment=NAME`.",
        )


def where_warnings(connection: Connection, selection: Selection) -> Iterator[ReportWarning]:
    """Yield the warnings about a filter that matches nothing, or that treats the versions differently."""
    if not selection.traffic.where:
        return
    span = _unfiltered(selection).span("turns")
    sides = ("version = {control:String}", "version = {canary:String}")
    both = f"{span} AND ({' OR '.join(sides)})"
    matches = [_has_turn(connection, selection, f"{selection.span('turns')} AND {side}") for side in sides]
    if not any(matches):
        if _has_turn(connection, selection, both):
            yield ReportWarning.block("no_match", _no_match(connection, selection, "No turn of these versions", both))
        # A rollout that has just begun has no turn yet, but its filter can be tried on what came before.
        elif message := describe_no_match(connection, replace(selection, since=None, until=None)):
            yield ReportWarning.block("no_match", message)
    elif not all(matches):
        lacking = matches.index(False)
        counts = f"SELECT countIf({sides[lacking]}) * avgIf({selection.traffic.sql}, {sides[1 - lacking]})"
        if connection.value(f"{counts} FROM turns FINAL WHERE {both}", **selection.parameters) >= _OVERDUE_MATCHES:
            subject = f"No turn of {('control', 'the canary')[lacking]}"
            if message := _no_match(connection, selection, subject, f"{span} AND {sides[lacking]}"):
                yield ReportWarning.block("no_match", message)
    else:
        yield from _missing_fields(connection, selection, both)
        yield from _unused_values(connection, selection, both)


def _missing_fields(connection: Connection, selection: Selection, among: str) -> Iterator[ReportWarning]:
    """Yield a warning on each field that one version omits more often, since its failed turns may be the ones."""
    traffic = selection.traffic
    shares = ", ".join(f"avg({traffic.field_sql(field)} = '')" for field in traffic.where)
    rows = connection.rows(
        f"""
        SELECT uniq(unit), [{shares}]
        FROM turns FINAL
        WHERE {among} AND {traffic.environment_sql}
        GROUP BY version
        ORDER BY version = {{canary:String}}
        """,
        **selection.parameters,
    )
    for (control_users, of_control), (canary_users, of_canary) in pairwise(rows):
        for field, control, canary in zip(traffic.where, of_control, of_canary, strict=True):
            # As if each user had one turn, which can only overstate the noise.
            pooled = (control * control_users + canary * canary_users) / (control_users + canary_users)
            error = (pooled * (1 - pooled) * (1 / control_users + 1 / canary_users)) ** 0.5
            if abs(canary - control) >= max(_LEAST_GAP, _GAP_ERRORS * error):
                yield ReportWarning.block(
                    "missing_field",
                    f"{canary:.1%} of the canary's turns have no {field}, against {control:.1%} of control's, and the "
                    "filter leaves them out. Send it on every turn, failed ones too, or compare without this filter.",
                )


def _unused_values(connection: Connection, selection: Selection, among: str) -> Iterator[ReportWarning]:
    """Yield a note on each field with several values of which some match nothing, as a misspelt one does."""
    for field, values in selection.traffic.where.items():
        if len(values) > 1:
            select = f"SELECT DISTINCT {selection.traffic.field_sql(field)} {selection.rows('turns')}"
            rows = connection.rows(f"{select} LIMIT {len(values)}", **selection.parameters)
            if unused := sorted(set(values) - {value for (value,) in rows}):
                yield ReportWarning.note(
                    "unmatched_value",
                    f"No turn that counts has the {field} {listed(unused)}. "
                    + _existing_values(connection, selection, field, among),
                )


def _no_match(connection: Connection, selection: Selection, subject: str, among: str) -> str:
    """Return the message of `no_match`. `among` is SQL for the turns whose values the message names.

    The message is empty if there is no such turn, or if all are left out as tests, since the filter is then not at
    fault.
    """
    traffic = selection.traffic
    among = f"{among} AND {traffic.environment_sql}"
    if not _has_turn(connection, selection, among):
        return ""
    scope = " outside the test environments" if traffic.excluded else ""
    existing = " ".join(_existing_values(connection, selection, field, among) for field in traffic.where)
    return (
        f"{subject}{scope} matches the filter, by which {describe_where(traffic.where)}. {existing} "
        "Check the filter. To change a rollout's filter, close the rollout and start another."
    )


def _existing_values(connection: Connection, selection: Selection, field: str, among: str) -> str:
    among = f"{among} AND {selection.traffic.environment_sql}"
    if values := _commonest(connection, selection, selection.traffic.field_sql(field), among):
        return f"The commonest values of {field} are {listed(values)}."
    attributes = _commonest(connection, selection, "arrayJoin(mapKeys(attributes))", among)
    fields = [name for name in (*COLUMNS, *map(attribute_field, attributes)) if name != field]
    return f"No turn has a value of {field}. The other fields are {listed(fields)}."


def _commonest(connection: Connection, selection: Selection, value: str, among: str) -> list[str]:
    rows = connection.rows(
        f"""
        SELECT leftUTF8({value}, {_LONGEST_VALUE}) AS value
        FROM turns FINAL
        WHERE {among} AND value != ''
        GROUP BY value
        ORDER BY count() DESC, value
        LIMIT {_MOST_VALUES}
        """,
        **selection.parameters,
    )
    return [value for (value,) in rows]


def _has_turn(connection: Connection, selection: Selection, condition: str) -> bool:
    return bool(connection.rows(f"SELECT 1 FROM turns FINAL WHERE {condition} LIMIT 1", **selection.parameters))


def _unfiltered(selection: Selection) -> Selection:
    return replace(selection, traffic=ALL_TRAFFIC)
