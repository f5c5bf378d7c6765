"""Drafts the case that a failing turn makes, before a reviewer has changed anything."""

import json
import re
from collections.abc import Sequence
from typing import Any

from canaryloop.analysis.sessions.conversation import ConversationTurn
from canaryloop.language.grouping.keys import only_asks_for_human
from canaryloop.language.sql import is_query
from canaryloop.review.cases.models import Case, Message
from canaryloop.review.cases.records import id_prefix
from canaryloop.review.models import EXPIRED, Item, Member, ShownTurn
from canaryloop.settings import Settings
from canaryloop.signals import SIGNALS

NO_QUESTION = "(No question was recorded.)"
_MAX_DEPTH = 32
_RECORDED = ("args", "result", "error")
_SUPPLIES = {signal.key: signal.supplies for signal in SIGNALS}


def case_id_of(agent: str, item_id: str) -> str:
    return f"{id_prefix(agent)}-{item_id[:10]}"


def history_of(turns: Sequence[ConversationTurn]) -> list[Message]:
    """Return the questions and answers of these turns as messages, without the empty ones."""
    messages = (
        message
        for turn in turns
        for message in (Message(role="user", content=turn.question), Message(role="assistant", content=turn.answer))
    )
    return [message for message in messages if message.content]


def draft_case(item: Item, shown: Member, conversation: Sequence[ShownTurn], settings: Settings) -> Case:
    index = next(index for index, turn in enumerate(conversation) if turn.failing)
    turn = conversation[index]
    history = history_of(conversation[:index])
    tags = [tag.strip() for tag in re.split("[,，]", turn.attributes.get("tags", ""))]
    shape = "multi_turn" if history else "multi_step" if len(turn.tools) > 1 else "single_step"
    return Case.model_validate(
        {
            "case_id": case_id_of(item.agent, item.id),
            "agent": item.agent,
            "question": turn.question if turn.question.strip() else EXPIRED if turn.expired else NO_QUESTION,
            "history": history,
            "scenario": turn.scenario or None,
            "difficulty": turn.attributes.get("difficulty") or shape,
            "user_role": turn.user_role or None,
            "asked_at": turn.time,
            "expected": _expectation(conversation[index:], good="sample" in shown.reasons),
            "recorded_tools": [
                {"name": call.name} | {key: _decode_json_text(text) for key, text in call if key in _RECORDED and text}
                for call in turn.tools
            ],
            "tags": list(dict.fromkeys(filter(None, [*tags, *shown.reasons]))),
            "source": f"online_feedback_{turn.time.astimezone(settings.review_time_zone):%Y-%m}",
            "provenance": {
                "item": item.id,
                "session_id": shown.session_id,
                "turn_id": turn.turn_id,
                "version": turn.version,
                "reasons": shown.reasons,
                "prefilled_tools": False,
            },
        }
    )


def _expectation(turns: Sequence[ShownTurn], *, good: bool) -> dict[str, Any] | None:
    """Return what the user supplied on the failing turn, or while asking again, complaining or asking for a human."""
    last = 0
    while last + 1 < len(turns) and (
        turns[last].reasked or turns[last].pushback or only_asks_for_human(turns[last + 1].question)
    ):
        last += 1
    reactions = [reaction for turn in turns[: last + 1] for reaction in turn.reactions if reaction.text.strip()]
    for reaction in reversed(reactions):
        if _SUPPLIES.get(reaction.kind) == "sql" and is_query(reaction.text):
            return {"type": "result_match", "reference_sql": reaction.text}
    for reaction in reversed(reactions):
        if _SUPPLIES.get(reaction.kind) == "answer":
            return {"type": "rubric", "answer": reaction.text}
    return {"type": "rubric", "answer": turns[0].answer} if good and turns[0].answer.strip() else None


def _decode_json_text(text: str) -> Any:
    """Decode an object or list that a tool call stores as JSON. One nested too deeply for a case stays text."""
    try:
        value = json.loads(text) if text.startswith(("{", "[")) else text
    except (ValueError, RecursionError):
        return text
    level = [value]
    for _ in range(_MAX_DEPTH):
        nested = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        level = [inner for each in nested for inner in each]
    return text if level else value
