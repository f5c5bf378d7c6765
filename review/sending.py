"""Sends any turn to the review, or makes it a case, whether or not a signal flagged it."""

from contextlib import closing
from typing import Annotated, Literal

from pydantic import Field

from canaryloop.analysis.sessions.lookup import read_session
from canaryloop.analysis.sessions.settling.workspace import Workspace
from canaryloop.errors import ConflictError, NotFoundError
from canaryloop.review.cases.models import CaseEdit
from canaryloop.review.models import Item, Reviewed, Reviewer, ReviewRequest
from canaryloop.review.queue.by_hand import item_id_of, queue_sent_turns
from canaryloop.review.service import ReviewService
from canaryloop.store.copying import copying
from canaryloop.strict_model import StrictModel

_IN_SESSION = "agent = {agent:String} AND session_id = {session_id:String}"
_IS_TURN = f"{_IN_SESSION} AND turn_id = {{turn_id:String}}"

# Any limit makes Pydantic refuse half a surrogate pair, which no stored id has and no query can hold.
_Id = Annotated[str, Field(min_length=0)]


class SendRequest(StrictModel):
    agent: _Id | None = Field(None, description="May be left out where only one agent has the session.")
    session_id: _Id
    turn_id: _Id
    reviewer: Reviewer


class TurnCaseRequest(SendRequest, CaseEdit):
    """A turn, what its answer was, and any field of the case that is to differ from its draft."""

    answer_was: Literal["wrong", "good"] = Field(
        "wrong", description="The case of a good answer expects that answer. That of a wrong one never does."
    )
    note: str = Field("", max_length=4000)


def send_turn(service: ReviewService, request: SendRequest) -> Item:
    """Queue a turn as an item of its own, however young its session is. Sending it again gives the same item."""
    store = service.store
    # An erasure waits for this block, and so finds whatever it writes.
    with copying(store):
        session = read_session(store, request.session_id, request.agent, request.turn_id)
        agent = session.agent
        turn = next((each for each in session.turns if each.turn_id == request.turn_id), None)
        if turn is None:
            raise NotFoundError(f"The session {request.session_id!r} has no turn {request.turn_id!r}.")
        if turn.expired:
            raise ConflictError("The text of this turn has expired, so there is nothing to review.")
        key = {"agent": agent, "session_id": request.session_id, "turn_id": request.turn_id}
        with store.connection() as connection, closing(Workspace(connection, service.settings)) as workspace:
            if not connection.rows(f"SELECT 1 FROM sent_turns WHERE {_IS_TURN}", **key):
                row = key | {"reviewer": request.reviewer, "time": service.clock()}
                connection.insert("sent_turns", {name: [value] for name, value in row.items()})
            queue_sent_turns(workspace, _IS_TURN, **key)
    if item := sent_items(service, agent, request.session_id).get(request.turn_id):
        return item
    raise ConflictError("The session changed while its turn was being sent. Send it again.")


def make_case_of_turn(service: ReviewService, request: TurnCaseRequest) -> Reviewed:
    """Send a turn to the review and decide it at once, so that its case follows the review's rules and its undo."""
    is_good = request.answer_was == "good"
    said = {name: getattr(request, name) for name in ("reviewer", "note")} | request.changes()
    review = ReviewRequest(decision="dismissed" if is_good else "confirmed", make_case=is_good, **said)
    return service.review(send_turn(service, request).id, review)


def sent_items(service: ReviewService, agent: str, session_id: str) -> dict[str, Item]:
    """Return the items of a session's turns that were sent by hand, by turn id."""
    with service.queue() as queue:
        sent = queue.connection.rows(
            f"SELECT DISTINCT turn_id FROM sent_turns WHERE {_IN_SESSION}", agent=agent, session_id=session_id
        )
        items = queue.items([item_id_of(agent, session_id, turn_id) for (turn_id,) in sent])
    return {item.turn_id: item for item in items if item.status != "withdrawn"}
