"""Gathers the findings. Every reading is of a small table, or of recent traffic."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta

from canaryloop.analysis.comparison.options import read_duration
from canaryloop.analysis.doctor import fixes
from canaryloop.analysis.doctor.dropped_spans import check_dropped_spans
from canaryloop.analysis.doctor.evaluations import check_evaluations
from canaryloop.analysis.doctor.missing_fields import check_fields, latest_arrivals
from canaryloop.analysis.doctor.models import (
    LEVELS,
    TRACED,
    AgentSignals,
    Diagnosis,
    Finding,
    Fix,
    Status,
    VersionSignals,
)
from canaryloop.analysis.doctor.otlp_lines import OtlpLines
from canaryloop.analysis.doctor.placeholders import check_placeholders
from canaryloop.analysis.doctor.prices import check_prices, read_awaited_prices
from canaryloop.analysis.doctor.refusals import OF_CALLERS, check_refusals
from canaryloop.analysis.doctor.reports import (
    MOST_COMPARISONS,
    check_pair,
    check_rollouts,
    open_reports,
    uncovered_pairs,
)
from canaryloop.analysis.doctor.signals import Agent, arrivals, check_signals, read_agents, read_latest_turns
from canaryloop.analysis.doctor.storage import check_storage
from canaryloop.analysis.doctor.traces import agents_with_traces, check_traces
from canaryloop.analysis.doctor.unmatched import check_orphans
from canaryloop.analysis.doctor.unread import read_unread
from canaryloop.analysis.sessions.backlog import EVENT_BATCHES, SPAN_BATCHES
from canaryloop.analysis.sessions.inventory import listed
from canaryloop.analysis.sessions.orphans import explain_orphans
from canaryloop.errors import InputError
from canaryloop.settings import Settings
from canaryloop.sources import Route
from canaryloop.store.database import Connection, Store

LONGEST_WINDOW = timedelta(days=7)
_MOST_AGENTS = 30
_ORDER = (
    *("data_lost", "disk_full", "repairing"),
    *("backlog", "unknown_agent", "unknown_control", "no_agent_spans", "dropped_spans", "refused", "traces"),
    *("clock_skew", "shared_session", "placeholder_session", "scale", "version_lacks", "unpriced_model", "orphans"),
)
_SENDERS_LAG = timedelta(minutes=6)


def read_window(text: str) -> timedelta:
    window = read_duration(text)
    if window is None or not timedelta(0) < window <= LONGEST_WINDOW:
        raise InputError("`last` should be a duration such as 10m or 24h, of at most 7d.")
    return window


def examine(
    store: Store,
    settings: Settings,
    now: datetime,
    *,
    agent: str = "",
    alone: bool = False,
    window: timedelta = timedelta(days=1),
    patience: float = 0,
    calibrated_judge: bool = False,
) -> Diagnosis:
    """Diagnose one agent, or all. The jobs first get `patience` seconds to settle what is stored.

    With `alone`, it says nothing of other agents, nor of what names no agent.
    """
    since, mature = now - window, now - timedelta(minutes=settings.maturity_minutes)
    with store.connection() as connection:
        findings = [] if _await_settling(connection, patience) else [_BACKLOG]
        agents = read_agents(connection, agent, settings.prices, since, mature, now)
        known = [name for (name,) in connection.rows("SELECT DISTINCT agent FROM seen WHERE kind = 'turn' ORDER BY 1")]
        known = [name for name in known if name == agent or not alone]
        traced, routes = agents_with_traces(connection, since), _routes(connection, now - LONGEST_WINDOW)
        fresh = _recently_settled(connection, since)
        names = sorted(
            (name for name in {*agents, *traced} - {""} if agent in ("", name)),
            key=lambda name: (name not in fresh | traced, name not in known, name),
        )
        shown = [agents.get(name) or Agent(name) for name in names[:_MOST_AGENTS]]
        for each in shown:
            if each.name in traced and set(TRACED).isdisjoint(routes[each.name]):
                routes[each.name].append("opentelemetry")
            used = routes[each.name]
            findings += _check_turns(connection, each, used, settings)
            if each.name in traced:
                findings += check_traces(connection, each.name, used, since, settings)
            if each.name in fresh:
                findings += check_placeholders(connection, each.name, used, since)
                others = [name for name in known if name != each.name][:_MOST_AGENTS]
                findings += check_orphans(each.name, *explain_orphans(connection, each.name, others, since), used, now)
        if "" in traced:
            findings += check_traces(connection, "", routes[""], since, settings)
        unread = read_unread(connection, [each.name for each in shown if each.name in traced], since)
        lines = OtlpLines(settings)
        findings = [lines.with_names(each, unread) for each in findings]
        findings += check_dropped_spans(unread, lines, settings, agent, alone=alone)
        lines.write()
        if not traced and not fresh and all(each.code != "dropped_spans" for each in findings):
            findings += _check_no_agent_spans(connection, since)
        findings += check_evaluations(connection, agent, since, now)
        findings += check_refusals(connection, agent, since, now, settings)
        reports, of_storage = open_reports(connection, agent), list(check_storage(connection))
    findings += check_rollouts(reports, alone=alone)
    pairs = uncovered_pairs(shown, reports)
    for pair in pairs[:MOST_COMPARISONS]:
        findings += check_pair(store, settings, pair, window, now, calibrated_judge=calibrated_judge)
    findings = _without_repeats(findings)
    if alone:
        findings = [each for each in findings if each.agent == agent or each is _BACKLOG]
    working = any(each.in_use for each in shown)
    if agent and working:
        findings = [each if each.agent or each is _BACKLOG else _lowered(each) for each in findings]
    findings = sorted([*findings, *of_storage], key=_sort_key)
    status, summary = _sum_up(findings, working)
    if agent and not shown and known:
        summary += f" The agents that have sent turns are {listed(known)}."
    if len(names) > len(shown):
        summary += f" Only {len(shown)} of {len(names):,} agents were examined: name another to see it."
    elif len(pairs) > MOST_COMPARISONS:
        summary += f" Only {MOST_COMPARISONS} of {len(pairs)} versions were compared: name an agent to see its own."
    return Diagnosis(
        status=status,
        summary=summary,
        since=since,
        findings=findings,
        agents=[_signals_of(each, sorted(routes[each.name]), keeps_text=settings.keeps_text) for each in shown],
    )


_BACKLOG = Finding(
    level="warning",
    code="backlog",
    message="Stored events are still waiting to be settled.",
    effect="The latest events are missing from this report, and may show as orphans.",
    fix=Fix(text="Ask again in a moment. If it lasts, read the log of the service or of its workers."),
)


def _check_turns(connection: Connection, agent: Agent, routes: list[Route], settings: Settings) -> Iterator[Finding]:
    read_latest_turns(connection, agent)
    read_awaited_prices(connection, agent, settings)
    yield from check_signals(agent, routes, keeps_text=settings.keeps_text)
    yield from check_fields(agent, routes, keeps_text=settings.keeps_text)
    yield from check_prices(agent, settings)


def _signals_of(agent: Agent, routes: list[Route], *, keeps_text: bool) -> AgentSignals:
    versions = [
        VersionSignals(
            version=each.name,
            signals=arrivals(agent, each, keeps_text=keeps_text) | latest_arrivals(agent, each, keeps_text=keeps_text),
        )
        for each in agent.in_use
    ]
    return AgentSignals(
        agent=agent.name, routes=routes, versions=versions, other_versions=len(agent.versions) - len(versions)
    )


def _await_settling(connection: Connection, patience: float) -> bool:
    """Wait for the jobs to settle the backlog, so that each caller does not work on it again."""
    deadline = time.monotonic() + patience
    for follower in (SPAN_BATCHES, EVENT_BATCHES):
        awaited = set(follower.pending(connection).received)
        while awaited:
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.1)
            awaited &= set(follower.pending(connection).received)
    return True


def _routes(connection: Connection, since: datetime) -> dict[str, list[Route]]:
    rows = connection.rows(
        "SELECT agent, groupUniqArray(route) FROM senders WHERE time >= {since:DateTime64(6, 'UTC')} GROUP BY agent",
        since=since,
    )
    return defaultdict(list, {agent: list(routes) for agent, routes in rows})


def _recently_settled(connection: Connection, since: datetime) -> set[str]:
    rows = connection.rows("SELECT DISTINCT agent FROM seen WHERE settled >= {since:DateTime64(6, 'UTC')}", since=since)
    return {agent for (agent,) in rows}


def _check_no_agent_spans(connection: Connection, since: datetime) -> Iterator[Finding]:
    if connection.value(
        "SELECT count() FROM senders WHERE route = 'opentelemetry' AND time >= {since:DateTime64(6, 'UTC')}",
        since=since - _SENDERS_LAG,
    ):
        yield Finding(
            level="warning",
            code="no_agent_spans",
            message="Spans arrive, but none is of an agent, a model or a tool.",
            effect="They become no turn, and count in no metric.",
            fix=fixes.for_signal("kind", ["opentelemetry"]),
        )


def _without_repeats(findings: list[Finding]) -> list[Finding]:
    """Return the findings, with the doctor's own on unpriced models merged into a report's warning that blocks."""
    own = {each.agent: each for each in findings if each.code == "unpriced_model" and not each.blocks}
    blocked = {each.agent for each in findings if each.code == "unpriced_model" and each.blocks}
    merged = []
    for each in findings:
        if each.code != "unpriced_model" or each.agent not in blocked & own.keys():
            merged.append(each)
        elif each.blocks:
            details = own[each.agent].model_dump(include={"unmeasured", "count", "examples"})
            merged.append(each.model_copy(update=details | {"fix": own[each.agent].fix}))
    return merged


def _lowered(finding: Finding) -> Finding:
    """Return a finding of no known agent as one agent's report shows it, once that agent's turns arrive.

    It is probably another team's. But a canary that was deployed with a wrong token can show in no other way.
    """
    may_be_own = finding.code == "refused" and finding.subject in OF_CALLERS and finding.level != "note"
    return finding.model_copy(update={"level": "warning" if may_be_own else "note"})


def _sort_key(finding: Finding) -> tuple[int, int, int]:
    """Return a finding's sort key. A fault that loses whole turns comes before one that loses a single measure."""
    kind = _ORDER.index(finding.code) if finding.code in _ORDER else len(_ORDER)
    return LEVELS.index(finding.level), kind, -(finding.count or 0)


def _sum_up(findings: list[Finding], working: bool) -> tuple[Status, str]:
    counts = Counter(finding.level for finding in findings)
    found = ", ".join(f"{counts[level]} {level}{'s' * (counts[level] > 1)}" for level in LEVELS if counts[level])
    if counts["problem"]:
        return "problem", f"{found}."
    if not working:
        return "waiting", "No turn has arrived in this time."
    if counts["warning"]:
        judged = "" if any(finding.blocks for finding in findings) else " and can be judged"
        return "warning", f"Turns arrive{judged}, with {found}."
    return "healthy", "Healthy: turns arrive, the main guards are measured, nothing is lost, and no warning blocks."
