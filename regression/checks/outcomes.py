"""Builds the outcome of a check, and finds words in texts."""

import re
import unicodedata

from canaryloop.language.keywords import keyword_pattern
from canaryloop.regression.runs.models import Check, Layer


def pass_or_fail(layer: Layer, name: str, fault: str | None, score: float | None = None) -> Check:
    return Check(layer=layer, name=name, status="failed" if fault else "passed", score=score, reason=fault or "")


def not_judged(layer: Layer, name: str, reason: str) -> Check:
    return Check(layer=layer, name=name, status="not_judged", reason=reason)


def unreported(layer: Layer, name: str, field: str) -> Check:
    return not_judged(layer, name, f"The agent did not report `{field}`.")


def fold_text(text: str) -> str:
    """Return the text in a form that ignores letter case, full-width forms and runs of spaces."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def mentions(text: str, word: str) -> bool:
    """Tell whether a folded text has a folded word, as a keyword. Latin words match whole too."""
    return _search_whole(keyword_pattern(word), text, word)


def shows_value(text: str, value: str) -> bool:
    """Tell whether a folded text has a folded value. One between commas counts, since `100,200` may be two ids."""
    return value in text and _search_whole(re.escape(value), text, value)


def _search_whole(pattern: str, text: str, word: str) -> bool:
    before = "(?<![a-z0-9])" if re.match("[a-z0-9]", word) else ""
    after = "(?![a-z0-9])" if re.match("[a-z0-9]", word[-1:]) else ""
    return bool(re.search(before + pattern + after, text))
