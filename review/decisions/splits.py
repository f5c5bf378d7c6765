"""Splits part of an item off into a new item."""

from contextlib import closing
from datetime import datetime

from canaryloop.analysis.sessions.settling.workspace import Workspace
from canaryloop.errors import ConflictError, InputError
from canaryloop.review.cases.revisions import append, following, read_case
from canaryloop.review.decisions.drafts import case_id_of
from canaryloop.review.decisions.reviews import standing_reviews
from canaryloop.review.models import SplitRequest
from canaryloop.review.queue.failures import short_id
from canaryloop.review.queue.items import SESSION, WORDING, members_of, sum_up_items
from canaryloop.review.queue.reading import Queue
from canaryloop.settings import Settings

_MOVING = f"""
    SELECT
        count(),
        countIf((question IN {{wordings:Array(String)}} OR session_id IN {{sessions:Array(String)}}) AS moves),
        groupUniqArrayIf(session_id, moves AND session_id IN {{reviewed:Array(String)}}),
        groupUniqArrayIf((question, {WORDING}), question IN {{wordings:Array(String)}}),
        groupUniqArrayIf((session_id, {SESSION}), session_id IN {{sessions:Array(String)}})
    FROM ({members_of("SELECT {group:String} AS group_id")})
    WHERE item = {{item:String}}
"""
_MOVED_WORDINGS = f"""
    SELECT question
    FROM ({members_of("SELECT DISTINCT group_id FROM splits WHERE group_id = {group:String}")})
    WHERE question IN {{wordings:Array(String)}}
    GROUP BY question
    HAVING NOT max(item = {{item:String}})
"""


def split_item(queue: Queue, settings: Settings, item_id: str, request: SplitRequest, now: datetime) -> str:
    """Return the id of the new item, which is open whatever was decided of the old. Repeating a split is harmless."""
    row = queue.row(item_id)
    connection, group = queue.connection, row["group_id"]
    new_id = short_id(item_id, "split", *sorted(set(request.wordings)), "", *sorted(set(request.sessions)))
    done = connection.value(
        "SELECT count() FROM splits WHERE group_id = {group:String} AND item = {new:String}", group=group, new=new_id
    )
    if not done:
        parameters = {"group": group, "item": item_id, "wordings": request.wordings, "sessions": request.sessions}
        reviewed = _reviewed_sessions(queue, row["agent"], item_id)
        total, moving, decided, wordings, sessions = connection.rows(_MOVING, reviewed=reviewed, **parameters)[0]
        for noun, asked, found in (("wording", request.wordings, wordings), ("session", request.sessions, sessions)):
            if missing := sorted(set(asked) - {name for name, _ in found}):
                raise InputError(f"The item has no {noun} {missing[0]!r}. Nothing was split.")
        if moving in (0, total):
            raise InputError("Choose some of the item's wordings or sessions, and leave at least one.")
        if decided:
            raise ConflictError(
                f"The item was decided on the session {min(decided)!r}, which would move and leave its decision to "
                "sessions that nobody read. Split off the others instead, or undo the review first. Nothing was split."
            )
        connection.execute(
            """
            INSERT INTO splits (group_id, member, item, reviewer, time)
            SELECT {group:String}, arrayJoin({members:Array(UInt64)}), {new:String}, {by:String},
                -- The latest split wins, so it must be the latest even if the writers' clocks disagree.
                greatest({now:DateTime64(6, 'UTC')}, max(time) + INTERVAL 1 MICROSECOND)
            FROM splits
            WHERE group_id = {group:String}
            """,
            group=group,
            members=[member for _, member in (*wordings, *sessions)],
            new=new_id,
            by=request.reviewer,
            now=now,
        )
    with closing(Workspace(connection, settings)) as workspace:
        workspace.upload("split_group", "group_id String", {"group_id": [group]})
        sum_up_items(workspace, "SELECT group_id FROM split_group")
    return new_id


def drop_moved_wordings(queue: Queue, item_id: str, by: str, now: datetime) -> None:
    """Take out of an item's case the variations that a split has moved to another item. The caller holds a claim."""
    row = queue.row(item_id)
    last = read_case(queue.connection, case_id_of(row["agent"], item_id))
    if last is None or not (wordings := last.case.variations):
        return
    rows = queue.connection.rows(_MOVED_WORDINGS, group=row["group_id"], item=item_id, wordings=wordings)
    if moved := {text for (text,) in rows}:
        case = last.case.model_copy(update={"variations": [text for text in wordings if text not in moved]})
        # A retired case stays so, and its note says why it was retired.
        revision = following(last, case, by=by, note=last.note if last.retired else "A wording was split off.", now=now)
        append(queue.connection, [revision.model_copy(update={"retired": last.retired})])


def _reviewed_sessions(queue: Queue, agent: str, item_id: str) -> list[str]:
    """Return the sessions that a decision rests on, and the one that the item's case was made from."""
    decisions = [each for each in standing_reviews(queue.connection, item_id) if each.review.decision != "unsure"]
    stored = read_case(queue.connection, case_id_of(agent, item_id)) if decisions else None
    origin = stored.case.provenance if stored and not stored.retired else None
    return [each.session_id for each in (*decisions, origin) if each and each.session_id]
