"""Gives wordings of one question the same key, so that they are reviewed once.

A wrong merge hides a failure and a missed one costs a few seconds, so every doubt keeps two questions apart.
"""

import re
import zlib
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from canaryloop.language.grouping import words as lists
from canaryloop.language.grouping.wording import (
    DROPPED_KINDS,
    LONGEST_WHOLE,
    Word,
    normalise,
    pieces_of,
    read_clauses,
    without_tense,
)
from canaryloop.language.handoff import asks_for_human, beside_request
from canaryloop.language.redaction.view import PLACEHOLDER
from canaryloop.language.tokens import phrase

_CHATTER = frozenset(
    word for entry in lists.CHATTER.split() for clause in read_clauses(list(phrase(entry))) for word in clause
) | {Word("topic", "a")}
_FOLLOW_ON = frozenset(map(phrase, lists.FOLLOW_ON.split()))
_LATER_FOLLOW_ON = frozenset(map(phrase, lists.LATER_FOLLOW_ON.split()))
_SUBJECT_KINDS = frozenset({"topic", "action", "measure", "attribute"})
# Words that only pick among the agent's offers or label a value.
_NO_SUBJECT = (
    frozenset(word for word in read_clauses(pieces_of(lists.NO_SUBJECT))[0] if word.kind in _SUBJECT_KINDS) | _CHATTER
)
_PLEADING = frozenset(
    without_tense(word)
    for entry in lists.PLEADING.split()
    for words in read_clauses(pieces_of(entry))
    for word in words
)
_MOVABLE_KINDS = frozenset({*lists.MOVABLE, "period"})
_OF, _IN = Word("filler", "of"), Word("filler", "in")
_FIRST_PERSON = frozenset({"my", "our", "we", "我"})
_COUNT = Word("operation", "count")
_COMPARISONS = frozenset({Word("attribute", "difference"), Word("quality", "good"), Word("quality", "better")})

_SENTENCE = re.compile(r"(?:[^.!?。\n]|\.(?=\w))++[.!?。]*+")
# "How much is it there?" points back, and "how many are there?" does not.
_ENDS_IN_PLACE = re.compile(r"(?<!\bis )(?<!\bare )(?<!\bwas )(?<!\bwere )\bthere\W*$")
_AGREES = re.compile(r"\W*(?:(?:yes|yeah|yep|yup|sure|i confirm|(?:please )?(?:go ahead|proceed))\b|是的|对的|没错)")
_ADDS_REQUEST = re.compile(r"[?吗]|\b(?:also|but)\b|另外|还有|但是")
_COURTESY = re.compile(
    r"""\b(?:thanks|thank\ you|i\ (?:really\ )?appreciate)
    \ (?:so\ much\ |very\ much\ |again\ )?(?:for|your|the)\b[^,.!?]*
    |\bhave\ a\ \w+\ (?:day|night|evening|weekend)|\btake\ care\b(?!\ of)|(?:谢谢|感谢)[你您]的\w{1,4}""",
    re.VERBOSE,
)
_GIVES_VALUE = re.compile(
    r"\b(?:my|the) (?:\w+ ){0,2}(?:id|number|name|email|code|address) is\b[^,?]*+(?!\?)"
    r"|(?:我的)?\w{0,3}(?:号|号码|邮箱|id)[是为:] ?[a-z0-9][a-z0-9@._-]*|[a-z0-9._-]{1,64}@[a-z0-9.-]+"
    rf"|(?:(?:我的)?\w{{0,3}}(?:号|号码|邮箱|id)[是为:] ?)?{PLACEHOLDER.pattern}"
)
# Each way of giving a value has one of these, which are much quicker to look for.
_HINT_OF_VALUE = re.compile(r" is\b|[号码箱d][是为:]|[@[]")


def group_key(question: str, *, opens_session: bool) -> str | None:
    """Return a key that is equal for the wordings of one question, and the same in every process.

    The key is None for a reply, a request for a human or a follow-up, which must not be merged across conversations.
    `opens_session` says that this is a session's first turn, where even one word can be a whole question.
    """
    pieces = pieces_of(question)
    said = _read(*pieces)
    words = [word for word in _with_modifier_first(said) if word.kind not in DROPPED_KINDS]
    if not _stands_alone(pieces, said, words, opens_session) or asks_for_human(question):
        return None
    if not opens_session and not asks_something(question):
        return None
    key = " ".join(word.text for word in _in_standard_order(_without_redundancy(words)))
    # What was not read may be all that two questions differ in.
    return key if len(question) <= LONGEST_WHOLE else f"{key} {zlib.crc32(question.encode(errors='replace'))}"


def asks_something(text: str) -> bool:
    """Return whether the turn has a topic, and is not just agreement, thanks, goodbye or a bare value."""
    for sentence in _SENTENCE.findall(normalise(text)):
        if _AGREES.match(sentence) and not _ADDS_REQUEST.search(sentence):
            continue
        rest = _COURTESY.sub(",", sentence)
        if _HINT_OF_VALUE.search(rest):
            rest = _GIVES_VALUE.sub(",", rest)
        words = _read(*pieces_of(rest))
        if _subject_size(words):
            return True
        if rest.endswith(("?", "呢")) and any(word.kind in ("period", "place", "operation") for word in words):
            return True
    return False


def only_asks_for_human(text: str) -> bool:
    """Return whether the turn asks for a person, and otherwise holds only courtesy, complaint and pleading."""
    rest = beside_request(text)
    return rest is not None and _subject_size(_substance(rest)) < 1


