"""Finds email addresses and API keys in a view, and what a cut may have left of any value."""

import re
from collections.abc import Iterator

from canaryloop.events import CUT_MARK
from canaryloop.language.redaction.patterns import occurs_in
from canaryloop.language.redaction.view import Found

_LOCAL = "A-Za-z0-9À-ÖØ-öø-ɏ"
_EMAIL = re.compile(
    rf"(?<![{_LOCAL}._+-])[._+-]*+(?P<value>[{_LOCAL}][{_LOCAL}._+-]*+(?:@|%40)"
    r"(?:[A-Za-z0-9-]{1,63}+\.){1,8}(?!(?:png|jpe?g|gif|svg|webp)\b)[A-Za-z]{2,24})",
    re.ASCII,
)
# By how they begin, and the rest.
_KEY_FORMS = {
    "sk-": r"(?=[a-z_-]{0,40}+[A-Z0-9])[\w-]{20,}+",
    "[sr]k_(?:live|test)_": r"\w{16,}+",
    "(?:AKIA|ASIA)[A-Z0-9]{4}": r"[A-Z0-9]{12}\b",
    "(?:LTAI|AKID)": r"[A-Za-z0-9]{12,}+",
    "AIza": r"[\w-]{30,}+",
    "(?:gh[pousr]|github_pat|hf|npm|gsk|whsec)_": r"(?=[a-z_]{0,40}+[A-Z0-9])\w{30,}+",
    "(?:glpat|xox[abprs]|xai)-": r"(?=[a-z_-]{0,40}+[A-Z0-9])[\w-]{20,}+",
    "eyJ": r"[\w-]{8,1000}+\.[\w-]{8,}+(?:\.[\w-]++){0,3}",
}
_KNOWN_KEY = re.compile(rf"(?<![A-Za-z0-9])(?P<value>{'|'.join(map(''.join, _KEY_FORMS.items()))})", re.ASCII)
_PRIVATE_KEY = re.compile(
    r"(?P<value>-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[\w\s+/=]*+(?:-----END [A-Z ]{0,40}+-----)?)", re.ASCII
)
KEY_WORDS = ("密钥", "秘钥", "令牌")
_KEY_NAMES = "|".join(["(?:api|access|secret|private|app)[ _-]?key", "secret", "token", "bearer", *KEY_WORDS])
# It has a digit and a letter, which the words of a sentence do not.
_NAMED_KEY = re.compile(
    rf"""(?:{_KEY_NAMES})(?:[\s"'`*:：=是为]|is\b){{1,8}}+"""
    r"(?P<value>(?=[\w+/.-]{0,64}?\d)(?=[\w+/.-]{0,64}?[a-z])[\w+/-]{16,}+(?:\.[\w+/-]{8,}+)*+={0,2})",
    re.ASCII | re.IGNORECASE,
)
_PASSWORD_IN_URL = re.compile(r"://[\w.%-]{0,64}+:(?P<value>[\w.%!$&*+=~^-]{1,256}+)@", re.ASCII)
# Read backwards from the cut: a word, and the groups of digits before it.
_FRAGMENT = re.compile(r"[\w.@%+/=\\()-]*+(?: {1,2}[()-]*+\d[\d()+-]*+| -)*+", re.ASCII)
_LONGEST_FRAGMENT = 100

# For RE2. Whatever is found here has one of these, in its text as written.
HINTS = (r"(?:@|%40)", *_KEY_FORMS, "PRIVATE KEY", f"(?i:{_KEY_NAMES})", r"\[cut\]")
# The patterns for keys, each with how its matches begin, for RE2. A view without that beginning is not searched.
_KEYS = (
    (_PRIVATE_KEY, "-----BEGIN "),
    (_KNOWN_KEY, f"(?:^|[^A-Za-z0-9])(?:{'|'.join(_KEY_FORMS)})"),
    (_NAMED_KEY, rf"(?i:{_KEY_NAMES})(?:\W|(?i:is)){{1,8}}[\w+/-]{{16}}"),
    (_PASSWORD_IN_URL, "://"),
)
# A shorter view is searched sooner than RE2 is asked.
_SHORTEST_SCREENED = 200


def find_secrets(view: str) -> Iterator[Found]:
    for pattern, beginning in _KEYS:
        if len(view) < _SHORTEST_SCREENED or occurs_in(beginning, view):
            for match in pattern.finditer(view):
                yield Found(*match.span("value"), "secret", match["value"])
    for start, end in _words_with_at_sign(view):
        for match in _EMAIL.finditer(view, start, end):
            yield Found(*match.span("value"), "email", match["value"].lower().replace("%40", "@"))


def _words_with_at_sign(view: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each stretch between two spaces that has an @, plain or as in a URL."""
    marked, end = view.replace("%40", "@40"), 0
    while (sign := marked.find("@", end)) >= 0:
        start, end = marked.rfind(" ", 0, sign) + 1, marked.find(" ", sign)
        end = len(view) if end < 0 else end
        yield start, end


def find_fragments(view: str) -> Iterator[Found]:
    """Yield the word or number before each cut. Half a value has no checksum to recognise it by."""
    for cut in re.finditer(re.escape(CUT_MARK), view):
        end = cut.start()
        fragment = _FRAGMENT.match(view[max(0, end - _LONGEST_FRAGMENT) : end][::-1])
        if fragment and fragment[0]:
            yield Found(end - fragment.end(), end, "cut", fragment[0])
