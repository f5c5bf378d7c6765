"""The report as a table for a terminal of 80 columns."""

from collections.abc import Iterable

from rich import box
from rich.cells import cell_len
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from canaryloop.analysis.comparison.guard_ranking import (
    ADJUSTED,
    describe_span,
    is_quiet,
    shown_status,
    shown_values,
    worst_first,
    worst_guard,
)
from canaryloop.analysis.comparison.report import Arm, MetricResult, Report, Segment
from canaryloop.analysis.metrics.definitions import METRICS, format_value
from canaryloop.analysis.sessions.where import describe_where
from canaryloop.phrases import counted
from canaryloop.service.cli.terminal.tables import plain_console, plain_text

_LEAST_WIDTH = 80
_LONGEST_KEY = max(len(metric.key) for metric in METRICS)
_STATUS_STYLES = {
    "worse": "bold red",
    "harmed": "bold red",
    "looks_worse": "yellow",
    "better": "green",
    "within_margin": "green",
    "no_data": "dim",
    "not_compared": "dim",
    "watching": "dim",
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
        *([plain_text(f"Only where {describe_where(report.where)}.")] if report.where else []),
        "",
    ]
    guards = {key: metric for key, metric in measured.items() if metric.guard and not metric.watched}
    concerns = {key: each for key, each in worst_first(measured).items() if each.watched and not is_quiet(each)}
    watched = concerns | {key: metric for key, metric in measured.items() if metric.watched}
    votes = {key: measured[key] for key in _VOTES if key in measured and not measured[key].guard}
    others = {key: metric for key, metric in measured.items() if not metric.guard and key not in votes}
    basis = report.completion_basis and report.completion_basis.description
    if guards:
        parts += [*_table("Guard", guards), ""]
    if basis and basis not in report.reason:
        parts += [plain_text(basis), ""]
    if watched:
        meaning = plain_text("A watched guard can roll back. A promotion needs no proof of it.", "dim")
        parts += [*_table("Watched guard", watched), meaning, ""]
    if others or votes:
        parts += [*_table("Other metric", others, votes), ""]
    for by in dict.fromkeys(segment.by for segment in report.segments):
        parts += [*_segments(by, [segment for segment in report.segments if segment.by == by]), ""]
    notes = _notes(report, measured, unmeasured)
    parts += [*notes, ""] if notes else []
    verdict = plain_text(f"Verdict: {report.verdict}", _VERDICT_STYLES.get(report.verdict, "bold yellow"))
    return Group(*parts, verdict, plain_text(report.reason))


def _size(arm: Arm) -> str:
    size = f"{counted(arm.users, 'user')}, {counted(arm.sessions, 'session')}, {counted(arm.turns, 'turn')}"
    return f"{size} ({counted(arm.immature_sessions, 'session')} too young to count)" if arm.immature_sessions else size


def _table(title: str, *sections: dict[str, MetricResult]) -> list[RenderableType]:
    """Return a table of metrics, and a line for each that counts only a part of the traffic."""
    metrics = {key: metric for section in sections for key, metric in section.items()}
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=0)
    # Where room is short, intervals and statuses wrap between their words.
    table.add_column(title, overflow="fold", no_wrap=_fit_whole(metrics))
    for heading in ("Control", "Canary", "Diff."):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("Interval", justify="right", overflow="fold")
    if any(metric.guard for metric in metrics.values()):
        table.add_column("Margin", justify="right", no_wrap=True)
    table.add_column("Status", overflow="fold")
    for section in sections:
        for key, metric in section.items():
            table.add_row(*_row(key, metric))
        table.add_section()
    return [table, *(line for key, metric in metrics.items() for line in _span(key, metric))]


def _fit_whole(keys: Iterable[str]) -> bool:
    """Return whether there is room for these names. Only a score's can be so long that it has to fold."""
    return all(cell_len(key) <= _LONGEST_KEY for key in keys)


def _row(key: str, metric: MetricResult) -> list[Text]:
    numbers = [*_values(metric), format_value(metric.difference, metric.unit, signed=True), _interval(metric)]
    if metric.guard:
        numbers.append(format_value(metric.margin, metric.unit, signed=True).removeprefix("+"))
    status = shown_status(metric)
    return [
        plain_text(key),
        *map(plain_text, numbers),
        plain_text(status.replace("_", " "), _STATUS_STYLES.get(status, "")),
    ]


def _values(metric: MetricResult) -> list[str]:
    values = shown_values(metric)
    return [format_value(values.control, metric.unit), format_value(values.canary, metric.unit)]


def _span(name: str, metric: MetricResult) -> list[Text]:
    """Return a line that says from when a row's figures count, or none if they cover all of the traffic."""
    if metric.onset:
        control, canary = (format_value(value, metric.unit) for value in (metric.control, metric.canary))
        overall = f"Over all traffic, the canary has {canary} against {control}."
        return [plain_text(f"{name} is shown {describe_span(metric)}, when its harm began. {overall}")]
    return [plain_text(f"{name} is {describe_span(metric)}.")] if metric.tested_since else []


def _segments(by: str, segments: list[Segment]) -> list[RenderableType]:
    """Return a table of each segment with its worst guard. The other metrics are in --json."""
    worst = [worst_guard({key: each for key, each in segment.metrics.items() if each.interval}) for segment in segments]
    table, spans = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=0), []
    table.add_column(plain_text(f"By {by}"), overflow="fold")
    table.add_column("Users", justify="right", no_wrap=True)
    table.add_column("Worst guard", overflow="fold", no_wrap=_fit_whole(filter(None, worst)))
    for heading in ("Control", "Canary"):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("Status", overflow="fold")
    for segment, key in zip(segments, worst, strict=True):
        value, users = segment.value or "(none)", f"{segment.arms.control.users:,} / {segment.arms.canary.users:,}"
        status = "too small to judge" if segment.status == "too_small" else segment.status.replace("_", " ")
        cells = map(plain_text, [value, users, *([key, *_values(segment.metrics[key])] if key else ["", "", ""])])
        table.add_row(*cells, plain_text(status, _STATUS_STYLES.get(segment.status, "")))
        if key and segment.metrics[key].onset:
            spans += _span(f"In {value}, {key}", segment.metrics[key])
    return [table, *spans]


def _interval(metric: MetricResult) -> str:
    """Format the interval without its unit, which the difference beside it shows."""
    if metric.interval is None:
        return ""
    low, high = (
        None if end is None else format_value(end, metric.unit, signed=True).replace("$", "").partition(" ")[0]
        for end in metric.interval
    )
    return f"{low or '-inf'} to {high or '+inf'}"


def _notes(report: Report, measured: dict[str, MetricResult], unmeasured: list[str]) -> list[Text]:
    notes = [plain_text(ADJUSTED)] if any(each.difference is not None for each in measured.values()) else []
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
