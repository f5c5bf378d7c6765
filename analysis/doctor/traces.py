"""Findings on traces that became no turn, or a poor one."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from canaryloop.analysis.doctor import fixes
from canaryloop.analysis.doctor.commands import with_rebuild
from canaryloop.analysis.doctor.ending import as_ended, has_ended
from canaryloop.analysis.doctor.models import Finding, Fix, Level
from canaryloop.analysis.doctor.unmatched import GRAVE_SHARE, MOST_EXAMPLES
from canaryloop.events import Turn
from canaryloop.settings import Settings
from canaryloop.sources import Route
from canaryloop.store.database import Connection

_MOST_EXAMINED = 1000

# FINAL over a span of time would read every trace, since their ids are in no order.
_LATEST = f"""
    SELECT trace_id, version, fate, has_session, has_root, has_several, reason, arrived
    FROM traces FINAL
    WHERE agent = {{agent:String}} AND trace_id IN (
        SELECT trace_id FROM traces
        WHERE agent = {{agent:String}} AND arrived >= {{since:DateTime64(6, 'UTC')}}
        ORDER BY arrived DESC
        LIMIT {_MOST_EXAMINED}
    )
    ORDER BY arrived DESC, trace_id
"""
_LOST = "They become no turn, and count in no metric."
_FAULTS: dict[str, tuple[Level, str, str]] = {
    "no_agent": ("problem", "No agent is named", _LOST),
    "no_version": ("problem", "No version is named", _LOST),
    "refused": ("problem", "The turn is not valid", _LOST),
    "no_session": (
        "warning",
        "No session is named",
        "Each is a session by itself, so no re-ask is found, `cost` is per turn, and no outcome can name its session.",
    ),
    "no_root": ("warning", "The root span never came", "Each turn comes late, and its latency may be too short."),
    "several_turns": (
        "warning",
        "There seem to be several turns",
        "A trace counts as one turn, with its first question and session, its last answer, and the cost of all.",
    ),
    "waiting": ("note", "The root span has not come yet", "Each becomes a turn after `otlp_wait_seconds`."),
    "offline": ("note", "An offline run is marked", "They stay out of online metrics."),
}
_ROOT = Fix(text="Export the outermost span too, or give the agent's span its session's id, which makes it a root.")
_SEVERAL = Fix(
    text="Start a new trace for each turn. If they are steps of one turn, put an agent's span around them.",
    snippet='tracer.start_as_current_span("turn", context=opentelemetry.context.Context())',
    route="opentelemetry",
)
_OFFLINE = Fix(text="Nothing, if they are experiments. Else remove what marks them, such as canaryloop.offline.")


def agents_with_traces(connection: Connection, since: datetime) -> set[str]:
    """Return the agents that have sent traces since then. Traces with no agent give the empty name."""
    rows = connection.rows(
        "SELECT DISTINCT agent FROM traces WHERE arrived >= {since:DateTime64(6, 'UTC')}", since=since
    )
    return {agent for (agent,) in rows}


def check_traces(
    connection: Connection, agent: str, routes: Sequence[Route], since: datetime, settings: Settings
) -> Iterator[Finding]:
    traces = connection.records(_LATEST, agent=agent, since=since)
    by_fault = defaultdict(list)
    for trace in traces:
        if trace["fate"] != "turn":
            by_fault[trace["fate"]].append(trace)
            continue
        for part in ("session", "root"):
            if not trace[f"has_{part}"]:
                by_fault[f"no_{part}"].append(trace)
        if trace["has_several"]:
            by_fault["several_turns"].append(trace)
    for fault, some in by_fault.items():
        level, statement, effect = _FAULTS[fault]
        among = f" of the latest {len(traces):,}" if agent else ""
        finding = Finding(
            level="warning" if level == "problem" and len(some) < GRAVE_SHARE * len(traces) else level,
            code="traces",
            subject=fault,
            agent=agent or None,
            versions=sorted({trace["version"] for trace in some} - {""})[:10],
            message=f"{statement} in {len(some):,}{among} trace{'s' * (len(traces) > 1)}.",
            effect=effect,
            count=len(some),
            examples=[f"trace {trace['trace_id']}" for trace in some[:MOST_EXAMPLES]],
            fix=_fix(fault, some[0]["reason"], routes, settings),
        )
        yield as_ended(finding) if fault == "no_session" and _sessions_are_named_now(traces) else finding


def _sessions_are_named_now(traces: Sequence[dict[str, Any]]) -> bool:
    by_version = defaultdict(list)
    for trace in traces:
        if trace["fate"] == "turn":
            by_version[trace["version"]].append((trace["arrived"], trace["has_session"]))
    return all(all(named for _, named in rows) or has_ended(rows) for rows in by_version.values())


def _fix(fault: str, reason: str, routes: Sequence[Route], settings: Settings) -> Fix:
    if fault == "refused":
        if limit := re.search(r"the setting (max_agents|max_versions) allows", reason):
            return with_rebuild(
                f"Check that the name is not an id. Else raise the setting {limit[1]}, restart, and rebuild.", settings
            )
        if reason.startswith("Its spans name the agent"):
            return Fix(text=f"{reason} Correct the name, or send them with a token for that agent.")
        # The reason quotes the value, which may be an end user's words.
        named = re.match(r'Field "(\w+)"', reason)
        field = f"`{named[1]}`" if named and named[1] in Turn.model_fields else "a field"
        return Fix(text=f"Correct what the spans give for {field}. The table `traces` has the reason for each.")
    other = {"no_root": _ROOT, "waiting": _ROOT, "offline": _OFFLINE, "several_turns": _SEVERAL}
    return other.get(fault) or fixes.for_signal(fault.removeprefix("no_"), routes)
