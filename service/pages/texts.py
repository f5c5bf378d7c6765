"""Small forms of text that the templates need."""

import re
from datetime import UTC, datetime

import humanize

_LABELS = {"reask": "re-ask", "sample": "random sample", "thumbs_down": "thumbs-down", "thumbs_up": "thumbs-up"}


def label(name: str) -> str:
    """One of our own names, such as a reason, as words."""
    return _LABELS.get(name, name.replace("_", " "))


def percent(share: float) -> str:
    """A share that someone chose, with no more digits than they gave."""
    return f"{share * 100:g}%"


def utc(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def ago(time: datetime, now: datetime) -> str:
    return humanize.naturaltime(now - time)


def language(text: str) -> str:
    """For a `lang` attribute. Without it, a browser may draw Chinese in Japanese letterforms."""
    return "zh" if re.search("[\u3400-\u9fff]", text) else "en"


def is_web_address(text: str) -> bool:
    """Whether a text that an application sent may be made a link."""
    return bool(re.fullmatch(r"https?://\S+", text, re.IGNORECASE | re.ASCII))
