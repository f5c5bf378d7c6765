"""Warns of an agent or a control that has never sent a turn, which is usually a typing mistake."""

import difflib
from collections.abc import Collection, Iterator

from canaryloop.analysis.comparison.report import Report, ReportWarning
from canaryloop.analysis.comparison.samples import Selection
from canaryloop.analysis.sessions.inventory import listed, versions_by_agent
from canaryloop.store.database import Connection

_MOST_NAMES = 5
_LONGEST_COMPARED = 100
_OTHER_AGENTS = " The agents with the nearest names are "
_ADVICE = "If the name is mistyped, close the rollout and start it again with the right one."


def unknown_names(connection: Connection, selection: Selection) -> Iterator[ReportWarning]:
    """Yield `unknown_agent` or `unknown_control`. Other agents' names come last, so that they can be cut off."""
    known = {agent: versions for agent, versions in versions_by_agent(connection).items() if versions}
    agent, control = selection.agent, selection.control
    if agent not in known:
        others = f"{_OTHER_AGENTS}{_nearest(agent, known)}." if known else ""
        yield ReportWarning.block("unknown_agent", f"The agent {agent!r} has never sent a turn. {_ADVICE}{others}")
    elif control not in known[agent]:
        yield ReportWarning.block(
            "unknown_control",
            f"The control {control!r} has never sent a turn. The agent's versions with the nearest names are "
            f"{_nearest(control, known[agent])}. {_ADVICE}",
        )


def without_other_agents(report: Report) -> Report:
    """Return the report without other agents' names, for a caller who is limited to one agent."""
    reason, warnings = report.reason, []
    for warning in report.warnings:
        brief = warning.message.partition(_OTHER_AGENTS)[0] if warning.code == "unknown_agent" else warning.message
        reason = reason.replace(warning.message, brief)
        warnings.append(warning.model_copy(update={"message": brief}))
    return report.model_copy(update={"reason": reason, "warnings": warnings})


def _nearest(name: str, names: Collection[str]) -> str:
    def likeness(other: str) -> float:
        first, second = (each[:_LONGEST_COMPARED].casefold() for each in (name, other))
        return difflib.SequenceMatcher(None, first, second).ratio()

    return listed(sorted(names, key=likeness, reverse=True)[:_MOST_NAMES])
