"""The report as a table for a terminal of 80 columns."""

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from canaryloop.analysis.metrics import format_value
from canaryloop.analysis.report import Arm, MetricResult, Report
from canaryloop.service.console import counted, printable

_STATUS_STYLES = {"worse": "bold red", "better": "green", "within_margin": "green", "no_data": "dim"}
_VERDICT_STYLES = {"rollback": "bold red", "promote": "bold green"}
# Votes are self-selected, so they are read together with the share of sessions that have any.
_VOTES = ("thumbs_up", "thumbs_down", "feedback_coverage")


def print_report(report: Report) -> None:
    Console(markup=False, emoji=False, highlight=False).print(render_report(report))


def render_report(report: Report) -> RenderableType:
    measured = {
        key: metric for key, metric in report.metrics.items() if (metric.control, metric.canary) != (None, None)
    }
    unmeasured = [key for key in report.metrics if key not in measured]
    parts: list[RenderableType] = [
        _text(f"Agent {report.agent}", "bold"),
        _text(f"control {report.control}: {_size(report.arms.control)}"),
        _text(f"canary  {report.canary}: {_size(report.arms.canary)}"),
        "",
    ]
    if measured:
        parts += [_table(measured), ""]
    notes = _notes(report, measured, unmeasured)
    parts += [*notes, ""] if notes else []
    verdict = _text(f"Verdict: {report.verdict}", _VERDICT_STYLES.get(report.verdict, "bold yellow"))
    return Group(*parts, verdict, _text(report.reason))


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def _size(arm: Arm) -> str:
    size = f"{counted(arm.users, 'user')}, {counted(arm.sessions, 'session')}, {counted(arm.turns, 'turn')}"
    return f"{size} ({counted(arm.immature_sessions, 'session')} too young to count)" if arm.immature_sessions else size


def _table(metrics: dict[str, MetricResult]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=0, header_style="")
    # A number is never cut short: a long name folds first, and in a narrow terminal the others do too.
    table.add_column("Metric", overflow="fold", max_width=19)
    for heading in ("Control", "Canary", "Diff.", "Interval", "Margin"):
        table.add_column(heading, justify="right", overflow="fold")
    table.add_column("Status", overflow="fold")
    guards = [key for key in metrics if metrics[key].guard]
    votes = [key for key in _VOTES if key in metrics and key not in guards]
    others = [key for key in metrics if key not in guards + votes]
    for title, keys in (("Guards", guards), ("Other metrics", others), ("Votes", votes)):
        if keys:
            table.add_row(_text(title, "bold"))
        for key in keys:
            table.add_row(*_row(key, metrics[key]))
    return table


def _row(key: str, metric: MetricResult) -> list[Text]:
    return [
        _text(key),
        _text(format_value(metric.control, metric.unit)),
        _text(format_value(metric.canary, metric.unit)),
        _text(format_value(metric.difference, metric.unit, signed=True)),
        _text(_interval(metric)),
        _text("" if metric.margin is None else format_value(metric.margin, metric.unit, signed=True).lstrip("+")),
        _text(metric.status.replace("_", " "), _STATUS_STYLES.get(metric.status, "")),
    ]


def _interval(metric: MetricResult) -> str:
    if metric.interval is None:
        return ""
    low, high = (None if end is None else format_value(end, metric.unit, signed=True) for end in metric.interval)
    return f"{low or '-inf'} to {high or '+inf'}"


def _notes(report: Report, measured: dict[str, MetricResult], unmeasured: list[str]) -> list[Text]:
    notes = []
    if unmeasured:
        notes.append(_text(f"Unmeasured: {', '.join(unmeasured)}."))
    unknown = (report.arms.control.unknown_cost_share, report.arms.canary.unknown_cost_share)
    if "cost" in measured and any(unknown):
        control, canary = (format_value(share, "share") for share in unknown)
        notes.append(
            _text(f"Cost is unknown, and left out, for {control} of control's sessions and {canary} of the canary's.")
        )
    for warning in report.warnings:
        effect = ", blocks promotion" if warning.blocks else ""
        notes.append(_text(f"Warning ({warning.code}{effect}): {warning.message}", "yellow"))
    return notes
