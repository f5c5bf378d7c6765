"""The report as a table for a terminal of 80 columns."""

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from canaryloop.analysis.metrics import format_value
from canaryloop.analysis.report import Arm, MetricResult, Report, Segment
from canaryloop.service.terminal.tables import plain_console, plain_text
from canaryloop.text.plurals import counted

_LEAST_WIDTH = 80
_STATUS_STYLES = {
    "worse": "bold red",
    "harmed": "bold red",
    "better": "green",
    "within_margin": "green",
    "no_data": "dim",
}
_VERDICT_STYLES = {"rollback": "bold red", "promote": "bold green"}
# Votes are self-selected, so they are read together with the share of sessions that have any.
_VOTES = ("thumbs_up", "thumbs_down", "feedback_coverage")


def print_report(report: Report) -> None:
    console = plain_console()
    console.width = max(console.width, _LEAST_WIDTH)
    console.print(_render(report))


def _render(report: Report) -> RenderableType:
    measured = {
        key: metric for key, metric in report.metrics.items() if (metric.control, metric.canary) != (None, None)
    }
    unmeasured = [key for key in report.metrics if key not in measured]
    parts: list[RenderableType] = [
        plain_text(f"Agent {report.agent}", "bold"),
        plain_text(f"control {report.control}: {_size(report.arms.control)}"),
        plain_text(f"canary  {report.canary}: {_size(report.arms.canary)}"),
        "",
    ]
    guards = {key: metric for key, metric in measured.items() if metric.guard}
    votes = {key: measured[key] for key in _VOTES if key in measured and key not in guards}
    others = {key: metric for key, metric in measured.items() if key not in guards | votes}
    if guards:
        parts += [_table("Guard", guards, {}), ""]
    if others or votes:
        parts += [_table("Other metric", others, votes), ""]
    for by in dict.fromkeys(segment.by for segment in report.segments):
        parts += [_segments(by, [segment for segment in report.segments if segment.by == by]), ""]
    notes = _notes(report, measured, unmeasured)
    parts += [*notes, ""] if notes else []
    verdict = plain_text(f"Verdict: {report.verdict}", _VERDICT_STYLES.get(report.verdict, "bold yellow"))
    return Group(*parts, verdict, plain_text(report.reason))


def _size(arm: Arm) -> str:
    size = f"{counted(arm.users, 'user')}, {counted(arm.sessions, 'session')}, {counted(arm.turns, 'turn')}"
    return f"{size} ({counted(arm.immature_sessions, 'session')} too young to count)" if arm.immature_sessions else size


def _table(title: str, metrics: dict[str, MetricResult], votes: dict[str, MetricResult]) -> Table:
    guards = any(metric.guard for metric in metrics.values())
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=0)
    # Where room is short, names and statuses fold, and numbers stay whole.
    table.add_column(title, overflow="fold")
    for heading in ("Control", "Canary", "Diff.", "Interval", *(["Margin"] if guards else [])):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("Status", overflow="fold")
    for section in (metrics, votes):
        for key, metric in section.items():
            table.add_row(*_row(key, metric))
        table.add_section()
    return table


def _row(key: str, metric: MetricResult) -> list[Text]:
    numbers = [
        format_value(metric.control, metric.unit),
        format_value(metric.canary, metric.unit),
        format_value(metric.difference, metric.unit, signed=True),
        _interval(metric),
    ]
    if metric.guard:
        numbers.append(format_value(metric.margin, metric.unit, signed=True).removeprefix("+"))
    status = plain_text(metric.status.replace("_", " "), _STATUS_STYLES.get(metric.status, ""))
    return [plain_text(key), *map(plain_text, numbers), status]


def _segments(by: str, segments: list[Segment]) -> Table:
    """Each segment with the guard that stands worst in it. The rest is in --json."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=0)
    table.add_column(plain_text(f"By {by}"), overflow="fold")
    table.add_column("Users", justify="right", no_wrap=True)
    table.add_column("Worst guard", overflow="fold")
    for heading in ("Control", "Canary"):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("Status", overflow="fold")
    for segment in segments:
        users = f"{segment.arms.control.users:,} / {segment.arms.canary.users:,}"
        guards = {key: each for key, each in segment.metrics.items() if each.margin and each.interval}
        worst = ["", "", ""]
        if guards:
            key, guard = max(guards.items(), key=lambda pair: (pair[1].status == "worse", _harm_in_margins(pair[1])))
            worst = [key, format_value(guard.control, guard.unit), format_value(guard.canary, guard.unit)]
        status = "too small to judge" if segment.status == "too_small" else segment.status.replace("_", " ")
        cells = map(plain_text, [segment.value or "(none)", users, *worst])
        table.add_row(*cells, plain_text(status, _STATUS_STYLES.get(segment.status, "")))
    return table


def _harm_in_margins(guard: MetricResult) -> float:
    return (guard.difference or 0) / (guard.margin or 1) * (-1 if guard.better == "higher" else 1)


def _interval(metric: MetricResult) -> str:
    """In the unit of the difference beside it, which there is no room to repeat."""
    if metric.interval is None:
        return ""
    low, high = (
        None if end is None else format_value(end, metric.unit, signed=True).replace("$", "").partition(" ")[0]
        for end in metric.interval
    )
    return f"{low or '-inf'} to {high or '+inf'}"


def _notes(report: Report, measured: dict[str, MetricResult], unmeasured: list[str]) -> list[Text]:
    notes = []
    if unmeasured:
        notes.append(plain_text(f"Unmeasured: {', '.join(unmeasured)}."))
    unknown = (report.arms.control.unknown_cost_share, report.arms.canary.unknown_cost_share)
    if "cost" in measured and any(unknown):
        control, canary = (format_value(share, "share") for share in unknown)
        notes.append(
            plain_text(
                f"Cost is unknown, and left out, for {control} of control's sessions and {canary} of the canary's."
            )
        )
    for warning in report.warnings:
        effect = ", blocks promotion" if warning.blocks else ""
        notes.append(plain_text(f"Warning ({warning.code}{effect}): {warning.message}", "yellow"))
    return notes
