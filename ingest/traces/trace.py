"""Builds the turn of one trace, as a pure function of the set of its rows."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from operator import attrgetter
from typing import Any

from canaryloop.clock import time_of
from canaryloop.ingest.traces.conventions.langgraph import RESUMES
from canaryloop.ingest.traces.conventions.own import DOUBTFUL_SESSION
from canaryloop.ingest.traces.environments import with_environment
from canaryloop.ingest.traces.evaluations import reaction
from canaryloop.ingest.traces.rows import Span
from canaryloop.ingest.traces.scores.rows import with_updates_later
from canaryloop.ingest.traces.turns.failure import error_of_turn
from canaryloop.ingest.traces.turns.tools import sql_of, tools_of
from canaryloop.ingest.traces.turns.tree import Tree
from canaryloop.ingest.traces.turns.usage import Rates, usage_of
from canaryloop.store.events import RESPONSE_KEY

_FRAMES = ("agent", "step")
_WORK = (*_FRAMES, "model", "tool")


@dataclass(frozen=True)
class Trace:
    """A trace as events. `turn` has no revision yet, and its agent and version may be empty."""

    turn: dict[str, Any]
    reactions: list[dict[str, Any]]
    has_session: bool
    has_root: bool
    has_several: bool
    offline: bool
    ended: datetime
    fault: str = ""
    """Why the trace must not become a turn, or empty if it may."""


def read_trace(trace_id: str, rows: Sequence[Span], rates: Rates) -> Trace | None:
    """Return the trace's turn, or None if no agent works in it. `rows` include the evaluations of its responses."""
    tree = Tree(rows)
    spans = tree.downwards()
    if not any(span.kind in _WORK for span in spans):
        return None
    inner = _within(tree, spans, {span.kind for span in spans} - {""})
    tops = [span for span in spans if span.kind and span.span_id not in inner]
    tops = [span for span in tops if span.kind in _FRAMES] or tops
    tops.sort(key=lambda span: (span.kind not in _WORK, span.start_us, span.span_id))
    tops = _without_late_steps(tree, tops, spans)
    around = list(tree.ancestors(tops[0]))
    if tops[0].kind in _FRAMES:
        frames, by_precedence = tops, [*tops, *around, *spans]
    else:
        # Bare calls are framed by the application's span around them all, if that is not another service's.
        shared = _around_all(tree, tops, around)
        frames = [each for each in shared if each.service in ("", tops[0].service)][:1] or tops
        by_precedence = [*around, *tops, *spans]
    start, end = min(span.start_us for span in frames), max(span.end_us for span in frames)
    in_order = sorted(spans, key=lambda span: (span.start_us, span.span_id))
    in_tools = _within(tree, spans, ("tool",))
    direct = [span for span in in_order if span.span_id not in in_tools]
    # An agent that a tool starts is at work in some turns only, and would split a session if it named them.
    agent = _first((span for span in by_precedence if span.span_id not in in_tools or tops[0].kind == "tool"), "agent")
    session = _session(tops, around, by_precedence)
    attributes = {key: value for span in reversed(by_precedence) for key, value in sorted(span.attributes.items())}
    attributes.pop(DOUBTFUL_SESSION, None)
    tools = tools_of(tree, in_order)
    target = {
        "agent": agent or _first([*tops, *spans], "service") or _first(spans, "agent"),
        "session_id": session or trace_id,
        "turn_id": trace_id,
    }
    turn = {
        "type": "turn",
        **target,
        "time": time_of(start),
        "version": _version(tree, by_precedence, agent, tops[0]),
        **{name: _first(by_precedence, name) for name in ("user_id", "scenario", "user_role", "trace_url")},
        "attributes": with_environment(attributes),
        **_question_and_answer(tops, direct),
        "latency_ms": (end - start) / 1000,
        "error": error_of_turn(tops, around, direct, _last_answer(span for span in tops if span.kind in _FRAMES)),
        "sql": _first(reversed(in_order), "sql") or sql_of(tools),
        "evidence": list(dict.fromkeys(passage for span in in_order for passage in span.evidence)),
        **usage_of(tree, spans, rates),
    }
    # Bare calls that show no content do not tell whether tools were used.
    if tools or frames[0].kind in _FRAMES or turn["question"] or turn["answer"]:
        turn["tools"] = tools
    return Trace(
        turn,
        [_reaction_to(row, target) for row in with_updates_later(_evaluations(rows, spans))],
        has_session=bool(session),
        has_root=any(map(_is_root, tree.children(None))),
        has_several=_are_several_turns(tops),
        offline=any(span.offline for span in tree.spans),
        ended=time_of(max(span.end_us for span in spans)),
    )


