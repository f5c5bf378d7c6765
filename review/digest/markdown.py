"""Renders the digest as Markdown, to be pasted into a chat, a wiki or an issue."""

import unicodedata
from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from canaryloop.review.code_spans import escape_pipes, fence_for
from canaryloop.review.digest.models import Digest
from canaryloop.review.digest.outline import Quote, headlines_of, period_of, sections_of


def as_markdown(digest: Digest) -> str:
    environment = Environment(trim_blocks=True, lstrip_blocks=True, undefined=StrictUndefined)
    environment.filters["cell"] = _cell
    template = environment.from_string((files("canaryloop.review.digest") / "digest.md").read_text(encoding="utf-8"))
    return template.render(
        week=digest.week,
        agent=digest.agent and _code_span(Quote(digest.agent)),
        period=period_of(digest),
        headlines=headlines_of(digest),
        sections=sections_of(digest),
    )


def _cell(content: str | Quote) -> str:
    return content if isinstance(content, str) else escape_pipes(_code_span(content))


def _code_span(quote: Quote) -> str:
    text = "".join(ascii(each)[1:-1] if unicodedata.category(each) in ("Cc", "Cf") else each for each in quote.excerpt)
    fence = fence_for(text)
    return f"{fence} {text} {fence}" if "`" in text or text.endswith("\\") else f"`{text}`"
