"""The registry of tables: what each holds, and what a rebuild, a backup, an erasure and retention do to it.

A new table takes a migration and one entry in TABLES. A test fails on a table that has none.
"""

from dataclasses import dataclass
from typing import Literal

from canaryloop.store import tombstones as keys

Producer = Literal["assembly", "settling", "judge", "queue"]


@dataclass(frozen=True)
class Mutate:
    """A change that one statement makes: DELETE, or UPDATE and its assignments, for the rows that match `where`."""

    change: str
    where: str


@dataclass(frozen=True)
class InCode:
    """A change that takes several statements, and the module of `canaryloop.retention` that makes it."""

    module: Literal["items", "quotes", "removal"]


@dataclass(frozen=True)
class Table:
    """One table. An action of None leaves it alone, which is right only if it has no end user's id or words."""

    holds: str
    """A description, for the manual."""
    derived_by: Producer | None = None
    """The job that writes it from other tables. A rebuild replaces the rows that settling derives."""
    backed_up: bool = True
    expendable: bool = False
    """Whether its rows are soon replaced or only advisory, so that losing some to a damaged file needs no attention."""
    erasure: Mutate | InCode | None = None
    """What erasing a user or a session does. The SQL may use `marked`."""
    text: Mutate | InCode | None = None
    """What the expiry of text does. The SQL may use CUTOFF, IS_SETTLED and the parameter `expired`, the notice."""
    numbers: Mutate | InCode | None = None
    """What the expiry of whole sessions does. The SQL may use `marked`."""


def marked(key: str) -> str:
    """Return SQL for whether a key is marked for the removal that the parameter `removal` names."""
    return f"{key} IN (SELECT key FROM marks WHERE removal = {{removal:Int64}})"


CUTOFF = "fromUnixTimestamp64Micro({cutoff:Int64})"
# Later rows may not have been settled yet, and settling reads their text.
IS_SETTLED = "received <= fromUnixTimestamp64Micro({came:Int64})"
IN_SESSION = marked(keys.SESSION)

_EVENT = f"({IN_SESSION} OR session_id = '' AND ({marked(keys.TURN)} OR turn_id = '' AND {marked(keys.MOMENT)}))"
# Many users' feedback may name the turn `1` under a placeholder session id. It stays, since it blocks a promotion.
_MAY_BE_OF_OTHERS = f"session_id = '' AND turn_id != '' AND placeholder != '' AND NOT {marked(keys.UNIQUE_TURN)}"
_OWN_REACTION = f"""
    type != 'turn' AND user_id != '' AND {marked(keys.REACTION)} OR type = 'score' AND {marked(keys.SCORE)}
"""
_SPAN = f"({marked(keys.TRACE_PART)} OR kind = 'evaluation' AND {marked(keys.EVALUATION)})"
# The spans have gone by then, so those with a token that are left are another agent's part of the trace.
_TRACE = f"""(
    {marked(keys.key_sql("trace", "agent", "trace_id"))}
    OR {marked(keys.TRACE)} AND (trace_id, agent) NOT IN (SELECT trace_id, only_for FROM spans WHERE only_for != '')
)"""
# Such a trace's turn is still to be made, and its numbers depend on the text.
_AWAITS_ROOT = "trace_id IN (SELECT trace_id FROM traces FINAL WHERE fate = 'waiting')"
# A session that goes on while it expires keeps what is new.
_CAME_BEFORE = "received <= fromUnixTimestamp64Micro({removal:Int64})"
# The names of tools stay, and so does the fact of an error. Assignments all read the row as it was.
# A part from before a column such as `answered` works it out from the text, until it is assigned.
# In a mutation, ClickHouse 26.3 takes `tool.name` for a column.
_EMPTY_EVENT = """
    UPDATE question = '', answer = '', sql = '', evidence = [], text = '', error = if(error != '', 'true', error),
        tools = arrayMap(
            tool -> (tupleElement(tool, 'name'), '', '', if(tupleElement(tool, 'error') != '', 'true', '')), tools
        ),
        answered = answered, question_key = question_key, error_kinds = error_kinds, expired = true
"""
_EMPTY_SPAN = """
    UPDATE question = '', answer = '', sql = '', evidence = [], text = '', error = if(error != '', 'true', ''),
        calls = arrayMap(call -> (tupleElement(call, 'id'), tupleElement(call, 'name'), '', ''), calls),
        expired = true
"""
_IS_DONE = "id IN (SELECT notification FROM deliveries WHERE outcome IN ('sent', 'abandoned'))"
_IS_DIGEST = "startsWith(subject, 'digest ') AND message != ''"

