"""Reads which signals each version sends, and says what a missing one costs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from canaryloop import signals
from canaryloop.analysis.doctor import fixes
from canaryloop.analysis.doctor.latest_turns import LATEST_SESSIONS, LatestTurn, read_turns
from canaryloop.analysis.doctor.models import Arrival, Finding, Fix, Level
from canaryloop.analysis.metrics.definitions import DEFAULT_GUARDS, DEFAULT_MARGINS, METRICS, metric_named
from canaryloop.analysis.prices.lookup import rates_for
from canaryloop.settings import Price
from canaryloop.sources import Route
from canaryloop.store.database import Connection

_MOST_VERSIONS = 8
_IN_USE = timedelta(days=1)
# With this many to be expected at the other versions' rate, none at all is no accident.
_FEWEST_EXPECTED = 10
_IF_UNMEASURED = {"completion": "and by default a promotion needs it, or else the scores of a calibrated judge"}


@dataclass(frozen=True)
class Signal:
    """A signal to check. `kind` is its name in `seen`, and `in_session` is SQL on a row of `sessions`."""

    kind: str
    noun: str
    level: Level
    in_session: str = ""
    effect: str = ""
    also_unmeasured: tuple[str, ...] = ()


def _reaction(declared: signals.Signal) -> Signal:
    """Return what the doctor checks of a signal that applications send as an event."""
    level: Level = "warning" if declared.key in DEFAULT_MARGINS else "note"
    return Signal(declared.key, f"a {declared.label.lower()}", level, f"ifNull({declared.column}, false)")


# What settling finds in the questions needs no event.
_SENT = [_reaction(each) for each in signals.SIGNALS if each.sent_as and each.found_in != "question"]
SIGNALS = (
    Signal("outcome", "an outcome", "warning", "outcome IS NOT NULL"),
    *(each for each in _SENT if each.level == "warning"),
    Signal("cost", "a cost, or tokens of a priced model", "problem", also_unmeasured=("cost_per_completion",)),
    Signal("latency", "a latency", "problem"),
    Signal("error", "the field `error`", "warning"),
    Signal("question", "a question", "warning", effect="The review has no conversation to show."),
    Signal("answer", "an answer", "warning", effect="The review and the judge have no answer to read."),
    Signal("tools", "its tool calls", "note", also_unmeasured=("recovery",)),
    *(each for each in _SENT if each.level == "note"),
    Signal("score", "a score", "note", "length(scores) > 0", "There is no score to compare or to make a guard of."),
)
# Where no text is stored, nothing tells whether these were sent.
TEXTS = {"question", "answer"}
_WITHOUT_TEXT = tuple(signal for signal in SIGNALS if signal.kind not in TEXTS)
_REACTIONS = [signal for signal in SIGNALS if signal.in_session]
# Each of these is what one of the main guards is made of.
_GUARDED = {"outcome": "completion", "handoff": "handoff", "cost": "cost", "latency": "latency_p95"}
# An application may well send these only when there is something to tell.
_OCCASIONAL = ("error", "tools")

_SEEN = """
    SELECT agent, version, groupUniqArray(kind), max(settled) FROM seen
    WHERE NOT startsWith(kind, 'score:') AND ({agent:String} = '' OR agent = {agent:String})
    GROUP BY agent, version
"""
# FINAL would read history. A row that has been replaced still tells that a signal arrived.
_SESSIONS = f"""
    SELECT agent, version, min(started), max(started), uniqIf(unit, started < {{mature:DateTime64(6, 'UTC')}}),
        {LATEST_SESSIONS}, [{", ".join(f"uniqIf(unit, {signal.in_session})" for signal in _REACTIONS)}]
    FROM sessions
    WHERE received >= {{since:DateTime64(6, 'UTC')}} AND NOT deleted
        AND ({{agent:String}} = '' OR agent = {{agent:String}})
    GROUP BY agent, version