def changes_subject(text: str, earlier: Iterable[str]) -> bool:
    """Return whether a turn that asks for a person also brings up something that no earlier question named."""
    if _AGREES.match(normalise(text)):
        # It takes up an offer of a transfer, which was made for what came before.
        return False
    subject = _substance(beside_request(text) or [])
    named = set(_substance(map(normalise, earlier)))
    return _subject_size(subject) >= 1 and _subject_size([word for word in subject if word in named]) < 1


def _substance(texts: Iterable[str]) -> list[Word]:
    clauses = (clause for text in texts for clause in read_clauses(pieces_of(_COURTESY.sub(",", text))))
    words = (without_tense(word) for clause in clauses for word in clause if word not in _NO_SUBJECT)
    return list(dict.fromkeys(word for word in words if word not in _PLEADING))


@lru_cache(maxsize=16)
def _read(*pieces: str) -> list[Word]:
    """Return a turn's words. The result is cached, so callers must not change the list."""
    return _without_chatter(read_clauses(list(pieces)))


def _without_chatter(clauses: list[list[Word]]) -> list[Word]:
    telling = [
        index
        for index, clause in enumerate(clauses)
        if any(word.kind not in DROPPED_KINDS and word not in _CHATTER for word in clause)
    ]
    return [word for clause in clauses[telling[0] : telling[-1] + 1] for word in clause] if telling else []


def _with_modifier_first(said: list[Word]) -> list[Word]:
    """Turn a closing "hotels in Paris" into "Paris hotels", and "size of the table" into "the table size"."""
    if _OF not in said and _IN not in said:
        return said
    kept = [word for word in said if word.kind not in DROPPED_KINDS or word in (_OF, _IN)]
    joints = [index for index, word in enumerate(kept) if word in (_OF, _IN)]
    if len(joints) != 1 or not joints[0] or any(word.kind == "link" for word in kept):
        return said
    *before, head = kept[: joints[0]]
    joint, *modifier = kept[joints[0] :]
    if head.kind == "topic" and (joint == _OF or [word.kind for word in modifier] == ["place"]):
        return [*before, *modifier, head]
    return said


def _subject_size(words: list[Word]) -> float:
    """Return roughly how many words name the subject. A Chinese word is about two characters."""
    return sum(
        0.5 if len(word.text) == 1 else 1 for word in words if word.kind in _SUBJECT_KINDS and word not in _NO_SUBJECT
    )


def _stands_alone(pieces: list[str], said: list[Word], words: list[Word], opens_session: bool) -> bool:
    size = _subject_size(words)
    if size < 1:
        return False
    kinds = {word.kind for word in said}
    openings = _openings(pieces)
    if not _FOLLOW_ON.isdisjoint(openings) and (size < 3 or not opens_session):
        return False
    if opens_session:
        return size >= 2 or "pointer" not in kinds
    points_back = "pointer" in kinds or _ENDS_IN_PLACE.search(" ".join(pieces[-4:]))
    if points_back or not _LATER_FOLLOW_ON.isdisjoint(openings):
        return False
    if "how" in kinds:
        return size >= 2 or "topic" in kinds
    is_whole_sentence = not kinds.isdisjoint(("asking", "question", "operation"))
    if not is_whole_sentence and "呢" in pieces[-2:]:
        return False
    # "Where is my order?" needs no earlier turn, as "where is the order?" does.
    is_own = is_whole_sentence and not _FIRST_PERSON.isdisjoint(pieces)
    return size + is_whole_sentence + is_own + len(kinds & {"period", "place", "value"}) >= 3


def _openings(pieces: list[str]) -> set[tuple[str, ...]]:
    """Return the first one or two words, and also those after a short clause such as "ok,"."""
    starts = [0, *(index + 1 for index, piece in enumerate(pieces[:4]) if piece in ",.!。")]
    return {tuple(pieces[start : start + length]) for start in starts for length in (1, 2)}


def _without_redundancy(words: list[Word]) -> list[Word]:
    # "Cancel orders" and "cancelled orders" differ, but after "how many" or "why" neither is a command.
    if _COUNT in words or any(word.kind == "question" for word in words):
        words = [without_tense(word) for word in words]
    # 利息多少 asks for the amount, as 利息 does.
    if len(words) > 1 and words[-1] == _COUNT and words[-2].kind == "measure":
        return words[:-1]
    return words


def _in_standard_order(words: list[Word]) -> list[Word]:
    """Put first the words whose position carries no meaning. The rest, and so every name, keep their order."""
    if compared := _compared(words):
        return compared
    counts = Counter(word.kind for word in words)
    linked = {index + step for index, word in enumerate(words) if word.kind == "link" for step in (-1, 1)}
    movable = {"question", "period"} if linked else _MOVABLE_KINDS
    # With two figures, it matters which of them an operation or a period belongs to.
    if counts["measure"] > 1 or counts["value"] > 1:
        movable = {"question"}
    moved, fixed = [], []
    for index, word in enumerate(words):
        if word.kind in movable and counts[word.kind] == 1 and index not in linked:
            moved.append(word)
        else:
            fixed.append(word)
    return sorted(moved) + fixed


def _compared(words: list[Word]) -> list[Word] | None:
    """Return a comparison ("the difference between A and B", A和B哪个好) with its sides sorted, or else None."""
    for comparison, rest in ((words[0], words[1:]), (words[-1], words[:-1])):
        if comparison not in _COMPARISONS:
            continue
        links = [index for index, word in enumerate(rest) if word.kind == "link"]
        if len(links) == 1 and rest[links[0]].text in ("and", "or"):
            left, right = rest[: links[0]], rest[links[0] + 1 :]
            first, second = sorted([[word for word in left if word.text != "between"], right])
            return [comparison, *first, rest[links[0]], *second]
    return None
