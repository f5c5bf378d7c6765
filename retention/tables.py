"""What an erasure, and the expiry of text and of numbers, do to each table. A test fails on one that is missing."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from canaryloop.review.models import EXPIRED
from canaryloop.store.database import Connection
from canaryloop.store.mutations import mutate
from canaryloop.store.tombstones import (
    EVALUATION,
    MOMENT,
    REACTION,
    SCORE,
    SESSION,
    TRACE,
    TRACE_PART,
    TURN,
    UNIQUE_TURN,
    key_sql,
)

Cause = Literal["erasure", "text", "numbers"]


@dataclass(frozen=True)
class Keep:
    why: str


@dataclass(frozen=True)
class Mutate:
    change: str
    where: str


@dataclass(frozen=True)
class InCode:
    """It takes more than one statement, and this module of the package does it."""

    module: Literal["items", "quotes", "removal"]


@dataclass(frozen=True)
class Decision:
    erasure: Keep | Mutate | InCode
    text: Keep | Mutate | InCode
    numbers: Keep | Mutate | InCode


def marked(key: str) -> str:
    """SQL for whether the removal that is the parameter `removal` takes this key."""
    return f"{key} IN (SELECT key FROM marks WHERE removal = {{removal:Int64}})"


CUTOFF = "fromUnixTimestamp64Micro({cutoff:Int64})"
# Rows that came since may not have been settled, and settling reads their text.
IS_SETTLED = "received <= fromUnixTimestamp64Micro({came:Int64})"
IN_SESSION = marked(SESSION)

_EVENT = f"({IN_SESSION} OR session_id = '' AND ({marked(TURN)} OR turn_id = '' AND {marked(MOMENT)}))"
# Many users' feedback may name the turn `1` under a placeholder session id. Without it, nothing would block promotion.
_MAY_BE_OF_OTHERS = f"session_id = '' AND turn_id != '' AND placeholder != '' AND NOT {marked(UNIQUE_TURN)}"
_OWN_REACTION = f"type != 'turn' AND user_id != '' AND {marked(REACTION)} OR type = 'score' AND {marked(SCORE)}"
_SPAN = f"({marked(TRACE_PART)} OR kind = 'evaluation' AND {marked(EVALUATION)})"
# The spans have gone by then, so those with a token that are left are another agent's part of the trace.
_TRACE = f"""(
    {marked(key_sql("trace", "agent", "trace_id"))}
    OR {marked(TRACE)} AND (trace_id, agent) NOT IN (SELECT trace_id, only_for FROM spans WHERE only_for != '')
)"""
# Its turn is still to be made, and the numbers of that depend on its text.
_AWAITS_ROOT = "trace_id IN (SELECT trace_id FROM traces FINAL WHERE fate = 'waiting')"
# A session that goes on while it expires keeps what is new.
_CAME_BEFORE = "received <= fromUnixTimestamp64Micro({removal:Int64})"
# The names of tools stay, and so does the fact of an error. Assignments all read the row as it was.
# A part from before the column `answered` works it out from the answer, until it is assigned.
_EMPTY_EVENT = """
    UPDATE question = '', answer = '', sql = '', evidence = [], text = '', error = if(error != '', 'true', error),
        tools = arrayMap(tool -> (tool.name, '', '', if(tool.error != '', 'true', '')), tools),
        answered = answered, expired = true
"""
_EMPTY_SPAN = """
    UPDATE question = '', answer = '', sql = '', evidence = [], text = '', error = if(error != '', 'true', ''),
        calls = arrayMap(call -> (call.id, call.name, '', ''), calls), expired = true
