"""Stored turns as the judge sees them, and the labels that review decisions give them."""

from collections.abc import Sequence

from canaryloop.analysis.sessions.conversation import ConversationTurn, read_conversation
from canaryloop.regression.judge.labels import Labelled
from canaryloop.regression.judge.prompts import Answer
from canaryloop.review.decisions.drafts import history_of
from canaryloop.review.queue.status import STANDING_REVIEWS
from canaryloop.store.database import Connection

_EARLIER_TURNS = 10

_DECIDED = f"""
    SELECT agent, session_id, turn_id, any(decision = 'dismissed'), any(item)
    FROM ({STANDING_REVIEWS})
    WHERE decision != 'unsure' AND {{agent:String}} IN ('', agent)
    GROUP BY agent, session_id, turn_id
    HAVING uniqExact(decision) = 1
    ORDER BY max(time) DESC, agent, session_id, turn_id
    LIMIT {{limit:UInt32}}
"""


def answer_at(turns: Sequence[ConversationTurn], place: int) -> Answer:
    """Return a turn as the judge sees it, with nothing of its version or of what users and reviewers made of it."""
    turn = turns[place]
    history = history_of(turns[:place][-_EARLIER_TURNS:])
    evidence = [*turn.evidence, *(f"{call.name}: {call.result}" for call in turn.tools if call.result)]
    return Answer(
        history=history, question=turn.question, evidence=list(filter(str.strip, evidence)), answer=turn.answer
    )


def sends_answers(connection: Connection, agent: str) -> bool:
    """Tell whether an agent ever sends answers. Only then does a turn without one mean that the user got nothing."""
    return bool(
        connection.rows("SELECT 1 FROM events WHERE agent = {agent:String} AND answer != '' LIMIT 1", agent=agent)
    )


def review_labels(connection: Connection, agent: str | None, limit: int) -> list[Labelled]:
    """Label the latest reviewed turns. A confirmed failure fails, a dismissed one passes, a disputed one is left out.

    A reviewer's expected answer is not passed on: only failures have one, so it would give the label away.
    """
    decided = connection.rows(_DECIDED, agent=agent or "", limit=limit)
    answering = {name for name in {row[0] for row in decided} if sends_answers(connection, name)}
    labels = []
    for name, session_id, turn_id, passes, item in decided:
        turns = read_conversation(connection, name, session_id, turn_id).turns if name in answering else []
        labels += [
            Labelled(**dict(answer_at(turns, place)), id=item, label=bool(passes))
            for place, turn in enumerate(turns)
            if turn.turn_id == turn_id and turn.question.strip()
        ]
    return labels
