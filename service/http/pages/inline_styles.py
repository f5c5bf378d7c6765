"""The styles of a page that is written as one file."""

from base64 import b64encode
from hashlib import sha256
from pathlib import Path

from markupsafe import Markup

_STATIC = Path(__file__).with_name("static")


def inline_styles(own_sheet: str) -> dict[str, str]:
    """For the template: `styles`, and the `styles_hash` by which its policy allows them."""
    styles = "".join((_STATIC / name).read_text(encoding="utf-8") for name in ("style.css", own_sheet))
    return {"styles": Markup(styles), "styles_hash": b64encode(sha256(styles.encode()).digest()).decode()}
