"""Findings that repeat the reports' warnings, so that the doctor has no rules of its own for what blocks promotion."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from canaryloop.analysis.comparison.compare import assess
from canaryloop.analysis.comparison.options import Options
from canaryloop.analysis.comparison.question import Question
from canaryloop.analysis.comparison.report import Report, ReportWarning
from canaryloop.analysis.comparison.warnings.unknown_names import without_other_agents
from canaryloop.analysis.doctor.models import Finding, Fix, Level
from canaryloop.analysis.doctor.signals import Agent
from canaryloop.analysis.rollouts.actions import read_logs
from canaryloop.analysis.rollouts.evaluations import last_evaluation
from canaryloop.analysis.rollouts.models import Rollout
from canaryloop.settings import Settings
from canaryloop.store.database import Connection, Store

MOST_COMPARISONS = 12
_MOST_SESSIONS = 50_000
_ABOUT_THE_CANARY = {"segment_harm"}
# These also follow any ordinary release or rollback, in which one version takes over from another.
_ABOUT_ROUTING = {"no_overlap", "canary_silent", "control_silent"}
# These need no second version.
_ABOUT_ONE_VERSION = {"clock_skew", "shared_session"}
_NO_VERSION = ""
# A report tells this by its field `lacks_evidence`, and in its reason.
_NO_EVIDENCE = ReportWarning.block(
    "no_evidence",
    "Too little shows whether the answers are any good. Have both versions send outcomes or feedback, or name cost and "
    "latency as the guards.",
)

_SPAN = f"""
    SELECT count(), min(started)
    FROM (
        SELECT started
        FROM sessions
        WHERE agent = {{agent:String}} AND version IN {{versions:Array(String)}} AND NOT deleted
            AND day >= toDate({{since:DateTime64(6, 'UTC')}}) AND started >= {{since:DateTime64(6, 'UTC')}}
        ORDER BY started DESC
        LIMIT {_MOST_SESSIONS}
    )
"""
_ANY_EARLIER = """
    SELECT 1 FROM sessions
    WHERE agent = {agent:String} AND version IN {versions:Array(String)} AND NOT deleted
        AND day <= toDate({since:DateTime64(6, 'UTC')}) AND started < {since:DateTime64(6, 'UTC')}
    LIMIT 1
"""


@dataclass(frozen=True)
class Pair:
    """Two versions in use that no open rollout covers. `control` is empty where the agent has only one."""

    agent: str
    control: str
    canary: str
    latest: datetime


def open_reports(connection: Connection, only: str) -> list[tuple[Rollout, Report]]:
    """Return each open rollout that has been evaluated, with its latest report."""
    rollouts = (log.latest for log in read_logs(connection) if log.latest and not log.latest.closed_at)
    evaluated = ((each, last_evaluation(connection, each)) for each in rollouts if only in ("", each.agent))
    return [(rollout, evaluation.report) for rollout, evaluation in evaluated if evaluation]


def check_rollouts(reports: Sequence[tuple[Rollout, Report]], *, alone: bool) -> Iterator[Finding]:
    """Yield the rollouts' warnings about the data. With `alone`, they name no other agent."""
    for rollout, report in reports:
        is_over = bool(rollout.rollback or rollout.decision)
        for warning in _about_data(without_other_agents(report) if alone else report, with_notes=True):
            yield _finding(
                report,
                warning,
                "warning" if is_over and warning.code in _ABOUT_ROUTING else "problem",
                f"This blocks promotion in the rollout {rollout.name!r}.",
                rollout.name,
            )


def uncovered_pairs(agents: Sequence[Agent], reports: Sequence[tuple[Rollout, Report]]) -> list[Pair]:
    """Return each uncovered version in use beside the one that has served longest. Lone versions come last."""
    covered = {(rollout.agent, version) for rollout, _ in reports for version in (rollout.control, rollout.canary)}
    pairs = []
    for agent in agents:
        if not (in_use := sorted(agent.in_use, key=lambda each: (each.earliest, -each.mature_units, each.name))):
            continue
        uncovered = [each for each in in_use if (agent.name, each.name) not in covered]
        control, *others = in_use
        latest = agent.in_use[0].latest
        if not others:
            pairs += [Pair(agent.name, _NO_VERSION, each.name, latest) for each in uncovered]
        elif canaries := [each for each in uncovered if each is not control] or others[: len(uncovered)]:
            pairs += [Pair(agent.name, control.name, each.name, latest) for each in canaries]
    return sorted(pairs, key=lambda pair: pair.control == _NO_VERSION)


def check_pair(
    store: Store, settings: Settings, pair: Pair, window: timedelta, now: datetime, *, calibrated_judge: bool
) -> Iterator[Finding]:
    """Yield the warnings about the data that `compare` gives on the pair's latest traffic."""
    with store.connection() as connection:
        since = _start_of_span(connection, pair, min(pair.latest, now) - window)
    question = Question(pair.agent, pair.control, pair.canary, Options(since=since), calibrated_judge=calibrated_judge)
    report = assess(store, settings, question, now)
    span = f" since {since:%Y-%m-%d %H:%M:%S} UTC" if since else ""
    # Where the doctor has chosen the start, a note would only count the traffic before it.
    for warning in _about_data(report, with_notes=since is None):
        if warning.code == "data_lost":
            continue
        if pair.control != _NO_VERSION:
            effect = f"This blocks promotion in a comparison of these versions{span}."
            yield _finding(report, warning, "warning" if warning.code in _ABOUT_ROUTING else "problem", effect)
        elif warning.code in _ABOUT_ONE_VERSION:
            yield _finding(report, warning, "problem", "That traffic would be missing from the tests of a rollout.")


def _start_of_span(connection: Connection, pair: Pair, earliest: datetime) -> datetime | None:
    """Return None if all of the versions' sessions are recent and few, so that the report is just `compare`'s."""
    asked = {"agent": pair.agent, "versions": [pair.control, pair.canary]}
    sessions, first = connection.rows(_SPAN, since=earliest, **asked)[0]
    since = (first if sessions == _MOST_SESSIONS else earliest).replace(microsecond=0)
    return since if connection.rows(_ANY_EARLIER, since=since, **asked) else None


def _about_data(report: Report, *, with_notes: bool) -> list[ReportWarning]:
    return [
        each
        for each in [*report.warnings, *([_NO_EVIDENCE] if report.lacks_evidence else [])]
        if (each.blocks and each.code not in _ABOUT_THE_CANARY) or (with_notes and each.code == "clock_skew")
    ]


def _finding(report: Report, warning: ReportWarning, level: Level, effect: str, rollout: str = "") -> Finding:
    """Turn a report's warning into a finding. `level` and `effect` apply if the warning blocks."""
    return Finding(
        level=level if warning.blocks else "note",
        code=warning.code,
        subject=rollout,
        agent=report.agent,
        versions=[version for version in (report.control, report.canary) if version != _NO_VERSION],
        message=warning.message,
        effect=effect if warning.blocks else "Those turns are not tested, and promotion does not wait for them.",
        blocks=warning.blocks and report.control != _NO_VERSION,
        fix=Fix(text="Do as the message says. This finding ends as soon as the report no longer has it."),
    )