_NOTICE = "{expired:String}"
_FORGET_SESSION = Mutate("UPDATE session_id = ''", IN_SESSION)


def _per_session(holds: str, derived_by: Producer, where: str = IN_SESSION, text: Mutate | None = None) -> Table:
    """Return the entry of a table whose rows are deleted with their session."""
    return Table(holds, derived_by, erasure=Mutate("DELETE", where), text=text, numbers=Mutate("DELETE", where))


def _expire_column(column: str) -> Mutate:
    return Mutate(f"UPDATE {column} = {_NOTICE}", f"{column} NOT IN ('', {_NOTICE}) AND time < {CUTOFF}")


# Each table comes after those that its rows rest on, and the records of finished work come last. A backup takes hold
# of them in reverse, within milliseconds, so that a write between two tables does no more harm than a crash.
TABLES = {
    "damage": Table("The parts that were found damaged on disk, and whether each has been dealt with"),
    "rollout_evaluations": Table("Each rollout's evaluations, with their reports", expendable=True),
    "rollout_actions": Table("What was done to each rollout. Its state is the fold of these rows"),
    "run_results": Table("Each regression run's result for each case, without the case's text"),
    # The hashes hold for other users too, so an erasure leaves them.
    "splits": Table("The wordings and sessions that reviewers split off an item, by their hashes"),
    # Reviews, cases and runs outlive retention.
    "reviews": Table("What reviewers decided", erasure=InCode("quotes")),
    "case_revisions": Table("Every change to a regression case", erasure=InCode("quotes")),
    "erasures": Table("Who erased which user or session, by its hash"),
    "tombstones": Table("The hashes that keep erased users, sessions, turns and traces out"),
    "expiries": Table("The time of each version's latest turn whose numbers have expired"),
    "origins": Table(
        "The expired sessions that a review or a case may quote, by their hashes, so that an erasure finds those",
        erasure=Mutate("DELETE", marked("session")),
    ),
    "spans": Table(
        "What turns need of each span, log record and score of a trace",
        erasure=Mutate("DELETE", _SPAN),
        text=Mutate(
            _EMPTY_SPAN, f"NOT expired AND start_us < {{cutoff:Int64}} AND {IS_SETTLED} AND NOT {_AWAITS_ROOT}"
        ),
        numbers=Mutate("DELETE", marked(keys.TRACE)),
    ),
    "events": Table(
        "Every accepted event",
        erasure=Mutate("DELETE", f"({_EVENT} AND NOT ({_MAY_BE_OF_OTHERS}) OR {_OWN_REACTION})"),
        text=Mutate(_EMPTY_EVENT, f"NOT expired AND time < {CUTOFF} AND {IS_SETTLED}"),
        numbers=Mutate("DELETE", f"{_EVENT} AND {_CAME_BEFORE}"),
    ),
    "sent_turns": Table(
        "The turns that someone sent to the review by hand",
        erasure=Mutate("DELETE", IN_SESSION),
        numbers=Mutate("DELETE", IN_SESSION),
    ),
    "traces": Table(
        "What became of each trace, and the identity of its turn",
        "assembly",
        erasure=Mutate("DELETE", _TRACE),
        text=_expire_column("reason"),  # The reason for a refusal may quote a value.
        numbers=Mutate("DELETE", marked(keys.TRACE)),
    ),
    "seen": Table("The kinds of event and field that each agent has sent", "settling"),
    "links": _per_session(
        "An index from a turn id, user or score id to sessions",
        "settling",
        f"({IN_SESSION} OR session_id = '' AND {marked(keys.TURN)})",
    ),
    "texts": _per_session(
        "A copy of questions and answers in the order of days, for searches",
        "settling",
        text=Mutate("DELETE", f"time < {CUTOFF}"),
    ),
    "text_findings": _per_session("The turns whose question complains or whose answer declines", "settling"),
    "unrelated_queries": _per_session("The manual queries that read other tables than their turn did", "settling"),
    "reasks": _per_session("Which turn repeats which", "settling"),
    "turns": _per_session("What settling found of each turn. Read it with `FINAL`", "settling"),
    "sessions": _per_session("What settling found of each session. Read it with `FINAL`", "settling"),
    "debuts": Table("When each version first served, which says which of two is the later", "queue"),
    "failure_links": _per_session("An index from a session to the groups of its failing turns", "queue"),
    "failures": _per_session("The failing turns, by group", "queue", text=_expire_column("question")),
    "items": Table(
        "Each group of failures, summed up",
        "queue",
        erasure=InCode("items"),
        text=InCode("items"),
        numbers=InCode("items"),
    ),
    # The row stays, since it fills a place under the day's cap.
    "judgements": Table(
        "The live sessions drawn for the judge, for 35 days",
        "judge",
        expendable=True,
        erasure=_FORGET_SESSION,
        numbers=_FORGET_SESSION,
    ),
    "runs": Table("Every regression run, whole", erasure=InCode("quotes")),
    "leases": Table("Which reviewer is looking at which item, and what each has skipped", expendable=True),
    "overviews": Table("The latest measurement of all agents, for scrapes and pages", expendable=True),
    # It has no id and no words. A day whose rows were erased or have expired is read no more, and is soon replaced.
    "trend_days": Table("Each closed day's points of the trends", backed_up=False, expendable=True),
    "refusals": Table("Counts of what was refused, for the doctor, for 7 days", expendable=True),
    "senders": Table("The routes by which each agent sends, for the doctor, for 7 days", expendable=True),
    "unread_attributes": Table(
        "The names of span attributes that look like a missing field, for 7 days", expendable=True
    ),
    "sign_outs": Table("The sign-ins that were ended, until their cookies expire"),
    "scales": Table("The names under which an agent sends ratings, so that a 1 is no thumbs-up"),
    "roster": Table("The agents and versions heard from in 7 days, for their limits", expendable=True),
    # Without an outbox, a restored channel starts afresh. With an old one, it would get every later message again.
    # Only a digest quotes questions. A row with no message is merely remembered, and is given up if it is unsent.
    "notifications": Table(
        "The outbox: the messages for each channel",
        backed_up=False,
        erasure=Mutate("UPDATE message = ''", _IS_DIGEST),
        # Text is kept no longer than numbers, so their expiry finds nothing left.
        text=Mutate("UPDATE message = ''", f"{_IS_DIGEST} AND ({_IS_DONE} OR received < {CUTOFF})"),
    ),
    "deliveries": Table("Every attempt to send a notification", backed_up=False),
    # These two are about processes that will be gone after a restore.
    "claims": Table(
        "Which writer may change reviews, cases or leases, and what a removal waits for",
        backed_up=False,
        expendable=True,
    ),
    "heartbeats": Table("The processes that could run the periodic jobs", backed_up=False, expendable=True),
    # A restore applies the migrations itself.
    "migrations": Table("The version of the stored format", backed_up=False, expendable=True),
    "sweeps": Table("The finished sweeps of erasure", expendable=True),
    "settled_batches": Table("The inserts of events that have been settled, and by which edition", "settling"),
    "queued_until": Table("The time up to which mature sessions have been taken into the queue", "queue"),
    "queued_exclusions": Table("The environments of each agent that the queue leaves out", "queue"),
    "queued_batches": Table("The writes of sessions that have been taken into the queue", "queue"),
    "promotions": Table("How far each item's case has been checked against its reviews", expendable=True),
    "marks": Table("The hashes that a removal is taking out", erasure=InCode("removal"), numbers=InCode("removal")),
    "awaited_batches": Table("The inserts of spans whose wait for root spans is over", "assembly"),
    "assembled_batches": Table("The inserts of spans that have been assembled", "assembly"),
}


def derived_by(*producers: Producer) -> list[str]:
    """Return the names of the tables that these jobs write from other tables."""
    return [name for name, table in TABLES.items() if table.derived_by in producers]
