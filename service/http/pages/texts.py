"""Filters and tests that the templates use to format text."""

import re
from datetime import UTC, datetime

import humanize

from canaryloop.review.queue.reasons import REASONS
from canaryloop.signals import BY_KEY

_LABELS = {key: each.label.lower() for key, each in (BY_KEY | REASONS).items()}


def label(name: str) -> str:
    """Return one of our own identifiers, such as a reason, as words."""
    return _LABELS.get(name, name.replace("_", " "))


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


def utc(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def ago(time: datetime, now: datetime) -> str:
    return humanize.naturaltime(now - time)


def language(text: str) -> str:
    """Return the text's `lang` attribute, without which a browser may draw Chinese in Japanese letterforms."""
    return "zh" if re.search("[\u3400-\u9fff]", text) else "en"


def is_web_address(text: str) -> bool:
    """Return whether a text that an application sent may be made a link."""
    return bool(re.fullmatch(r"https?://\S+", text, re.IGNORECASE | re.ASCII))
