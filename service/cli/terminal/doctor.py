"""The doctor's findings for a terminal."""

from canaryloop.analysis.doctor.models import ROUTE_NAMES, AgentSignals, Diagnosis, Finding
from canaryloop.phrases import counted
from canaryloop.service.cli.terminal.tables import format_time, print_lines, print_table


def print_diagnosis(diagnosis: Diagnosis) -> None:
    print_lines(f"Since {format_time(diagnosis.since)} UTC", diagnosis.summary)
    for finding in diagnosis.findings:
        _print_finding(finding)
    for agent in diagnosis.agents:
        _print_signals(agent)
    if diagnosis.findings:
        print_lines("", diagnosis.summary)


def _print_finding(finding: Finding) -> None:
    versions = f" ({', '.join(finding.versions)})" if finding.versions else ""
    whose, fix = f" {finding.agent}{versions}" if finding.agent else "", finding.fix
    print_lines(
        "",
        f"{finding.level.upper()}{whose}: {finding.message}",
        *(f"  - {example}" for example in finding.examples),
        f"  {finding.effect}",
        f"  Fix{f', for {ROUTE_NAMES[fix.route]}' if fix.route else ''}: {fix.text}",
        *(f"    {line}".rstrip() for line in fix.snippet.split("\n") if fix.snippet),
        *([""] if fix.snippet and fix.commands else []),
        *(f"    {command}" for command in fix.commands),
    )


def _print_signals(agent: AgentSignals) -> None:
    routes = ", ".join(ROUTE_NAMES[route] for route in agent.routes)
    print_lines("", f"Agent {agent.agent}{f', by {routes}' if routes else ''}")
    if not agent.versions:
        print_lines("No turn has arrived in this time.")
        return
    print_table(
        ["Signal", *(each.version for each in agent.versions)],
        [[signal, *(each.signals[signal] for each in agent.versions)] for signal in agent.versions[0].signals],
    )
    if agent.other_versions:
        print_lines(f"Not shown: {counted(agent.other_versions, 'older version')}.")
