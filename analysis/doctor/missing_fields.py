"""Findings on the fields that some or all of the latest turns lack, whatever the agent has sent before."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from canaryloop.analysis.doctor import fixes
from canaryloop.analysis.doctor.ending import as_ended, has_ended
from canaryloop.analysis.doctor.latest_turns import LatestTurn
from canaryloop.analysis.doctor.models import Arrival, Finding, Level
from canaryloop.analysis.doctor.signals import TEXTS, Agent, Version
from canaryloop.analysis.doctor.unmatched import GRAVE_SHARE, MOST_EXAMPLES, quoted
from canaryloop.phrases import counted
from canaryloop.sources import Route


class _Row(NamedTuple):
    """A session, a turn or a call that should have the field. `name` is what to give as an example."""

    time: datetime
    has: bool
    name: str = ""


@dataclass(frozen=True)
class _Field:
    """A field to check. With `in_seen`, a version that has never sent it gets another finding already.

    `level_of_none` and `unmeasured` are for a version whose latest turns all lack it.
    """

    kind: str
    noun: str
    unit: str
    rows: Callable[[Sequence[LatestTurn]], list[_Row]]
    effect: str
    in_seen: bool = True
    level_of_none: Level = "warning"
    unmeasured: tuple[str, ...] = ()


def _users(turns: Sequence[LatestTurn]) -> list[_Row]:
    return list({turn.session_id: _Row(turn.time, turn.has_user) for turn in reversed(turns)}.values())


def _costs(turns: Sequence[LatestTurn]) -> list[_Row]:
    """Return the rows of the turns whose cost is known, or is not unknown for a failure or for want of a price."""
    return [_Row(turn.time, turn.has_cost) for turn in turns if turn.has_cost or not (turn.failed or turn.model)]


def _latencies(turns: Sequence[LatestTurn]) -> list[_Row]:
    return [_Row(turn.time, turn.has_latency) for turn in turns]


def _questions(turns: Sequence[LatestTurn]) -> list[_Row]:
    return [_Row(turn.time, turn.has_question) for turn in turns if turn.has_text]


def _answers(turns: Sequence[LatestTurn]) -> list[_Row]:
    """Return the rows of the turns that have an answer, or did not end in a way that needs none."""
    kept = (turn for turn in turns if turn.has_text)
    return [_Row(turn.time, turn.has_answer) for turn in kept if turn.has_answer or not (turn.failed or turn.handoff)]


def _arguments(turns: Sequence[LatestTurn]) -> list[_Row]:
    rows = []
    for turn in turns:
        if turn.has_text:
            rows += [_Row(turn.time, False, name) for name in turn.tools_without_args]
            rows += [_Row(turn.time, True)] * (len(turn.tools) - len(turn.tools_without_args))
    return rows


_FIELDS = (
    _Field(
        "user",
        "A user id is",
        "session",
        _users,
        "The user is the unit of every test, so each of those sessions counts as another user. One heavy user can then "
        "sway the verdict, and its error rates no longer hold. An erasure or a manual query that names the user "
        "does not find those sessions.",
        in_seen=False,
    ),
    _Field(
        "cost",
        "A cost, or a model with its tokens, is",
        "turn",
        _costs,
        "The guard `cost` leaves out every session with such a turn.",
        level_of_none="problem",
    ),
    _Field(
        "latency",
        "A latency is",
        "turn",
        _latencies,
        "The guard `latency_p95` leaves those turns out.",
        level_of_none="problem",
    ),
    _Field(
        "question",
        "The question is",
        "turn",
        _questions,
        "No re-ask or pushback is found in those turns, and the review cannot show what was asked.",
    ),
    _Field(
        "answer",
        "The answer is",
        "turn",
        _answers,
        "A question without its answer counts toward `non_answer`, and the review and the judge have none to read.",
    ),
    _Field(
        "arguments",
        "The arguments are",
        "tool call",
        _arguments,
        "Those calls never count toward `repeated_calls`, and the review cannot show what the tool was asked.",
        unmeasured=("repeated_calls",),
        in_seen=False,
    ),
)


def _checked(*, keeps_text: bool) -> list[_Field]:
    return [each for each in _FIELDS if keeps_text or each.kind not in (*TEXTS, "arguments")]


def latest_arrivals(agent: Agent, version: Version, *, keeps_text: bool) -> dict[str, Arrival]:
    """Return the cells of the table of signals that the latest turns add or correct."""
    cells: dict[str, Arrival] = {}
    for field in _checked(keeps_text=keeps_text):
        rows = field.rows(version.turns)
        if any(row.has for row in rows):
            cells[field.kind] = "arrives"
        elif not field.in_seen:
            elsewhere = any(row.has for each in agent.in_use for row in field.rows(each.turns))
            cells[field.kind] = "absent" if elsewhere else "never"
        elif rows and field.kind in version.kinds:
            cells[field.kind] = "absent"
    return cells


def check_fields(agent: Agent, routes: Sequence[Route], *, keeps_text: bool) -> Iterator[Finding]:
    """Yield a finding for each field that the latest turns of some version lack."""
    for field in _checked(keeps_text=keeps_text):
        sent = {
            each.name: field.rows(each.turns) for each in agent.in_use if not field.in_seen or field.kind in each.kinds
        }
        lacking = {version: rows for version, rows in sent.items() if not all(row.has for row in rows)}
        if lasting := {version: rows for version, rows in lacking.items() if not has_ended([row[:2] for row in rows])}:
            yield _finding(field, agent, lasting, routes)
        elif lacking:
            yield as_ended(_finding(field, agent, lacking, routes))


def _finding(field: _Field, agent: Agent, by_version: dict[str, list[_Row]], routes: Sequence[Route]) -> Finding:
    rows = [row for some in by_version.values() for row in some]
    missing = [row for row in rows if not row.has]
    shares = {version: sum(not row.has for row in some) / len(some) for version, some in by_version.items()}
    worst = max(shares.values())
    tools = Counter(row.name for row in missing if row.name).most_common(MOST_EXAMPLES)
    by_share = [f"{share:.0%} on {quoted(version)}" for version, share in sorted(shares.items())]
    return Finding(
        level=field.level_of_none if worst == 1 else "warning" if worst >= GRAVE_SHARE else "note",
        code="missing_field",
        subject=field.kind,
        agent=agent.name,
        versions=sorted(by_version),
        message=f"{field.noun} missing from {len(missing):,} of the latest {counted(len(rows), field.unit)}.",
        effect=field.effect,
        unmeasured=list(field.unmeasured) if worst == 1 else [],
        count=len(missing),
        examples=[f"tool {quoted(name)}" for name, _ in tools] + by_share * (len(set(shares.values())) > 1),
        fix=fixes.for_signal(field.kind, routes),
    )
