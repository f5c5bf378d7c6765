"""Recognises a user's message that says that the previous answer was wrong or missed the point."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canaryloop.text.scan import Texts, compile_wording, leading_bytes, matching_rows

# In bytes of UTF-8. The rest of a message changes nothing.
LONGEST_READ = 400

_BREAK = r"[\x02\x03\n,.;:!?，。；：！？]"
_PUSHBACK = rf"""{_BREAK}\s*(?:
    (?:(?:no|nope|but|sorry) )*(?:
        (?:that|this|it|you|your answer)(?:'s|'re| is| are| was) (?:still |just |completely )?
            (?:wrong|incorrect|useless|not (?:right|correct|helpful|what i))\b
        |not what i (?:asked|meant|wanted)|you (?:didn't|did not) (?:answer|understand)|you misunderstood
        |(?:wrong|incorrect|useless)(?: answer| again)?\s*{_BREAK}
    )
    |(?:还是|完全|你说的|回答)?(?:不对|错了)[啊吧呀]?\s*{_BREAK}|答非所问|这?不是我[想要]?[问要]的
)"""


def find_pushback(questions: Texts) -> NDArray[np.bool_]:
    """Return whether each message says that the answer before it was wrong or missed the point.

    The messages are strings or UTF-8 bytes, whole or cut anywhere from LONGEST_READ bytes on. A null is no pushback.
    """
    found = np.zeros(len(questions), np.bool_)
    found[list(matching_rows(_pushback(), leading_bytes(questions, LONGEST_READ)))] = True
    return found


@cache
def _pushback() -> Any:
    return compile_wording(_PUSHBACK)
