"""Gives wordings of one question the same key, so that they are reviewed once."""

import re

from canaryloop.text.question import read_question

_HUMAN = re.compile(r"(?i)(?:talk|speak|transfer me) to an? (?:human|person|agent)|转人工|人工客服")


def group_key(question: str, *, opens_session: bool) -> str | None:
    """Equal for wordings of one question. None if it must not be merged across conversations."""
    read = read_question(question)
    if not read.asks or asks_for_human(question):
        return None
    if not opens_session and (read.cues & {"follow_on", "points_back"} or len(read.terms) < 2):
        return None
    return " ".join(token.value for token in read.wording if token.kind != "filler")


def asks_for_human(text: str) -> bool:
    """Whether the turn is a request to be handed to a person."""
    return bool(_HUMAN.search(text))


def asks_something(text: str) -> bool:
    """False for agreement, thanks, goodbye and bare values."""
    return read_question(text).asks
