"""Fits outside text into the reason of a check."""

from collections.abc import Iterable

from canaryloop.regression.runs.secrets import environment_secrets, hide


def clip(text: str, length: int = 400) -> str:
    """Return the text as one short, valid line. Secrets are hidden first, since half of one would not be found."""
    line = " ".join(hide(text, environment_secrets()).encode(errors="replace").decode().split())
    return line if len(line) <= length else f"{line[:length]}…"


def quoted(texts: Iterable[str]) -> str:
    return clip(", ".join(f"“{text}”" for text in texts))
