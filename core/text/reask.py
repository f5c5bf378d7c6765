"""Decides whether a question repeats the one before it."""

import re
from functools import lru_cache

from canaryloop.text import words
from canaryloop.text.compare import same_question
from canaryloop.text.question import LONGEST_READ, read_question
from canaryloop.text.tokens import HAN, label, phrase, split

# Below any overlap that `same_question` accepts, because a sketch knows no phrases.
_WORTH_READING = 0.4
# Chinese synonyms are phrases, so a sketch may miss about one shared word.
_HAN_ALLOWANCE = 1
_UNSKETCHED = frozenset(
    piece
    for entry in re.findall(r"[^\s/]+", f"{words.FILLER} {words.CHATTER} {words.PERIODS}")
    for piece in phrase(entry)
)
_NOT_HAN_TOPIC = _UNSKETCHED | frozenset("，。？！、 \n")
_OUTSIDE_HAN = re.compile(rf"[^{HAN}\s，。？！、]+")


def is_reask(previous: str, question: str) -> bool:
    """Whether `question` repeats `previous`, the one before it in its session, in the same or other words."""
    if not _worth_reading(previous, question):
        return False
    second = read_question(question)
    return second.asks and same_question(read_question(previous), second)


def _worth_reading(previous: str, question: str) -> bool:
    if len(previous) > LONGEST_READ or len(question) > LONGEST_READ:
        return True
    one, other = _sketch(previous), _sketch(question)
    shared = len(one & other)
    if shared and not question.isascii():
        shared += _HAN_ALLOWANCE
    return 2 * shared >= _WORTH_READING * (len(one) + len(other))


@lru_cache(maxsize=1024)
def _sketch(text: str) -> set[str]:
    """Roughly the terms of `text`, at a fraction of the cost. Most follow-ups need no more."""
    if text.isascii():
        return set().union(*map(_sketch_word, text.split()))
    others = _OUTSIDE_HAN.findall(text)
    sketch = set(text).difference(_NOT_HAN_TOPIC, *others)
    sketch.update(*map(_sketch_word, others))
    return sketch


@lru_cache(maxsize=1 << 15)
def _sketch_word(word: str) -> tuple[str, ...]:
    tokens = [label(piece) for piece in map(str.lower, split(word)) if piece not in _UNSKETCHED]
    return tuple([value for kind, value in tokens if kind == "term"])