"""


@dataclass
class Version:
    """One version's signals. The times and the approximate counts of units are of its recent sessions."""

    name: str
    kinds: set[str]
    priced: list[str]
    unpriced: list[str]
    earliest: datetime
    latest: datetime
    recent: bool = False
    mature_units: int = 0
    units_with: dict[str, int] = field(default_factory=dict)
    latest_sessions: list[str] = field(default_factory=list)
    turns: list[LatestTurn] = field(default_factory=list)
    """Those of its latest sessions, the earliest first."""
    awaiting_rebuild: set[str] = field(default_factory=set)
    """The models that have got their price since some of its turns were settled."""


@dataclass
class Agent:
    name: str = ""
    other_kinds: set[str] = field(default_factory=set)
    """What it has sent in events that have no version."""
    versions: dict[str, Version] = field(default_factory=dict)

    @property
    def kinds(self) -> set[str]:
        return self.other_kinds.union(*(each.kinds for each in self.versions.values()))

    @property
    def in_use(self) -> list[Version]:
        """The versions in use as of the agent's latest session, so that an imported log is judged too."""
        recent = sorted((v for v in self.versions.values() if v.recent), key=lambda v: (v.latest, v.name), reverse=True)
        return [each for each in recent if each.latest >= recent[0].latest - _IN_USE][:_MOST_VERSIONS]


def read_agents(
    connection: Connection, only: str, prices: Mapping[str, Price], since: datetime, mature: datetime, now: datetime
) -> dict[str, Agent]:
    agents: dict[str, Agent] = defaultdict(Agent)
    for name, version, words, settled in connection.rows(_SEEN, agent=only):
        agent, kinds = agents[name], set(words)
        models = sorted(kind.removeprefix("model:") for kind in kinds if kind.startswith("model:"))
        unpriced = [model for model in models if not rates_for(model, now, prices)]
        if priced := sorted(set(models).difference(unpriced)):
            kinds.add("cost")
        agent.name = name
        if "turn" in kinds:
            agent.versions[version] = Version(version, kinds, priced, unpriced, settled, settled)
        else:
            agent.other_kinds |= kinds
    rows = connection.rows(_SESSIONS, agent=only, since=since, mature=mature)
    for name, version, *times, units, sessions, counts in rows:
        if name in agents and (known := agents[name].versions.get(version)):
            known.earliest, known.latest = times
            known.recent, known.mature_units, known.latest_sessions = True, units, sessions
            known.units_with = {signal.kind: count for signal, count in zip(_REACTIONS, counts, strict=True)}
    return dict(agents)


def read_latest_turns(connection: Connection, agent: Agent) -> None:
    """Give each version in use the turns of its latest sessions."""
    in_use = {each.name: each for each in agent.in_use}
    for turn in read_turns(connection, agent.name, {one for each in in_use.values() for one in each.latest_sessions}):
        if turn.version in in_use:
            in_use[turn.version].turns.append(turn)


def arrivals(agent: Agent, version: Version, *, keeps_text: bool) -> dict[str, Arrival]:
    return {each.kind: _arrival(each, agent, version) for each in (SIGNALS if keeps_text else _WITHOUT_TEXT)}


def check_signals(agent: Agent, routes: Sequence[Route], *, keeps_text: bool) -> Iterator[Finding]:
    if not (versions := agent.in_use):
        return
    if not keeps_text:
        yield _no_text(agent)
    for signal in SIGNALS if keeps_text else _WITHOUT_TEXT:
        # Where a model lacks its price, that is the finding.
        judged = [each for each in versions if not (signal.kind == "cost" and (each.unpriced or each.awaiting_rebuild))]
        if judged and signal.kind not in agent.kinds:
            yield _never_sent(signal, agent, routes)
        elif lacking := [each.name for each in judged if _should_have(signal, agent, each)]:
            yield _lacking(signal, agent, lacking, routes)


