"""Findings on orphans, one for each likely cause."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from canaryloop.analysis.doctor.models import Finding, Fix, Level
from canaryloop.analysis.sessions.orphans import Cause, Orphan
from canaryloop.sources import Route

# Feedback may come before its turn, and a trace may wait for its root.
GRACE = timedelta(minutes=5)
GRAVE_SHARE = 0.1
MOST_EXAMPLES = 3
_LONGEST_ID = 80

# The likely cause, what its clue is, and the fix.
_CAUSES: dict[Cause, tuple[str, str, str]] = {
    "ambiguous_turn": ("Several sessions have that turn id.", "", "Send `session_id` with `turn_id`."),
    "other_session": (
        "The turn is stored under another session id.",
        "the turn's session is",
        "Send the turn's own `session_id`, or leave it out.",
    ),
    "unknown_turn": (
        "The session is there, but none of its turns has that id.",
        "the session has the turn",
        "Send the `turn_id` that the turn was sent with, or leave it out to mean the session's last turn.",
    ),
    "swapped_ids": (
        "The session id is that of a turn.",
        "that turn's session is",
        "Send that id as `turn_id`, and the session's own as `session_id`.",
    ),
    "respelt_id": (
        "The turn id is written in another way.",
        "the turn is",
        "Write the id exactly as the turn has it. A trace id is 32 hex digits in lower case, with no dashes.",
    ),
    "other_agent": (
        "The turn is stored under another agent's name.",
        "the turn's agent is",
        "Give turns and their feedback the same `agent`.",
    ),
    "unusable_trace": (
        "Its trace arrived, but could not become a turn.",
        "",
        "Fix what the finding on traces says: a trace needs an agent and a version.",
    ),
    "unknown_user": (
        "A manual query names only a user, and no turn has that user.",
        "",
        "Give turns the `user_id` that the query tool knows, or give the query a `session_id`.",
    ),
    "placeholder": (
        "The session id is a placeholder, and nothing else tells which turn is meant.",
        "",
        "Give each conversation an id of its own, or name the turn by an id that no other turn has.",
    ),
    "no_turn": (
        "No turn with those ids has arrived.",
        "",
        "Send every turn, with the ids that its feedback uses. Check whether turns are being refused.",
    ),
}
_TRACE_ID = 'turn_id = format(span.get_span_context().trace_id, "032x")'
_SAMPLED = "A turn's id is its trace id, and a trace that sampling drops is no turn."
_BY_ROUTE: dict[Route, tuple[str, str]] = {
    "langsmith": (_SAMPLED, ""),
    "langfuse": (_SAMPLED, ""),
    "opentelemetry": (_SAMPLED, _TRACE_ID),
    "client": (
        "The client makes up a turn's id unless you give one, so keep it.",
        'loop.feedback("thumbs_up", session_id, turn.turn_id)',
    ),
}


def check_orphans(
    agent: str, examined: int, orphans: Sequence[Orphan], routes: Sequence[Route], now: datetime
) -> Iterator[Finding]:
    by_cause: dict[Cause, list[Orphan]] = defaultdict(list)
    for orphan in orphans:
        by_cause[orphan.cause].append(orphan)
    lasting = [o for o in orphans if o.cause not in ("no_turn", "unknown_turn") or o.target.received < now - GRACE]
    # Most users of a query tool may never have met the agent.
    lasting = [each for each in lasting if each.cause != "unknown_user"]
    grave: Level = "problem" if len(lasting) >= GRAVE_SHARE * examined else "warning"
    for cause, some in by_cause.items():
        lasts = any(each.cause == cause for each in lasting)
        explanation, clue, advice = _CAUSES[cause]
        early = "" if lasts or cause == "unknown_user" else " The turn may still be on its way."
        yield Finding(
            level=grave if lasts else "note",
            code="orphans",
            subject=cause,
            agent=agent,
            message=f"No turn was found for {len(some):,} of the latest {examined:,} feedback, signal, outcome and "
            f"score events. {explanation}{early}",
            effect="They are kept, but count in no metric and reach no review.",
            count=len(some),
            examples=list(dict.fromkeys(_example(each, clue) for each in some))[:MOST_EXAMPLES],
            fix=_fix(cause, advice, routes),
        )


def _fix(cause: Cause, advice: str, routes: Sequence[Route]) -> Fix:
    route = next((each for each in _BY_ROUTE if each in routes), None)
    if route is None or cause not in ("no_turn", "unknown_turn", "respelt_id"):
        return Fix(text=advice)
    more, snippet = _BY_ROUTE[route]
    return Fix(text=f"{advice} {more}", snippet=snippet, route=route)


def _example(orphan: Orphan, clue: str) -> str:
    target = orphan.target
    ids = {"session": target.placeholder or target.session_id, "turn": target.turn_id}
    named = ", ".join(f"{noun} {quoted(value)}" for noun, value in ids.items() if value)
    return f"{target.type} for {named or 'a user'}" + (f"; {clue} {quoted(orphan.clue)}" if clue else "")


def quoted(name: str) -> str:
    return json.dumps(name[:_LONGEST_ID] + "…" * (len(name) > _LONGEST_ID), ensure_ascii=False)
