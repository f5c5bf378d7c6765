"""A report as one HTML file that needs nothing else."""

import base64
import hashlib
from datetime import datetime
from pathlib import Path

from markupsafe import Markup

from canaryloop.analysis.report import Report
from canaryloop.errors import InputError
from canaryloop.service.pages.advice import advise
from canaryloop.service.pages.rendering import FOLDER, fill
from canaryloop.service.pages.report import figures_of


def write_report(report: Report, path: Path, now: datetime) -> None:
    styles = "".join((FOLDER / "static" / name).read_text(encoding="utf-8") for name in ("style.css", "report.css"))
    page = fill(
        "report_file.html",
        report=report,
        figures=figures_of(report),
        advice=advise(report),
        now=now,
        styles=Markup(styles),
        styles_hash=base64.b64encode(hashlib.sha256(styles.encode()).digest()).decode(),
    )
    try:
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