def _arrival(signal: Signal, agent: Agent, version: Version) -> Arrival:
    if signal.kind not in agent.kinds:
        return "never"
    return "arrives" if signal.kind in version.kinds or version.units_with.get(signal.kind) else "absent"


def _should_have(signal: Signal, agent: Agent, version: Version) -> bool:
    if not signal.in_session:
        return _arrival(signal, agent, version) == "absent" and signal.kind not in _OCCASIONAL
    others = [each for each in agent.in_use if each is not version]
    having = sum(each.units_with[signal.kind] for each in others)
    rate = having / max(having, sum(each.mature_units for each in others), 1)
    return not version.units_with[signal.kind] and rate * version.mature_units >= _FEWEST_EXPECTED


def _never_sent(signal: Signal, agent: Agent, routes: Sequence[Route]) -> Finding:
    gained = agent.kinds | {signal.kind} | ({"feedback"} if signal.kind in signals.FEEDBACK_KINDS else set())
    # Any reaction lets completion be inferred, but that is told once, with the outcome that measures it.
    unmeasured = [
        metric.key
        for metric in METRICS
        if not metric.is_measured(agent.kinds)
        and metric.is_measured(gained)
        and (signal.kind == "outcome" or "outcome" not in metric.needs)
    ] + list(signal.also_unmeasured)
    level, effect = signal.level, signal.effect
    if "completion" in unmeasured:
        level = "problem"
    elif signal.kind == "outcome" and metric_named("completion").is_measured(agent.kinds):
        effect = "The guard `completion` is only inferred from signs of failure, so a promotion needs more traffic."
    return Finding(
        level=level,
        code="never_sent",
        subject=signal.kind,
        agent=agent.name,
        message=f"The agent has never sent {signal.noun}.",
        effect=" ".join(filter(None, [effect, unmeasured_effect(unmeasured)])),
        unmeasured=unmeasured,
        fix=fixes.for_signal(signal.kind, routes),
    )


def _no_text(agent: Agent) -> Finding:
    kinds = agent.kinds - TEXTS
    unmeasured = [each.key for each in METRICS if not each.is_measured(kinds) and each.is_measured(kinds | TEXTS)]
    effect = "No text is read for signals, and the review has no conversation to show, to group or to make a case of."
    return Finding(
        level="note",
        code="no_text",
        subject="question",
        agent=agent.name,
        message="No text is stored, since the setting `stored_text` is `none`.",
        effect=f"{effect} {unmeasured_effect(unmeasured)}".strip(),
        unmeasured=unmeasured,
        fix=Fix(text="Send re-asks as `reask` signals. Or remove the setting, if redacted text may be kept."),
    )


def unmeasured_effect(keys: list[str]) -> str:
    guards = [
        f"The guard `{key}` is unmeasured, {_IF_UNMEASURED.get(key, 'so the verdict leaves it out')}."
        for key in keys
        if key in DEFAULT_MARGINS
    ]
    if watched := ", ".join(f"`{key}`" for key in keys if key in DEFAULT_GUARDS and key not in DEFAULT_MARGINS):
        guards.append(f"Unmeasured, and so not watched for a rollback: {watched}.")
    others = ", ".join(f"`{key}`" for key in keys if key not in DEFAULT_GUARDS)
    return " ".join([*guards, *([f"{'Also unmeasured' if guards else 'Unmeasured'}: {others}."] if others else [])])


def _lacking(signal: Signal, agent: Agent, versions: list[str], routes: Sequence[Route]) -> Finding:
    guard = _GUARDED.get(signal.kind)
    subject = "This version does" if len(versions) == 1 else "These versions do"
    return Finding(
        level="problem" if guard else "warning",
        code="version_lacks",
        subject=signal.kind,
        agent=agent.name,
        versions=versions,
        message=f"{subject} not send {signal.noun}, though another has.",
        effect=f"The guard `{guard}` cannot compare it with a version that does."
        if guard
        else "What is made of it cannot be compared with a version that does.",
        fix=fixes.for_signal(signal.kind, routes),
    )
