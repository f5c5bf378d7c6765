"""Reads one question into the features by which questions are compared."""

from collections import defaultdict
from functools import lru_cache
from operator import add
from typing import NamedTuple

from canaryloop.language import words
from canaryloop.language.tokens import Kind, Token, label, phrase, split, tokenize

# Longer text is pasted material, in which one changed word can matter. It is compared whole.
LONGEST_READ = 2000


class Question(NamedTuple):
    """What a question is about and how it is put. Hashable."""

    terms: tuple[str, ...]
    """Topic words in order: English stems, Han characters and the heads of synonym groups."""
    facts: frozenset[str]
    """Periods, places and ids."""
    numbers: tuple[str, ...]
    names: frozenset[str]
    """The terms that were capitalised inside a sentence."""
    route: frozenset[str]
    """Places with a direction, as `from:place` and `to:place`."""
    operations: frozenset[str]
    choices: frozenset[str]
    """Options taken among opposites and units, as `choice:option`."""
    negated: bool
    wording: tuple[Token, ...]
    """Every token with the filler, less punctuation and clauses of chatter."""
    cues: frozenset[str]
    """Which of `words.CUES` it uses, `follow_on` if it opens as a follow-up does, `period` if it names one."""
    asks: bool
    """False for empty text, agreement, thanks and bare values such as an id."""


_FACTS_IF_CAPITALISED = {"US": Token("place", "usa")}
_CHATTER = frozenset(token for entry in words.CHATTER.split() for _, token in tokenize(list(phrase(entry))))
_REPLY_OPENERS = frozenset(map(phrase, words.REPLY_OPENERS.split()))
_FOLLOW_ON_OPENERS = frozenset(map(phrase, words.FOLLOW_ON_OPENERS.split()))
_CUE_OF = {entry: cue for cue, entries in words.CUES.items() for entry in entries.split()}
_DIRECTIONS = dict.fromkeys(["to", *"到至飞去往"], "to") | dict.fromkeys(["from", "从"], "from")
_QUESTION_MARKS = frozenset("?吗呢")


@lru_cache(maxsize=1024)
def _read(text: str) -> Question:
    written = split(text)
    pieces = list(map(str.lower, written))
    tokens = _without_chatter(tokenize(pieces))
    found: defaultdict[Kind, list[str]] = defaultdict(list)
    names, route = set(), set()
    for position, token in tokens:
        kind, value = token
        if written[position] != pieces[position] and _is_name(written, position):
            kind, value = _FACTS_IF_CAPITALISED.get(written[position], token)
            if kind == "term":
                names.add(value)
        if kind == "place" and position and pieces[position - 1] in _DIRECTIONS:
            route.add(f"{_DIRECTIONS[pieces[position - 1]]}:{value}")
        found[kind].append(value)

    spellings = pieces if text.isascii() else [*pieces, *map(add, pieces, pieces[1:])]
    cues = set(map(_CUE_OF.__getitem__, _CUE_OF.keys() & spellings))
    start = tokens[0][0] if tokens else 0
    if not _FOLLOW_ON_OPENERS.isdisjoint(_openings(pieces[start:])):
        cues.add("follow_on")
    if found["period"]:
        cues.add("period")
    facts = frozenset(found["period"] + found["place"] + found["id"])
    if _QUESTION_MARKS.isdisjoint(pieces):
        asks = bool(found["term"] or found["operation"]) and _REPLY_OPENERS.isdisjoint(_openings(pieces))
    else:
        asks = bool(found["term"] or found["operation"] or found["choice"] or found["number"] or facts)
    return Question(
        terms=tuple(found["term"]),
        facts=facts,
        numbers=tuple(found["number"]),
        names=frozenset(names),
        route=frozenset(route),
        operations=frozenset(found["operation"]),
        choices=frozenset(found["choice"]),
        negated=bool(found["negation"]),
        wording=tuple([token for _, token in tokens]),
        cues=frozenset(cues),
        asks=asks,
    )


def read_question(text: str) -> Question:
    """Return the features of `text`, in time linear in its length."""
    if len(text) <= LONGEST_READ:
        return _read(text)
    whole = " ".join(text.lower().split())
    return _read("")._replace(terms=(whole,), asks=bool(whole))


def _openings(pieces: list[str]) -> tuple[tuple[str, ...], ...]:
    opening = tuple(pieces[:4])
    return opening[:1], opening[:2], opening[:3], opening


def _without_chatter(tokens: list[tuple[int, Token]]) -> list[tuple[int, Token]]:
    """Drop punctuation, and every clause that only agrees, thanks or complains."""
    kept: list[tuple[int, Token]] = []
    settled = 0
    has_topic = False
    for entry in tokens:
        kind = entry[1].kind
        if kind == "break":
            if not has_topic:
                del kept[settled:]
            settled, has_topic = len(kept), False
        else:
            kept.append(entry)
            has_topic = has_topic or (kind != "filler" and entry[1] not in _CHATTER)
    return kept if has_topic else kept[:settled]


def _is_name(written: list[str], position: int) -> bool:
    """Return whether a piece has capitals for a reason other than opening a sentence."""
    return not written[position].istitle() or (position > 0 and label(written[position - 1].lower()).kind != "break")
