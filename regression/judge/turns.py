"""Stored turns as the judge sees them, and the labels that review decisions give them."""

from collections.abc import Sequence

from canaryloop.analysis.sessions.conversation import ConversationTurn, read_conversation
from canaryloop.regression.judge.labels import Labelled
from canaryloop.regression.judge.prompts import Answer
from canaryloop.review.cases.models import Message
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
    """It shows nothing of the version, nor of what users or reviewers made of the answer."""
    turn = turns[place]
    history = [
        message
        for earlier in turns[:place][-_EARLIER_TURNS:]
        for message in (
            Message(role="user", content=earlier.question),
            Message(role="assistant", content=earlier.answer),
        )
        if message.content
    ]
    evidence = [*turn.evidence, *(f"{call.name}: {call.result}" for call in turn.tools if call.result)]
    return Answer(
        history=history, question=turn.question, evidence=list(filter(str.strip, evidence)), answer=turn.answer
    )


def sends_answers(connection: Connection, agent: str) -> bool:
    """If it does, a turn without one gave the user nothing. If not, there is nothing to judge."""
    return bool(
        connection.rows("SELECT 1 FROM events WHERE agent = {agent:String} AND answer != '' LIMIT 1", agent=agent)
    )


def review_labels(connection: Connection, agent: str | None, limit: int) -> list[Labelled]:
    """The latest decided turns. A confirmed failure fails, a dismissed one passes, and a disputed one is left out.

    What a reviewer expected is no reference here: only failures have one, so it would give the label away.
    """
    decided = connection.rows(_DECIDED, agent=agent or "", limit=limit)
    answering = {name for name in {row[0] for row in decided} if sends_answers(connection, name)}
    labels = []
    for name, session_id, turn_id, passes, item in decided:
        turns = read_conversation(connection, name, session_id).turns if name in answering else []
        labels += [
            Labelled(**dict(answer_at(turns, place)), id=item, label=bool(passes))
            for place, turn in enumerate(turns)
            if turn.turn_id == turn_id and turn.question.strip()
        ]
    return labels
