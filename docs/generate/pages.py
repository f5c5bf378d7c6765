"""Puts each generated part into its page. The text above a page's marker is written by hand."""

import json
from pathlib import Path

from canaryloop.events import event_schema
from docs.generate.commands import command_sections
from docs.generate.metrics import metric_sections
from docs.generate.settings import setting_sections
from docs.generate.tables import table_sections

_DOCS = Path(__file__).parents[1]
_MARKER = "<!-- `make docs` writes the rest of this page from the source. -->\n"
_PARTS = {
    "reference/commands.md": command_sections,
    "reference/metrics.md": metric_sections,
    "reference/settings.md": setting_sections,
    "developing/tables.md": table_sections,
}


def generated_pages() -> dict[Path, str]:
    """Return the text that each page should have."""
    pages = {_DOCS / "reference/event.schema.json": json.dumps(event_schema(), indent=2, ensure_ascii=False) + "\n"}
    for name, sections in _PARTS.items():
        introduction, _ = (_DOCS / name).read_text(encoding="utf-8").split(_MARKER)
        pages[_DOCS / name] = f"{introduction}{_MARKER}\n{''.join(sections()).rstrip()}\n"
    return pages