"""
_IS_DONE = "id IN (SELECT notification FROM deliveries WHERE outcome IN ('sent', 'abandoned'))"
_IS_DIGEST = "startsWith(subject, 'digest ') AND message != ''"

_NO_TEXT = Keep("It holds no text.")
_OUTLIVES = Keep("Cases, and what people decided and measured, outlive retention.")


def _deleted(where: str, text: Keep | Mutate = _NO_TEXT) -> Decision:
    return Decision(erasure=Mutate("DELETE", where), text=text, numbers=Mutate("DELETE", where))


def _untouched(why: str, *tables: str) -> dict[str, Decision]:
    return dict.fromkeys(tables, Decision(Keep(why), Keep(why), Keep(why)))


DECISIONS: dict[str, Decision] = {
    "spans": Decision(
        erasure=Mutate("DELETE", _SPAN),
        text=Mutate(
            _EMPTY_SPAN, f"NOT expired AND start_us < {{cutoff:Int64}} AND {IS_SETTLED} AND NOT {_AWAITS_ROOT}"
        ),
        numbers=Mutate("DELETE", marked(TRACE)),
    ),
    "events": Decision(
        erasure=Mutate("DELETE", f"({_EVENT} AND NOT ({_MAY_BE_OF_OTHERS}) OR {_OWN_REACTION})"),
        text=Mutate(_EMPTY_EVENT, f"NOT expired AND time < {CUTOFF} AND {IS_SETTLED}"),
        numbers=Mutate("DELETE", f"{_EVENT} AND {_CAME_BEFORE}"),
    ),
    # The reason for a refusal may quote a value.
    "traces": Decision(
        erasure=Mutate("DELETE", _TRACE),
        text=Mutate(f"UPDATE reason = '{EXPIRED}'", f"reason NOT IN ('', '{EXPIRED}') AND time < {CUTOFF}"),
        numbers=Mutate("DELETE", marked(TRACE)),
    ),
    "turns": _deleted(IN_SESSION),
    "sessions": _deleted(IN_SESSION),
    "links": _deleted(f"({IN_SESSION} OR session_id = '' AND {marked(TURN)})"),
    "reasks": _deleted(IN_SESSION),
    "unrelated_queries": _deleted(IN_SESSION),
    "text_findings": _deleted(IN_SESSION),
    # The row stays, since it fills a place under the day's cap.
    "judgements": Decision(
        erasure=Mutate("UPDATE session_id = ''", IN_SESSION),
        text=_NO_TEXT,
        numbers=Mutate("UPDATE session_id = ''", IN_SESSION),
    ),
    "failures": _deleted(
        IN_SESSION, Mutate(f"UPDATE question = '{EXPIRED}'", f"question NOT IN ('', '{EXPIRED}') AND time < {CUTOFF}")
    ),
    "failure_links": _deleted(IN_SESSION),
    "items": Decision(erasure=InCode("items"), text=InCode("items"), numbers=InCode("items")),
    "reviews": Decision(erasure=InCode("quotes"), text=_OUTLIVES, numbers=_OUTLIVES),
    "case_revisions": Decision(erasure=InCode("quotes"), text=_OUTLIVES, numbers=_OUTLIVES),
    "runs": Decision(erasure=InCode("quotes"), text=_OUTLIVES, numbers=_OUTLIVES),
    # Only a digest quotes questions. With no message, a row is merely remembered, and one still unsent is given up.
    "notifications": Decision(
        erasure=Mutate("UPDATE message = ''", _IS_DIGEST),
        text=Mutate("UPDATE message = ''", f"{_IS_DIGEST} AND ({_IS_DONE} OR received < {CUTOFF})"),
        numbers=Keep("Text is kept no longer than numbers, and its expiry empties the digests."),
    ),
    "origins": Decision(erasure=Mutate("DELETE", marked("session")), text=_NO_TEXT, numbers=_OUTLIVES),
    "marks": Decision(erasure=InCode("removal"), text=_NO_TEXT, numbers=InCode("removal")),
    **_untouched("It holds hashes, which keep the erased out.", "tombstones", "erasures"),
    **_untouched("It names a wording or a session by a hash, which holds for other users too.", "splits"),
    **_untouched("It has a case's id, labels and result, and none of its text.", "run_results"),
    **_untouched("It holds sums over many users.", "rollout_evaluations", "overviews", "refusals"),
    **_untouched("It names agents and versions.", "seen", "debuts", "expiries", "senders", "roster", "scales"),
    **_untouched("It has the names of attributes, and no value.", "unread_attributes"),
    **_untouched("It says what staff or channels did.", "rollout_actions", "leases", "promotions", "deliveries"),
    **_untouched(
        "It says how far some work has got.",
        *("settled_batches", "assembled_batches", "awaited_batches", "queued_batches", "queued_until"),
        "queued_exclusions",
        *("sweeps", "claims", "heartbeats", "migrations"),
    ),
}

# Each is derived from those before it, and so is changed after them. Tables that are not named come last.
SOURCES = ("spans", "events")
SETTLED = ("traces", "turns", "sessions", "links", "reasks", "unrelated_queries", "text_findings", "judgements")
OTHERS = tuple(table for table in DECISIONS if table not in (*SOURCES, *SETTLED))


def mutations(cause: Cause, tables: Iterable[str]) -> dict[str, Mutate]:
    return {table: action for table in tables if isinstance(action := getattr(DECISIONS[table], cause), Mutate)}


def apply(connection: Connection, cause: Cause, tables: Iterable[str], **parameters: Any) -> None:
    for table, action in mutations(cause, tables).items():
        mutate(connection, table, action.change, action.where, **parameters)
