"""Recognises a user's message that says that the previous answer was wrong or missed the point.

A complaint must open a clause. That keeps out questions, conditions and the user's own troubles, such as "what is
wrong", "if that's wrong" and 密码不对.
"""

import numpy as np
from numpy.typing import NDArray

from canaryloop.language.pushback import chinese, english
from canaryloop.language.scan import (
    GAP,
    IN_SENTENCE,
    PAUSE,
    START,
    Texts,
    any_of,
    first_matches,
    leading_bytes,
    wording,
)

# In bytes of UTF-8. The rest of a message changes nothing.
LONGEST_READ = 400

_LEADS = f"{GAP}*(({english.LEAD}|{chinese.LEAD}){GAP}*)*"
_PUSHBACK = f"""
    {START}{_LEADS}{any_of(english.AT_THE_START, chinese.AT_THE_START)}
    |([{START}{PAUSE}?？]| (-|but)){_LEADS}{any_of(english.IN_ANY_CLAUSE)}
    |([{START}{PAUSE}?？]| ){chinese.LEAD}*{any_of(chinese.IN_ANY_CLAUSE)}
    |{any_of(chinese.ANYWHERE)}
"""

# Someone else's words: pasted code, a quotation, or what a screen shows.
_QUOTED = (
    rf"""```[^`]*(```)?|"[^"\n]*"|“[^”]*”|「[^」]*」|({english.REPORTS}|{chinese.REPORTS})[,:，：]{IN_SENTENCE}*"""
)
_OWN_MISTAKE = f"{english.OWN_MISTAKE}|{chinese.OWN_MISTAKE}"
_DOUBT = f"{_QUOTED}|{_OWN_MISTAKE}"


def find_pushback(questions: Texts) -> NDArray[np.bool_]:
    """Return whether each message says that the answer before it was wrong or missed the point.

    The messages are strings or UTF-8 bytes, whole or cut anywhere from LONGEST_READ bytes on. A null is no pushback.
    """
    found = np.zeros(len(questions), np.bool_)
    for match in first_matches(_PUSHBACK, leading_bytes(questions, LONGEST_READ), LONGEST_READ):
        found[match.row] = _is_meant(match.text)
    return found


def _is_meant(message: bytes) -> bool:
    """Return whether the complaint in a message is in the user's own words, and not about the user's own mistake."""
    if not wording(_DOUBT).search(message):
        return True
    own_words = wording(_QUOTED).sub(b"_", message)
    return not wording(_OWN_MISTAKE).search(own_words) and bool(wording(_PUSHBACK).search(own_words))
