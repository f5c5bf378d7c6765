"""Formats counts and long texts for the sentences that people read."""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def shorten(text: str, longest: int) -> str:
    """Return the text on one line of at most `longest` characters, with an ellipsis if it was cut."""
    line = " ".join(text.split())
    return line if len(line) <= longest else line[: longest - 1] + "…"
