"""Finds plotly.js in the installed `plotly` package, of which nothing else is used or imported."""

import gzip
import re
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

_PACKAGE = distribution("plotly")
ADDRESS = f"/static/plotly-{_PACKAGE.version}.js"
"""It changes with the library, so a browser may keep the file for good."""


def source() -> bytes:
    return Path(str(_PACKAGE.locate_file("plotly/package_data/plotly.min.js"))).read_bytes()


@cache
def compressed() -> bytes:
    return gzip.compress(source(), 6, mtime=0)


@cache
def style_ids() -> list[str]:
    """Return the ids of the style sheets for maps, which the library adds to a page that has no element of that id.

    The pages' policy would refuse them, with an error in the console.
    """
    return [found.decode() for found in re.findall(rb'if\(!document\.getElementById\("([0-9a-f]{64})"\)\)', source())]
