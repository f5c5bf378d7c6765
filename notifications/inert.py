"""Makes text safe for a chat, which must show it and not turn it into links or mentions.

Plain-text fields are not enough: chats find addresses in them, and Feishu and DingTalk find mentions too.
"""

import re
import unicodedata

from canaryloop.phrases import shorten

_LOOK_ALIKES = str.maketrans("@<>", "＠‹›")
# Control codes, format codes such as a right-to-left override, and lone surrogates.
_UNSEEN = {"Cc", "Cf", "Cs"}
_HOST_DOT = re.compile(r"(?<=[\w-])\.(?=[^\W\d_]{2})")
_IP_DOT = re.compile(r"(?<!\d)(\d{1,3}\.\d{1,3}\.\d{1,3})\.(?=\d)")
_SCHEME_COLON = re.compile(r":(?=//)|(?<=mailto):|(?<=\btel):", re.IGNORECASE)


def inert(text: str, longest: int) -> str:
    """Return the text as one safe line of at most `longest` characters. Versions and figures are left as they are."""
    line = "".join(each for each in " ".join(text.split()) if unicodedata.category(each) not in _UNSEEN)
    line = _SCHEME_COLON.sub("[:]", line.translate(_LOOK_ALIKES))
    return shorten(_IP_DOT.sub(r"\1[.]", _HOST_DOT.sub("[.]", line)), longest)
