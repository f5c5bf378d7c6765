"""Puts each generated part into its page. The text above a page's marker is written by hand."""

import json
from pathlib import Path

from canaryloop.events import event_schema
from docs.generate.commands import command_sections
from docs.generate.metrics import metric_sections
from docs.generate.settings import setting_sections

_REFERENCE = Path(__file__).parents[1] / "reference"
_MARKER = "<!-- `make docs` writes the rest of this page from the source. -->\n"
_PARTS = {"commands.md": command_sections, "metrics.md": metric_sections, "settings.md": setting_sections}


def generated_pages() -> dict[Path, str]:
    """Return the text that each page should have."""
    pages = {_REFERENCE / "event.schema.json": json.dumps(event_schema(), indent=2, ensure_ascii=False) + "\n"}
    for name, sections in _PARTS.items():
        introduction, _ = (_REFERENCE / name).read_text(encoding="utf-8").split(_MARKER)
        pages[_REFERENCE / name] = f"{introduction}{_MARKER}\n{''.join(sections()).rstrip()}\n"
    return pages
