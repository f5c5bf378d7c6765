"""Writes a report as one HTML file that needs nothing else."""

from datetime import datetime
from pathlib import Path

from canaryloop.analysis.comparison.period import Period
from canaryloop.analysis.comparison.report import Report
from canaryloop.errors import file_errors
from canaryloop.service.http.pages.advice import advise
from canaryloop.service.http.pages.report import figures_of
from canaryloop.service.http.pages.templating import render_standalone


def write_report(report: Report, period: Period, path: Path, now: datetime) -> None:
    context = {"report": report, "figures": figures_of(report), "advice": advise(report), "now": now}
    page = render_standalone("report_file.html", "report.css", period=period, **context)
    with file_errors(path, "written"):
        path.write_text(page, encoding="utf-8")
