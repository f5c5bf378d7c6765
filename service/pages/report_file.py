"""A report as one HTML file that needs nothing else."""

from datetime import datetime
from pathlib import Path

from canaryloop.analysis.report import Report
from canaryloop.errors import InputError
from canaryloop.service.pages.advice import advise
from canaryloop.service.pages.inline_styles import inline_styles
from canaryloop.service.pages.rendering import fill
from canaryloop.service.pages.report import figures_of


def write_report(report: Report, path: Path, now: datetime) -> None:
    page = fill(
        "report_file.html",
        report=report,
        figures=figures_of(report),
        advice=advise(report),
        now=now,
        **inline_styles("report.css"),
    )
    try:
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
