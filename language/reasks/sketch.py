"""Tells most different questions apart at a fraction of the cost of reading them."""

import re
from functools import lru_cache

from canaryloop.language import places, words
from canaryloop.language.tokens import HAN, label, phrase, split

# Below any overlap that `same_question` accepts, because a sketch knows no phrases.
_LEAST_OVERLAP = 0.4
# Chinese synonyms are phrases, so a sketch may miss about one shared word.
_HAN_ALLOWANCE = 1

_SPELLING = re.compile(r"[^\s/]+")
_UNSKETCHED = frozenset(
    piece for entry in _SPELLING.findall(f"{words.FILLER} {words.CHATTER} {words.PERIODS}") for piece in phrase(entry)
)
_NOT_HAN_TOPIC = _UNSKETCHED | frozenset("，。？！、 \n")
_OUTSIDE_HAN = re.compile(rf"[^{HAN}\s，。？！、]+")

# Compass points are left out: "north east" and "northeast" are one place.
_FACT_OF = {
    spelling: entry
    for entry in (places.COUNTRIES + places.PROVINCES + places.CITIES + words.MONTHS).split()
    for spelling in entry.split("/")
}
_HAN_PLACE = re.compile("|".join(spelling for spelling in _FACT_OF if not spelling.isascii()))
# Whole numbers only, and none with a scale after it: 1万 and 10,000 are one number.
_PLAIN_NUMBER = re.compile(r"[1-9](?<![\d.,].)[0-9]*+(?![万亿千百]|[.,]\d)")


def clearly_differ(one: str, other: str) -> bool:
    """Return whether each text has a number, month or place that the other lacks, or they share too few words."""
    facts = _plain_facts(other)
    if facts and not (facts <= (earlier := _plain_facts(one)) or earlier <= facts):
        return True
    first, second = _rough_terms(one), _rough_terms(other)
    shared = len(first & second)
    if shared and not other.isascii():
        shared += _HAN_ALLOWANCE
    return 2 * shared < _LEAST_OVERLAP * (len(first) + len(second))


@lru_cache(maxsize=1024)
def _plain_facts(text: str) -> set[str]:
    if text.isascii():
        return set(filter(None, map(_fact_of_word, text.split())))
    return {*_PLAIN_NUMBER.findall(text), *map(_FACT_OF.__getitem__, _HAN_PLACE.findall(text))}


@lru_cache(maxsize=1 << 15)
def _fact_of_word(word: str) -> str | None:
    bare = word.strip(".,;:!?#()").lower()
    return bare if bare.isdigit() else _FACT_OF.get(bare)


@lru_cache(maxsize=1024)
def _rough_terms(text: str) -> set[str]:
    if text.isascii():
        return set().union(*map(_terms_of_word, text.split()))
    others = _OUTSIDE_HAN.findall(text)
    terms = set(text).difference(_NOT_HAN_TOPIC, *others)
    terms.update(*map(_terms_of_word, others))
    return terms


@lru_cache(maxsize=1 << 15)
def _terms_of_word(word: str) -> tuple[str, ...]:
    tokens = [label(piece) for piece in map(str.lower, split(word)) if piece not in _UNSKETCHED]
    return tuple([value for kind, value in tokens if kind == "term"])
