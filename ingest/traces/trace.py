"""From the rows of one trace to its turn: a pure function of the set of rows."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from operator import attrgetter
from typing import Any

from canaryloop.clock import time_of
from canaryloop.ingest.sdks.langfuse.rows import with_updates_later
from canaryloop.ingest.traces.conventions.langgraph import RESUMES
from canaryloop.ingest.traces.conventions.own import DOUBTFUL_SESSION
from canaryloop.ingest.traces.environments import with_environment
from canaryloop.ingest.traces.evaluations import reaction
from canaryloop.ingest.traces.rows import Span
from canaryloop.ingest.traces.turns.failure import error_of_turn
from canaryloop.ingest.traces.turns.tools import sql_of, tools_of
from canaryloop.ingest.traces.turns.tree import Tree
from canaryloop.ingest.traces.turns.usage import Rates, usage_of
from canaryloop.store.events import RESPONSE_KEY

_FRAMES = ("agent", "step")
_WORK = (*_FRAMES, "model", "tool")


@dataclass(frozen=True)
class Trace:
    """`turn` is an event without its revision, whose agent and version may be empty. `reactions` are events too."""

    turn: dict[str, Any]
    reactions: list[dict[str, Any]]
    has_session: bool
    has_root: bool
    has_several: bool
    offline: bool
    ended: datetime
    fault: str = ""
    """Why it may not become a turn, if that is so."""


def read_trace(trace_id: str, rows: Sequence[Span], rates: Rates) -> Trace | None:
    """None if no agent is at work in it. `rows` include the evaluations that name one of its responses."""
    tree = Tree(rows)
    spans = tree.downwards()
    if not any(span.kind in _WORK for span in spans):
        return None
    inner = _within(tree, spans, {span.kind for span in spans} - {""})
    tops = [span for span in spans if span.kind and span.span_id not in inner]
    tops = [span for span in tops if span.kind in _FRAMES] or tops
    tops.sort(key=lambda span: (span.kind not in _WORK, span.start_us, span.span_id))
    tops = _without_afterthoughts(tree, tops, spans)
    around = list(tree.ancestors(tops[0]))
    if tops[0].kind in _FRAMES:
        frames, speakers = tops, [*tops, *around, *spans]
    else:
        # Bare calls are framed by the application's span around them all, if that is not another service's.
        shared = [each for each in around if all(any(each is up for up in tree.ancestors(top)) for top in tops)]
        frames = [each for each in shared if each.service in ("", tops[0].service)][:1] or tops
        speakers = [*around, *tops, *spans]
    start, end = min(span.start_us for span in frames), max(span.end_us for span in frames)
    in_order = sorted(spans, key=lambda span: (span.start_us, span.span_id))
    in_tools = _within(tree, spans, ("tool",))
    direct = [span for span in in_order if span.span_id not in in_tools]
    # An agent that a tool starts is at work in some turns only, and would split a session if it named them.
    agent = _first((span for span in speakers if span.span_id not in in_tools or tops[0].kind == "tool"), "agent")
    session = _session(tops, around, speakers)
    attributes = {key: value for span in reversed(speakers) for key, value in sorted(span.attributes.items())}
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
        "version": _version(tree, speakers, agent, tops[0]),
        **{name: _first(speakers, name) for name in ("user_id", "scenario", "user_role", "trace_url")},
        "attributes": with_environment(attributes),
        **_words(tops, direct),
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
        [_aimed(row, target) for row in with_updates_later(_evaluations(rows, spans))],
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


def _aimed(row: Span, target: dict[str, str]) -> dict[str, Any]:
    event = reaction(row) | target | {"time": time_of(row.start_us)}
    if event["type"] == "outcome":
        del event["turn_id"]
    return event


def _is_root(span: Span) -> bool:
    """An agent that knows its own session, and was called from another process, has no need of its caller's span."""
    if span.as_root and span.kind:
        return True
    return not span.parent_id or (span.kind == "agent" and bool(span.session_id) and not span.local_parent)


def _without_afterthoughts(tree: Tree, tops: list[Span], spans: list[Span]) -> list[Span]:
    """A step that joins a finished trace by its id and calls nothing, like a handler of feedback, is not the turn."""
    if len(tops) == 1 or not any(top.as_root for top in tops):
        return tops
    busy = {each.span_id for span in spans if span.kind not in ("", "step") for each in (span, *tree.ancestors(span))}
    end = max(top.end_us for top in tops if top is tops[0] or top.span_id in busy or not top.as_root)
    return [top for top in tops if top.start_us <= end]


def _are_several_turns(tops: list[Span]) -> bool:
    """Side by side, they name several sessions, or one agent is asked several questions."""
    asked = {(span.agent, span.question) for span in tops if span.kind == "agent" and span.question}
    sessions = {span.session_id for span in tops if DOUBTFUL_SESSION not in span.attributes}
    return len(sessions - {""}) > 1 or len(asked) > len({agent for agent, _ in asked})


def _first(spans: Iterable[Span], name: str) -> str:
    return next(filter(None, map(attrgetter(name), spans)), "")


def _session(tops: list[Span], around: list[Span], speakers: list[Span]) -> str:
    """Return the turn's session. One that a framework may have made up gives way to the application's."""
    if DOUBTFUL_SESSION in tops[0].attributes:
        speakers = [*(span for span in (*tops, *around) if DOUBTFUL_SESSION not in span.attributes), *speakers]
    return _first(speakers, "session_id")


def _version(tree: Tree, speakers: list[Span], agent: str, top: Span) -> str:
    """Never that of another agent that it calls, nor that of a service in front of it."""
    own = (span for span in speakers if span.version and _first([span, *tree.ancestors(span)], "agent") in ("", agent))
    named = next((span for span in speakers if agent and span.agent == agent and span.kind), top)
    return _first(own, "version") or named.service_version or top.service_version


def _words(tops: list[Span], direct: list[Span]) -> dict[str, str | None]:
    """What the agent's own span says, else its first and last call of a model. A tool's calls are not the user's."""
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
    """One that names the response of another trace was only sent from this one."""
    responses = {span.response_id for span in spans} - {""}
    return [
        row
        for row in rows
        if row.kind == "evaluation" and (row.trace_id.startswith(RESPONSE_KEY) or not (row.response_id and responses))
    ]
