"""Formats counts and users' texts for the sentences that people read."""

import unicodedata

# Control codes, format codes such as a right-to-left override, lone surrogates, and line and paragraph separators.
_UNSAFE_CATEGORIES = {"Cc", "Cf", "Cs", "Zl", "Zp"}
_NOT_XML = "\ufffe\uffff"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def printable(text: str) -> str:
    """Spell out the characters that a terminal, a browser or a parser would act on."""
    return "".join(
        ascii(each)[1:-1] if unicodedata.category(each) in _UNSAFE_CATEGORIES or each in _NOT_XML else each
        for each in text
    )


def shorten(text: str, longest: int) -> str:
    """Return the text on one line of at most `longest` characters, with an ellipsis if it was cut."""
    line = " ".join(text.split())
    return line if len(line) <= longest else line[: longest - 1] + "…"
