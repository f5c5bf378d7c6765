"""Puts a finding into words, and links it to its sessions."""

from typing import Any
from urllib.parse import urlencode

from pydantic import ValidationError

from canaryloop.analysis.explanation.cause import Cause, Suspect
from canaryloop.analysis.explanation.findings import Finding
from canaryloop.analysis.explanation.harm import Figures
from canaryloop.analysis.explanation.reading import Scope
from canaryloop.analysis.metrics.definitions import Metric, format_value
from canaryloop.analysis.sessions.session_filter import SessionFilter
from canaryloop.analysis.sessions.where import attribute_field

_COST_FACTORS = {
    "turns": "Sessions take more turns",
    "tokens": "Turns use more tokens",
    "cache": "Less of the input comes from the cache",
}
_HEADLINES = {
    "fails": "{name} fails more often",
    "occurs": "{name} occurs more often",
    "calls": "{name} is called {more} often",
    "slower": "{name} is slower",
    "share": "{name} has {more} of the traffic",
    "dearer": "{name} is dearer",
    "harmed": "The harm is concentrated in {table} with {name}",
}


def describe(finding: Finding, metric: Metric, scope: Scope) -> Cause:
    part = None if finding.part is None else round(min(max(finding.part, 0), 1), 3)
    return Cause(
        **dict(finding.suspect),
        change=finding.change,
        metric=metric.key,
        measure=finding.measure,
        unit=finding.unit,
        control=finding.figures[0],
        canary=finding.figures[1],
        share_of_harm=part,
        sentence=_sentence(finding, metric, scope, part),
        link="/sessions?" + urlencode({"agent": scope.agent} | _sessions(finding, metric, scope).query()),
        related=finding.related,
    )


def renamed(cause: Cause, name: str) -> str:
    """Return a cause's sentence with another name for its subject."""
    if cause.sentence.startswith(start := _capitalised(cause.name)):
        return _capitalised(name) + cause.sentence.removeprefix(start)
    return cause.sentence.replace(cause.name, name, 1)


def _sentence(finding: Finding, metric: Metric, scope: Scope, part: float | None) -> str:
    def against(figures: Figures, later: str = "", earlier: str = "") -> str:
        control, canary = (format_value(each, finding.unit) for each in figures)
        return f"{canary}{later} against {control}{earlier}"

    headline = _COST_FACTORS.get(finding.suspect.kind) or _HEADLINES[finding.change].format(
        name=finding.suspect.name, more="less" if _fell(finding) else "more", table=metric.table
    )
    sides = ("", " before") if scope.is_over_time else (" on the canary", " on control")
    measure = metric.key if finding.rest else f"the {finding.measure}"
    verb = "are" if finding.measure.startswith(("calls ", "turns ", "tokens ")) else "is"
    elsewhere = f", and elsewhere {against(finding.rest)}" if finding.rest else ""
    sentence = f"{_capitalised(headline)}: {measure} {verb} {against(finding.figures, *sides)}{elsewhere}."
    return sentence if part is None else f"{sentence} That accounts for about {part:.0%} of the harm to {metric.key}."


def _sessions(finding: Finding, metric: Metric, scope: Scope) -> SessionFilter:
    """Return the filter of the canary's sessions that show a finding."""
    side = scope.canary
    span = {name: value for name, value in vars(side).items() if value} | {"where": dict(scope.traffic.where)}
    # What the canary has less of shows in the sessions that lack it, for which there is no filter.
    narrowed = {} if _fell(finding) and finding.change in ("calls", "share") else _narrowed(finding)
    try:
        chosen = SessionFilter(**span | narrowed | {"where": span["where"] | narrowed.get("where", {})})
    except ValidationError:
        # `where` cannot spell every name and value.
        chosen = SessionFilter(**span)
    return chosen if finding.change in ("fails", "occurs") else chosen.showing(metric.key)


def _narrowed(finding: Finding) -> dict[str, Any]:
    suspect: Suspect = finding.suspect
    match suspect.kind:
        case "tool":
            return {"failing_tool" if finding.change == "fails" else "tool": suspect.value}
        case "error":
            return {"error_kind": suspect.error_kind}
        case "model":
            return {"model": suspect.value}
        case "scenario" | "user_role":
            return {"where": {suspect.kind: (suspect.value,)}}
        case "attribute":
            return {"where": {attribute_field(suspect.attribute or ""): (suspect.value,)}}
    return {}


def _fell(finding: Finding) -> bool:
    control, canary = finding.figures
    return (canary or 0) < (control or 0)


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
