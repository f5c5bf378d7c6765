"""Recognises an answer in which the agent declines, cannot find anything, or says nothing."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canaryloop.text.scan import Texts, compile_wording, leading_bytes, matching_rows

# In bytes of UTF-8. The rest of an answer changes nothing.
LONGEST_READ = 600

_NON_ANSWER = r"""\x02(?:
    [\s.,!?…。，！？-]*(?:null|none|undefined)?\s*\x03
    |(?:(?:i'm |i am )?sorry|i apologize|unfortunately)?,?\s*(?:but )?
        i(?: can't| cannot| couldn't| could not| don't know|(?:'m| am| was) (?:unable|not able))\b
    |(?:很?抱歉|对不起)?[，,]?我?(?:暂时)?(?:无法|不能|没有?找到|不知道)
)"""


def find_non_answers(answers: Texts) -> NDArray[np.bool_]:
    """Return whether each answer declines, finds nothing or says nothing.

    The answers are strings or UTF-8 bytes, whole or cut anywhere from LONGEST_READ bytes on. A null says nothing, as
    an empty text does, so the caller leaves out the turns whose answer was not sent.
    """
    found = np.zeros(len(answers), np.bool_)
    found[list(matching_rows(_non_answer(), leading_bytes(answers, LONGEST_READ)))] = True
    return found


@cache
def _non_answer() -> Any:
    return compile_wording(_NON_ANSWER)
