"""A report as one HTML file that needs nothing else."""

from datetime import datetime
from pathlib import Path

from canaryloop.analysis.comparison.report import Report
from canaryloop.errors import InputError
from canaryloop.service.http.pages.advice import advise
from canaryloop.service.http.pages.inline_styles import inline_styles
from canaryloop.service.http.pages.rendering import fill
from canaryloop.service.http.pages.report import figures_of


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
