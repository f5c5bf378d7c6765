"""Finds what blocks a promotion until a person acts, and the step that fits its cause."""

from typing import NamedTuple

from canaryloop.analysis.comparison.guard_ranking import worst_first
from canaryloop.analysis.comparison.report import Report


class Obstacle(NamedTuple):
    """The step that a person should take, and the reason for it."""

    step: str
    detail: str
    in_events: bool = False
    """Whether the cause lies in what the agent sends, which the doctor examines."""


_START_AGAIN = "If it is mistyped, close the rollout and start it again with the right one."
_HOLD = "Give {canary} no more traffic, and "
_WRONG_NAMES = {
    "unknown_agent": Obstacle("Check the agent's name: {agent} has never sent a turn.", _START_AGAIN, in_events=True),
    "unknown_control": Obstacle("Check control's name: {control} has never sent a turn.", _START_AGAIN, in_events=True),
    "no_match": Obstacle("Check the filter: it leaves nothing to compare.", "The warning lists the values that exist."),
}
# By the code of a blocking warning. A cause comes before what it may lead to.
_OBSTACLES = _WRONG_NAMES | {
    "backlog": Obstacle(_HOLD + "find what holds the events up.", "The verdict stands still until they are settled."),
    "segment_harm": Obstacle(
        _HOLD + "read the harmed segment's sessions.",
        "The total does not show it, but a segment is proven harmed. If that is acceptable, decide by hand.",
    ),
    "expired": Obstacle("Count from a later time, or decide by hand.", "A part of the traffic has expired."),
    "clock_skew": Obstacle(
        _HOLD + "check the senders' clocks.", "Turns with a wrong time are not tested.", in_events=True
    ),
    "shared_session": Obstacle(_HOLD + "mend the agent's ids.", "Ids that are shared hide sessions.", in_events=True),
    "canary_silent": Obstacle(
        "Check that {canary} is up, gets traffic and has that name.",
        "Control has traffic, and the canary has none.",
        in_events=True,
    ),
    "control_silent": Obstacle("Send some traffic back to {control}.", "The canary got worse after control stopped."),
    "no_overlap": Obstacle("Run {control} and {canary} side by side.", "They have mostly run at different times."),
    "untested_traffic": Obstacle(
        _HOLD + "check its hosts' clocks.", "It did worse at times when control had no traffic, which are not tested."
    ),
    "mixed_sessions": Obstacle(_HOLD + "route by user or by session.", "Many sessions touch both versions."),
    "sample_ratio": Obstacle(_HOLD + "check the router.", "The canary does not get its declared share."),
    "missing_field": Obstacle(
        _HOLD + "send the filter's field on every turn.", "The filter leaves out more of one version's turns."
    ),
    "missing_signal": Obstacle(
        _HOLD + "check what each version reports.",
        "Something that a guard needs is missing, and the warning names it.",
        in_events=True,
    ),
    "unpriced_model": Obstacle(
        _HOLD + "give each model a price and its usage.",
        "Cost is a guard, and is unknown for many sessions.",
        in_events=True,
    ),
}
_OTHER_WARNING = Obstacle(_HOLD + "clear the warning.", "A warning blocks promotion, and says what to check.")
_NO_EVIDENCE = Obstacle(
    "Have the agent send outcomes or feedback.",
    "Too little shows whether the answers are any good, so waiting will bring no promotion.",
    in_events=True,
)


def has_wrong_name(report: Report) -> bool:
    """Return whether the agent, control or the filter matches no traffic, so that nothing has been compared."""
    return any(warning.blocks and warning.code in _WRONG_NAMES for warning in report.warnings)


def find_obstacle(report: Report) -> Obstacle | None:
    """Return the first thing to see to, or None if the canary only needs time or has been promoted."""
    codes = {warning.code for warning in report.warnings if warning.blocks}
    if any(segment.status == "harmed" for segment in report.segments):
        codes.add("segment_harm")
    if codes:
        found = next((each for code, each in _OBSTACLES.items() if code in codes), _OTHER_WARNING)
        return found._replace(step=found.step.format(agent=report.agent, control=report.control, canary=report.canary))
    if report.verdict == "promote":
        return None
    if worse := [key for key, guard in worst_first(report.metrics).items() if guard.status == "worse"]:
        detail = f"It is proven worse on {', '.join(worse)}, and may yet turn out to be within the margin."
        return Obstacle(f"Give {report.canary} no more traffic for now.", detail)
    return _NO_EVIDENCE if report.lacks_evidence else None
