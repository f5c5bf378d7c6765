"""Recognises an answer in which the agent declines, cannot find anything, or says nothing.

One search finds the answers that decline in their opening. Each of those is then read for signs that it answers all the
same, before the decline or after it.
"""

import numpy as np
from numpy.typing import NDArray

from canaryloop.language.non_answers import chinese, english
from canaryloop.language.scan import (
    END,
    IN_SENTENCE,
    PAUSE,
    START,
    Match,
    Texts,
    any_of,
    first_matches,
    leading_bytes,
    wording,
)

# In bytes of UTF-8. The rest of an answer changes nothing.
LONGEST_READ = 600
# A decline counts only within this many bytes.
_OPENING = 260

# White space, punctuation, empty markup and a model's own end marks.
_BLANK = rf"""([\s{PAUSE}?？\x00"'`*_#\-/\\|)\[\]{{}}<>）【】“”‘’·\x{{a0}}\x{{200b}}-\x{{200d}}\x{{3000}}\x{{feff}}]
    |</?(think|p|br|s) ?/?>|<\|\w+\|>|&nbsp;|\\n)*"""
_SAYS_NOTHING = f"{START}{_BLANK}(({english.NOTHING}|{chinese.NOTHING}){_BLANK})?{END}"

_ENGLISH = f"({english.LEAD})*{any_of(english.DECLINES)}"
_CHINESE = f"{chinese.LEAD}*{any_of(chinese.DECLINES)}"
_NON_ANSWER = rf"{_SAYS_NOTHING}|[{START}{PAUSE}?？][\s*]*({_ENGLISH}|{_CHINESE})| (-|but|so) {_ENGLISH}"

# These read up to the end of the decline. A list, code or an open quotation shows content, as the words do.
_ANSWERED = rf"""{english.ANSWERED}|{chinese.ANSWERED}
    |[:：]\s*\n|```|\n\s*(\d+\.|[-*]) |[\s{START}:：]["“「][^"”」]*$"""

# These read the sentence of the decline, from the mark that stands before it.
_SENTENCE = rf"[^{END}]\s*{IN_SENTENCE}*"
_FIGURE_OF_SPEECH = f"{_SENTENCE}({english.FIGURE_OF_SPEECH}|{chinese.FIGURE_OF_SPEECH})"
_HEDGED = f"{_FIGURE_OF_SPEECH}|{_SENTENCE}({english.CAVEAT}|{chinese.CAVEAT})"
_REFUSAL = f"{_SENTENCE}({english.REFUSAL}|{chinese.REFUSAL})"

# These read what follows the decline.
_BUT = rf"(({english.BUT}|{chinese.BUT})[\s,，]*)"
_WORD = rf"[^\s{END}{PAUSE}?？]"
_TURNS_TO_ANSWER = rf"{_BUT}{_WORD}|{english.GIVES}|{chinese.GIVES}|```|\n\|.*\|"
# After a mere caveat, any further sentence is taken for the answer.
_SAYS_MORE = rf"{_TURNS_TO_ANSWER}|([.!;]\s|[。！；\n])\s*{_WORD}"
_DEFLECTS = rf"({_BUT}?{english.DEFLECTS}|([，。！？；\n]\s*{_BUT}?|{_BUT})({chinese.DEFLECTS})){IN_SENTENCE}*"


def find_non_answers(answers: Texts) -> NDArray[np.bool_]:
    """Return whether each answer declines, finds nothing or says nothing.

    The answers are strings or UTF-8 bytes, whole or cut anywhere from LONGEST_READ bytes on. A null says nothing, as
    an empty text does, so the caller leaves out the turns whose answer was not sent.
    """
    found = np.zeros(len(answers), np.bool_)
    for decline in first_matches(_NON_ANSWER, leading_bytes(answers, LONGEST_READ), _OPENING):
        found[decline.row] = not _answers_anyway(decline)
    return found


def _answers_anyway(decline: Match) -> bool:
    """Return whether an answer has substance before or after the words in which it declines."""
    _, answer, start, end = decline
    if end > _OPENING and not wording(_NON_ANSWER).search(answer):
        # The cut made it look like a decline, as it does with a long blank before the first word.
        return True
    if not start and (end == len(answer) or (end > _OPENING and wording(_SAYS_NOTHING).match(answer))):
        return False
    if start and wording(_ANSWERED).search(answer[:end]):
        return True
    if len(answer) == len(START) + LONGEST_READ + len(END) and not wording(_REFUSAL).match(answer, start):
        return True
    substance = wording(_TURNS_TO_ANSWER)
    if wording(_HEDGED).match(answer, start):
        if wording(_FIGURE_OF_SPEECH).match(answer, start):
            return True
        substance = wording(_SAYS_MORE)
    return bool(substance.search(answer, end) and substance.search(wording(_DEFLECTS).sub(b"", answer[end:])))
