"""Decides whether a question repeats the one before it."""

import re

_TOKEN = re.compile(r"[\u4e00-\u9fff]|[a-z]+|\d+")
_NUMBER = re.compile(r"\d+")


def is_reask(previous: str, question: str) -> bool:
    """True when `question` repeats `previous` in the same or other words."""
    first, second = (set(_TOKEN.findall(text.lower())) for text in (previous, question))
    if min(len(first), len(second)) < 3 or _NUMBER.findall(previous) != _NUMBER.findall(question):
        return False
    return 2 * len(first & second) >= 0.75 * (len(first) + len(second))
