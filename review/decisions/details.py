"""Reads one item, with the conversation behind it and the case that it would make."""

from canaryloop.analysis.sessions.conversation import read_conversation
from canaryloop.errors import ConflictError, NotFoundError
from canaryloop.review.cases.models import Case
from canaryloop.review.cases.revisions import read_case
from canaryloop.review.decisions.drafts import case_id_of, draft_case
from canaryloop.review.decisions.reviews import standing_reviews
from canaryloop.review.models import Item, ItemDetail, Member, ShownTurn
from canaryloop.review.queue.items import members_of
from canaryloop.review.queue.reading import Queue, as_item
from canaryloop.settings import Settings

_MEMBERS = """
    SELECT session_id, turn_id, time, version, question, reasons
    FROM ({members})
    WHERE item = {{item:String}}
    ORDER BY
        session_id = {{session:String}} AND {{turn:String}} IN ('', turn_id) DESC,
        version = {{version:String}} DESC, time DESC, session_id, turn_id
    LIMIT 50
"""


def read_detail(
    queue: Queue,
    settings: Settings,
    item_id: str,
    session_id: str | None = None,
    turn_id: str | None = None,
    version: str | None = None,
    reviewer: str | None = None,
) -> ItemDetail:
    """Return an item with the session asked for, else one on `version`, else its own or the one it came back with."""
    connection, row = queue.connection, queue.row(item_id)
    item = as_item(row)
    if item.status == "withdrawn":
        raise ConflictError(f"The item {item_id!r} has been withdrawn: none of its sessions shows a failure any more.")
    version = version or (row["latest_version"] if item.came_back else item.version)
    own = (item.session_id, item.turn_id) if version == item.version else ("", "")
    session, turn = (session_id, turn_id or "") if session_id else own
    split = queue.recall("split groups", ("splits",), lambda: set(connection.rows("SELECT group_id FROM splits")))
    sql = _MEMBERS.format(members=members_of("{group:String}", split=(row["group_id"],) in split))
    rows = connection.records(sql, group=row["group_id"], item=item_id, session=session, turn=turn, version=version)
    members = [Member.model_validate(member) for member in rows]
    if not members or (session_id and (members[0].session_id != session_id or turn not in ("", members[0].turn_id))):
        raise NotFoundError(f"The item {item_id!r} has no failure in that session, or no longer has. Read it again.")
    read = read_conversation(connection, item.agent, members[0].session_id, members[0].turn_id)
    conversation = [ShownTurn(**dict(turn), failing=turn.turn_id == members[0].turn_id) for turn in read.turns]
    if not any(turn.failing for turn in conversation):
        raise ConflictError(f"The session of the item {item_id!r} is being settled again. Read it again in a moment.")
    return ItemDetail(
        item=item,
        shown=members[0],
        conversation=conversation,
        earlier_turns=read.earlier_turns,
        later_turns=read.later_turns,
        outcome=read.outcome,
        members=sorted(members, key=lambda member: member.time, reverse=True),
        draft=_existing_case(queue, item, reviewer) or draft_case(item, members[0], conversation, settings),
        reviews=[stored.review for stored in standing_reviews(connection, item_id)],
    )


def _existing_case(queue: Queue, item: Item, reviewer: str | None) -> Case | None:
    """Return the item's case, with any edits. A second reviewer gets none, as it would show the first's decision."""
    if item.second_review and reviewer not in queue.decided[item.id].reviewers:
        return None
    stored = read_case(queue.connection, case_id_of(item.agent, item.id))
    return stored.case if stored and not stored.retired else None
