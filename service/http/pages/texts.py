"""Filters and tests that the templates use to format text."""

import json
import re
from datetime import datetime

import humanize

from canaryloop.review.queue.reasons import REASONS
from canaryloop.signals import BY_KEY

_LABELS = {key: each.label.lower() for key, each in (BY_KEY | REASONS).items()}
_FIELD_LABELS = {
    "expected": "Expectation",
    "expected.answer": "Answer",
    "expected.include": "Must include",
    "expected.exclude": "Must not include",
    "expected.reference_sql": "Reference SQL",
    "expected_tools": "Must call",
    "forbidden_tools": "Must not call",
    "provenance": "Origin",
}


def label(name: str) -> str:
    """Return one of our own identifiers, such as a reason, as words."""
    return _LABELS.get(name, name.replace("_", " "))


def field_label(name: str) -> str:
    """Return the name that the form gives to a field of a case, or to a part of its expectation."""
    return _FIELD_LABELS.get(name) or name.removeprefix("expected.").replace("_", " ").capitalize()


def field_lines(value: object) -> list[str]:
    """Return a field's JSON value as texts to show one below another: one for each item or part that it has."""
    if isinstance(value, dict):
        return [f"{name}: {_as_text(part)}" for name, part in value.items() if part not in (None, [])]
    return [_as_text(each) for each in (value if isinstance(value, list) else [value]) if each is not None]


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def because(reason: str) -> str:
    """Return the end of a sentence that begins "Queued because"."""
    return REASONS[reason].because


def tone(kind: str) -> str:
    """Return the style of a reaction's badge. A score, which is no signal, has none."""
    if (signal := BY_KEY.get(kind)) is None:
        return ""
    return "good" if signal.better == "higher" else "warn" if signal.supplies else "bad"


def is_sql(kind: str) -> bool:
    return kind in BY_KEY and BY_KEY[kind].supplies == "sql"


def percent(share: float) -> str:
    """Format a share that someone chose, with no more digits than they gave."""
    return f"{share * 100:g}%"


def ago(time: datetime, now: datetime) -> str:
    return humanize.naturaltime(now - time)


def language(text: str) -> str:
    """Return the text's `lang` attribute, without which a browser may draw Chinese in Japanese letterforms."""
    return "zh" if re.search("[\u3400-\u9fff]", text) else "en"


def is_web_address(text: str) -> bool:
    """Return whether a text that an application sent may be made a link."""
    return bool(re.fullmatch(r"https?://\S+", text, re.IGNORECASE | re.ASCII))
