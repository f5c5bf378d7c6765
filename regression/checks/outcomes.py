"""What the checks share: their outcomes, and finding a word in a text."""

import re
import unicodedata
from collections.abc import Iterable

from canaryloop.regression.runs.calls import clip
from canaryloop.regression.runs.models import Check, Layer


def decided(layer: Layer, name: str, fault: str | None, score: float | None = None) -> Check:
    return Check(layer=layer, name=name, status="failed" if fault else "passed", score=score, reason=fault or "")


def not_judged(layer: Layer, name: str, reason: str) -> Check:
    return Check(layer=layer, name=name, status="not_judged", reason=reason)


def unreported(layer: Layer, name: str, field: str) -> Check:
    return not_judged(layer, name, f"The agent did not report `{field}`.")


def listed(texts: Iterable[str]) -> str:
    return clip(", ".join(f"“{text}”" for text in texts))


def folded(text: str) -> str:
    """Letter case, full-width forms and runs of spaces make no difference."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def mentions(text: str, word: str) -> bool:
    """Both are folded. Latin words and numbers count only whole: `doc-1` is not in `doc-12`. Chinese has no gaps."""
    if word not in text:
        return False
    before = "(?<![a-z0-9])" if re.match("[a-z0-9]", word) else ""
    after = "(?![a-z0-9])" if re.match("[a-z0-9]", word[-1:]) else ""
    return bool(re.search(before + re.escape(word) + after, text))
