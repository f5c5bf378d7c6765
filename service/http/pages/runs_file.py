"""Renders a comparison of two runs as one HTML file that needs nothing else."""

from typing import Any

from canaryloop.regression.diff import outline, texts
from canaryloop.regression.diff.models import Diff
from canaryloop.service.http.pages.templating import render_standalone
from canaryloop.service.http.pages.texts import language

# What the macros of `_runs.html` use, in the file and in the service alike.
HELPERS: dict[str, Any] = {"outline": outline, "texts": texts, "language": language}


def as_html(diff: Diff) -> str:
    return render_standalone("runs_file.html", "runs.css", diff=diff, **HELPERS)
