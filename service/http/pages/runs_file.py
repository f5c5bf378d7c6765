"""A comparison of two runs as one HTML file. It keeps clear of `rendering`, which needs the whole service."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from canaryloop.regression.diff import outline, texts
from canaryloop.regression.diff.models import Diff
from canaryloop.service.http.pages.inline_styles import inline_styles
from canaryloop.service.http.pages.texts import language

_FOLDER = Path(__file__).parent
# What the macros of `_runs.html` use, in the file and in the service alike.
HELPERS: dict[str, Any] = {"outline": outline, "texts": texts, "language": language}


def as_html(diff: Diff) -> str:
    templates = Environment(
        loader=FileSystemLoader(_FOLDER / "templates"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    return templates.get_template("runs_file.html").render(HELPERS, diff=diff, **inline_styles("runs.css"))
