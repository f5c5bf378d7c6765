"""A plan for a terminal of 80 columns: the conclusions, the table, and what they rest on."""

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table

from canaryloop.analysis.metrics.definitions import format_value, metric_named
from canaryloop.analysis.planning.result import Forecast, ForecastPoint, Plan, PlannedTraffic
from canaryloop.analysis.planning.sentences import amount, canary_name, chance, duration, percent, rounded
from canaryloop.service.cli.terminal.tables import plain_console, plain_text

_LEGEND = "By when half of rollouts have a verdict (and 90%). A dash is past the deadline."


def print_plan(plan: Plan) -> None:
    console = plain_console()
    console.width = max(console.width, 80)
    console.print(_render(plan))


def _render(plan: Plan) -> RenderableType:
    parts: list[RenderableType] = [plain_text(sentence) for sentence in plan.summary]
    if any(each.median for each in plan.forecasts):
        parts += ["", _table("Canary", plan.forecasts), plain_text(_LEGEND, "dim")]
    elif plan.too_small and plan.too_small.by_session and any(each.median for each in plan.too_small.by_session):
        title = f"By session, {percent(plan.too_small.session_share)}"
        parts += ["", _table(title, plan.too_small.by_session), plain_text(_LEGEND, "dim")]
    if plan.traffic:
        parts += ["", *(plain_text(line, "dim") for line in _assumptions(plan, plan.traffic))]
    return Group(*parts, *(plain_text(note, "yellow") for note in plan.notes))


def _table(title: str, forecasts: list[Forecast]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=0)
    table.add_column(title, overflow="fold")
    table.add_column("Verdict", no_wrap=True)
    for heading in ("Canary users", "All users", "Time"):
        table.add_column(heading, justify="right")
    for each in forecasts:
        verdict, runs = max(("promote", each.promoted), ("rollback", each.rolled_back), key=lambda pair: pair[1])
        half, most = _cells(each.median), _cells(each.p90)
        cells = [f"{one} ({other})" for one, other in zip(half, most, strict=True)] if each.median else half
        # An equal canary that cannot be promoted is not thereby headed for a rollback.
        likely = runs >= 0.01 and (each.metric is not None or verdict == "promote")
        outcome = f"{verdict} {chance(runs)}" if likely else "none"
        table.add_row(*map(plain_text, [canary_name(each), outcome, *cells]))
    return table


def _cells(point: ForecastPoint | None) -> list[str]:
    if point is None:
        return ["-", "-", "-"]
    number, unit = duration(point.days).split()
    return [rounded(point.canary_users), rounded(point.users), number + unit[0]]


def _assumptions(plan: Plan, traffic: PlannedTraffic) -> list[str]:
    source = f"Traffic of {plan.agent}, over {duration(traffic.measured_days)}" if traffic.measured_days else "Traffic"
    population = f" of {traffic.population:,}" if traffic.population else ""
    harmed = {each.metric for each in plan.forecasts}
    # The signs of failure are many, so they are only named unless they were asked about.
    signs = [
        key
        for key, guard in plan.guards.items()
        if guard.watched and metric_named(key).least_margin and key not in harmed
    ]
    guards = {key: guard for key, guard in plan.guards.items() if key not in signs}
    levels = ", ".join(
        f"{key} {format_value(guard.baseline, guard.unit)}"
        for key, guard in guards.items()
        if guard.baseline is not None
    )
    spreads = ", ".join(f"{key} {guard.spread:.2g}" for key, guard in guards.items() if guard.spread is not None)
    margins = ", ".join(f"{key} {amount(key, guard.margin)}" for key, guard in guards.items())
    return [
        f"{source}: {traffic.users_per_day:,.0f} users a day{population}, {traffic.returning:.0%} returning, "
        f"{traffic.sessions_per_user:.1f} sessions each, {traffic.turns_per_session:.1f} turns a session.",
        _labelled({"Baselines": levels, "Spreads": spreads}),
        _labelled({"Margins": margins, "Also watched": ", ".join(signs)})
        + f" Alpha {percent(plan.alpha)}, deadline {duration(plan.deadline_days)}.",
    ]


def _labelled(texts: dict[str, str]) -> str:
    return " ".join(f"{label}: {text}." for label, text in texts.items() if text)
