"""Decides whether a question repeats the one before it."""

from canaryloop.language.reasks.alternative import asks_for_another
from canaryloop.language.reasks.compare import same_question
from canaryloop.language.reasks.question import LONGEST_READ, read_question
from canaryloop.language.reasks.sketch import clearly_differ


def is_reask(previous: str, question: str) -> bool:
    """Return whether `question` repeats the `previous` question of its session, in the same or other words."""
    return _repeats(previous, question) and not (len(question) <= LONGEST_READ and asks_for_another(question))


def _repeats(previous: str, question: str) -> bool:
    if previous == question:
        return read_question(question).asks
    if len(previous) <= LONGEST_READ and len(question) <= LONGEST_READ and clearly_differ(previous, question):
        return False
    second = read_question(question)
    return second.asks and same_question(read_question(previous), second)
