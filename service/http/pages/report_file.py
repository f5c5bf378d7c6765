"""Writes a report as one HTML file that needs nothing else."""

from base64 import b64encode
from datetime import datetime
from pathlib import Path

from markupsafe import Markup

from canaryloop.analysis.comparison.report import Report
from canaryloop.errors import file_errors
from canaryloop.service.http.pages import chart_library
from canaryloop.service.http.pages.advice import advise
from canaryloop.service.http.pages.report import figures_of
from canaryloop.service.http.pages.templating import STATIC, policy_hash, render_standalone


def write_report(report: Report, path: Path, now: datetime) -> None:
    context = {"report": report, "figures": figures_of(report), "advice": advise(report), "now": now}
    page = render_standalone("report_file.html", "report.css", **context, charts=_chart_assets())
    with file_errors(path, "written"):
        path.write_text(page, encoding="utf-8")


def _chart_assets() -> dict[str, str]:
    """Return what draws the charts, and its hashes. The library is compressed to less than half of its size."""
    script, styles = ((STATIC / name).read_text(encoding="utf-8") for name in ("charts.js", "charts.css"))
    return {
        "script": Markup(script),
        "script_hash": policy_hash(script.encode()),
        "styles": Markup(styles),
        "styles_hash": policy_hash(styles.encode()),
        "library": b64encode(chart_library.compressed()).decode(),
        "library_hash": policy_hash(chart_library.source()),
    }