def _within(tree: Tree, downwards: list[Span], kinds: Collection[str]) -> set[str]:
    """Return the ids of the spans that are somewhere below a span of one of these kinds."""
    found: set[str] = set()
    for span in downwards:
        if span.kind in kinds or span.span_id in found:
            found.update([child.span_id for child in tree.children(span)])
    return found


def _around_all(tree: Tree, tops: list[Span], around: list[Span]) -> list[Span]:
    """Return those of the first top's ancestors, `around`, that are above every other top too."""
    heights = {span.span_id: height for height, span in enumerate(around)}
    joins = tree.nearest_above(lambda span: span.span_id in heights)
    if any(top.span_id not in joins for top in tops):
        return []
    return around[max(heights[joins[top.span_id].span_id] for top in tops) :]


def _reaction_to(row: Span, target: dict[str, str]) -> dict[str, Any]:
    event = reaction(row) | target | {"time": time_of(row.start_us)}
    if event["type"] == "outcome":
        del event["turn_id"]
    return event


def _is_root(span: Span) -> bool:
    """Return whether a span is a root. So is an agent's that names its session and has a remote parent."""
    if span.as_root and span.kind:
        return True
    return not span.parent_id or (span.kind == "agent" and bool(span.session_id) and not span.local_parent)


def _without_late_steps(tree: Tree, tops: list[Span], spans: list[Span]) -> list[Span]:
    """Drop the steps that join a finished trace by its id and call nothing, such as a handler of feedback."""
    if len(tops) == 1 or not any(top.as_root for top in tops):
        return tops
    busy: set[str] = set()
    for span in reversed(spans):
        if span.kind not in ("", "step") or any(child.span_id in busy for child in tree.children(span)):
            busy.add(span.span_id)
    end = max(top.end_us for top in tops if top is tops[0] or top.span_id in busy or not top.as_root)
    return [top for top in tops if top.start_us <= end]


def _are_several_turns(tops: list[Span]) -> bool:
    """Return whether the outermost spans name several sessions, or ask one agent several questions."""
    asked = {(span.agent, span.question) for span in tops if span.kind == "agent" and span.question}
    sessions = {span.session_id for span in tops if DOUBTFUL_SESSION not in span.attributes}
    return len(sessions - {""}) > 1 or len(asked) > len({agent for agent, _ in asked})


def _first(spans: Iterable[Span], name: str) -> str:
    return next(filter(None, map(attrgetter(name), spans)), "")


def _session(tops: list[Span], around: list[Span], by_precedence: list[Span]) -> str:
    """Return the turn's session. The application's comes before one that a framework may have made up."""
    if DOUBTFUL_SESSION in tops[0].attributes:
        by_precedence = [
            *(span for span in (*tops, *around) if DOUBTFUL_SESSION not in span.attributes),
            *by_precedence,
        ]
    return _first(by_precedence, "session_id")


def _version(tree: Tree, by_precedence: list[Span], agent: str, top: Span) -> str:
    """Return the agent's version, and never that of an agent that it calls or of a service in front of it."""
    above = tree.nearest_above(attrgetter("agent"))
    own = (span for span in by_precedence if (span.agent or above.get(span.span_id, span).agent) in ("", agent))
    named = next((span for span in by_precedence if agent and span.agent == agent and span.kind), top)
    return _first(own, "version") or named.service_version or top.service_version


def _question_and_answer(tops: list[Span], direct: list[Span]) -> dict[str, str | None]:
    """Return the question and answer of the agent's own span, else of its first and last calls of a model."""
    outer = [*(span for span in tops if span.kind in _FRAMES), *(span for span in direct if span.kind == "agent")]
    calls = [span for span in direct if span.kind == "model"]
    answer = _last_answer(outer)
    if answer and any(span.failed for span in outer) and any(call.error.endswith(answer) for call in calls):
        answer = ""  # Agno gives the message of its model's error as the output of a failed run.
    # The model's input in a graph that goes on would repeat the question of the turn before.
    resumed = [span for span in direct if span.name == RESUMES]
    return {
        "question": _first([*outer, *(resumed or calls)], "question"),
        # Spans often leave their content out, so having no answer differs from having sent an empty one.
        "answer": answer or _last_answer(calls) or _first(direct, "text") or None,
    }


def _last_answer(spans: Iterable[Span]) -> str:
    return _first(sorted(spans, key=lambda span: -span.end_us), "answer")


def _evaluations(rows: Sequence[Span], spans: list[Span]) -> list[Span]:
    """Return the trace's evaluations, without those that it only sent about another trace's response."""
    responses = {span.response_id for span in spans} - {""}
    return [
        row
        for row in rows
        if row.kind == "evaluation" and (row.trace_id.startswith(RESPONSE_KEY) or not (row.response_id and responses))
    ]
