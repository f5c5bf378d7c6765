"""Canary against control. The first row says which rollout is in trouble, on what, how surely, and what to do."""

from grafana_foundation_sdk.builders import dashboard, table, timeseries
from grafana_foundation_sdk.models import dashboard as model

from canaryloop.monitoring import catalogue as named
from canaryloop.monitoring.catalogue import Series
from deploy.grafana.parts import (
    Column,
    board,
    cell,
    choice,
    coloured,
    graph,
    health,
    link,
    links_to,
    listing,
    rollout_choice,
    styled,
)
from deploy.grafana.queries import gauge, labelled, select

_ROLLOUT, _GUARD = "rollout, agent", "rollout, metric"
_TO_PAGE = links_to("The rollout's page", f"/rollouts/{cell('rollout')}")
_TINY = model.DashboardRangeMapOptions(from_val=0, to=0.0001, result=model.ValueMappingResult("< 0.0001"))
_P_VALUE = {"decimals": 4, "mappings": [model.RangeMap(_TINY)]}
_STATUSES = {
    "watching": ("watching", "transparent"),
    "no_data": ("no data", "transparent"),
    "better": ("better", "green"),
    "within_margin": ("within margin", "green"),
    "undecided": ("undecided", "blue"),
    "worse": ("PROVEN WORSE", "red"),
    "late": ("WORSE LATELY", "red"),
}


def build() -> dashboard.Dashboard:
    return (
        board("rollouts", "rollouts", "Canary against control, for each open rollout.", "24h")
        .with_variable(rollout_choice())
        .with_variable(choice("guard", "Guard", select(named.ROLLOUT_MARGIN), "metric"))
        .with_panel(_what_to_do())
        .with_panel(health(6))
        .with_panel(_guards())
        .with_panel(_warnings())
        .with_row(dashboard.Row("Rollout $rollout").repeat("rollout"))
        .with_panel(_interval())
        .with_panel(_values())
        .with_panel(
            graph(
                "Users",
                "Users of mature sessions. There is no verdict on fewer than 20 a version.",
                "short",
                {"{{arm}} {{version}}": gauge(named.ROLLOUT_USERS)},
                24,
            )
        )
    )


def _verdict(name: str) -> str:
    return gauge(named.ROLLOUT_VERDICT, f'verdict="{name}"', by=_ROLLOUT) + " == 1"


def _status(*matchers: str) -> str:
    return gauge(named.ROLLOUT_STATUS, 'guard="true"', *matchers, by=_GUARD)


def _watched() -> str:
    return gauge(named.ROLLOUT_WATCHED, by=_GUARD)


def _what_to_do() -> table.Panel:
    blocked = gauge(named.ROLLOUT_WARNING, 'blocks="true"', by=_ROLLOUT)
    by_hand = gauge(named.ROLLOUT_BY_HAND) + " == 1"
    harmed_segment = gauge(named.ROLLOUT_WARNING, 'code="segment_harm"', by=_ROLLOUT)
    wrong_name = gauge(named.ROLLOUT_WARNING, 'code=~"unknown_agent|unknown_control|no_match"', by=_ROLLOUT)
    worse = _status('status="worse"')
    # The first that holds is shown, and rows are sorted in this order too.
    states = [
        (_verdict("rollback"), "ROLL BACK: send its traffic to control", "red"),
        (gauge(named.ROLLOUT_HIDDEN_ROLLBACK) + " == 1", "HIDDEN ROLLBACK: check the decision by hand", "red"),
        (gauge(named.ROLLOUT_STALE) + " == 1", "STALE: hold traffic, check canaryloop", "orange"),
        (f"{by_hand} and {_verdict('promote')}", "Promoted by hand: watch the guards", "purple"),
        (by_hand, "Held by hand: see its page", "purple"),
        (wrong_name, "NO SUCH TRAFFIC: check the names and filter", "orange"),
        (_verdict("inconclusive"), "INCONCLUSIVE: decide by hand", "orange"),
        (harmed_segment, "SEGMENT HARMED: read its sessions first", "orange"),
        (blocked, "BLOCKED: mend the warning", "orange"),
        (f"{_verdict('wait')} and on (rollout) {worse}", "WORSE: give it no more traffic for now", "orange"),
        (gauge(named.ROLLOUT_LACKS_EVIDENCE) + " == 1", "NO EVIDENCE: send outcomes or feedback", "orange"),
        (_verdict("wait"), "Wait: nothing to do yet", "blue"),
        (_verdict("promote"), "Promote", "green"),
    ]
    ranked = dict(zip(range(len(states), 0, -1), states, strict=True))
    action = " or ".join(f"{rank} * ({query})" for rank, (query, _, _) in ranked.items())
    shown = coloured({rank: (text, colour) for rank, (_, text, colour) in ranked.items()})
    margins = f"{gauge(named.ROLLOUT_DIFFERENCE, by=_GUARD)} / {gauge(named.ROLLOUT_MARGIN, by=_GUARD)}"
    harmed = f"{worse} and {margins} > 1"
    surest = " or on (rollout) ".join(
        f"bottomk by (rollout) (1, {gauge(named.ROLLOUT_P_VALUE)} and on ({_GUARD}) ({among}))"
        for among in (f"{harmed} unless {_watched()}", harmed, worse)
    )
    none = labelled(f"NaN * {gauge(named.ROLLOUT_INFO, by=_ROLLOUT)}", "metric", "none")
    no_number = model.DashboardSpecialValueMapOptions(model.SpecialValueMatch.NA_N, model.ValueMappingResult("-"))
    to_sessions = f"/review?view=open&agent={cell('agent')}&version={cell('canary')}"
    return listing(
        "What to do",
        "The gravest first. Of the guards that are proven worse, the surest is named, with those past their margin "
        "first and watched ones last. Its p-value holds however often it is read. Click a rollout for its page, or a "
        "canary for its failing sessions.",
        ["rollout", "What to do", "metric", "p-value", "canary", "control", "agent", "Canary's users"],
        [
            Column("What to do", action, {**shown, **_TO_PAGE, "custom.width": 320}),
            Column("Open", gauge(named.ROLLOUT_INFO)),
            Column(
                "p-value",
                f"{surest} or on (rollout) {none}",
                _P_VALUE | {"mappings": [*_P_VALUE["mappings"], model.SpecialValueMap(no_number)]},
            ),
            Column("Canary's users", gauge(named.ROLLOUT_USERS, 'arm="canary"', by=_ROLLOUT)),
        ],
        {
            "rollout": _TO_PAGE,
            "metric": {"displayName": "Proven worse on"},
            "canary": links_to("The canary's failing sessions", to_sessions),
        },
        (21, 6),
        greatest_first="What to do",
    ).no_value("-")


def _in_points(series: Series, *matchers: str) -> str:
    """Shares are multiplied by 100, since one column or axis has no unit that fits every guard."""
    shares, others = (gauge(series, *matchers, f'unit{is_}"ratio"', by=f"{_GUARD}, unit") for is_ in ("=", "!="))
    return f"({labelled(f'100 * {shares}', 'unit', '% points')} or {others})"


def _guards() -> table.Panel:
    def of_guards(title: str, series: Series, *matchers: str) -> Column:
        return Column(title, f"{_in_points(series, *matchers)} and on ({_GUARD}) {_status()}")

    def of_version(arm: str) -> Column:
        since_onset, overall = (
            _in_points(series, f'arm="{arm}"') for series in (named.ROLLOUT_ONSET_VALUE, named.ROLLOUT_VALUE)
        )
        return Column(arm.title(), f"({since_onset} or {overall}) and on ({_GUARD}) {_status()}")

    # Where two hold for a guard, the first is shown.
    undecided = _status('status="undecided"')
    holds = {
        "watching": f"({undecided} and {_watched()})",
        "late": f"({_status()} and {gauge(named.ROLLOUT_ONSET, by=_GUARD)})",
    }
    holds |= {name: _status(f'status="{name}"') for name in _STATUSES if name not in holds}
    ranks = " or ".join(f"{list(_STATUSES).index(name)} * {query}" for name, query in holds.items())
    columns = [
        Column("Status", ranks, coloured(dict(enumerate(_STATUSES.values())))),
        of_version("control"),
        of_version("canary"),
        of_guards("Difference", named.ROLLOUT_DIFFERENCE),
        of_guards("From", named.ROLLOUT_INTERVAL, 'bound="lower"'),
        of_guards("To", named.ROLLOUT_INTERVAL, 'bound="upper"'),
        of_guards("Margin", named.ROLLOUT_MARGIN),
        Column("p-value", f"{gauge(named.ROLLOUT_P_VALUE, by=_GUARD)} and {_status()}", _P_VALUE),
    ]
    return listing(
        "Guards",
        "Canary minus control, with its interval and the worst difference that is tolerated. An open end is empty. "
        "A promotion does not wait for a guard that reads watching. For one that is worse lately, every figure is of "
        "the time since its harm began.",
        ["rollout", "metric", *(each.title for each in columns), "unit"],
        columns,
        {"rollout": _TO_PAGE},
        (18, 9),
        greatest_first="Status",
    ).min_width(80)


def _warnings() -> table.Panel:
    blocking, others = (gauge(named.ROLLOUT_WARNING, f'blocks{is_}"true"', by="rollout, code") for is_ in ("=", "!="))
    none = labelled(gauge(named.ROLLOUT_INFO, by="rollout"), "code", "none")
    effects = coloured({2: ("BLOCKS", "orange"), 1: ("informs", "blue"), 0: ("-", "transparent")})
    return listing(
        "Warnings",
        "The rollout's page has each warning's message, which says what to do.",
        ["rollout", "code", "Effect"],
        [Column("Effect", f"2 * {blocking} or {others} or on (rollout) 0 * {none}", effects)],
        {"rollout": _TO_PAGE},
        (6, 9),
        greatest_first="Effect",
    ).min_width(80)


def _interval() -> timeseries.Panel:
    guard = 'metric=~"$guard"'
    edge = {"color": {"mode": "fixed", "fixedColor": "blue"}, "custom.lineWidth": 1}
    dashed = {"custom.lineStyle": {"fill": "dash", "dash": [10, 10]}, "color": {"mode": "fixed", "fixedColor": "red"}}
    panel = graph(
        "$guard: canary minus control",
        "The band is the interval, and the dashed line the margin. Safe: the band is wholly on zero's side of the "
        "margin. Harmed: the band leaves out zero, and the thick line is past the margin. A promotion does not wait "
        "for a watched guard to be safe.",
        "none",
        {
            "difference, in {{unit}}": _in_points(named.ROLLOUT_DIFFERENCE, guard),
            "upper": _in_points(named.ROLLOUT_INTERVAL, guard, 'bound="upper"'),
            "lower": _in_points(named.ROLLOUT_INTERVAL, guard, 'bound="lower"'),
            "margin": _in_points(named.ROLLOUT_MARGIN, guard),
        },
    )
    return _for_each_guard(
        panel.line_width(2)
        .axis_centered_zero(True)
        .override_by_query("A", styled(edge | {"custom.lineWidth": 3}))
        .override_by_name("upper", styled(edge | {"custom.fillBelowTo": "lower", "custom.fillOpacity": 20}))
        .override_by_name("lower", styled(edge))
        .override_by_name("margin", styled(dashed))
    )


def _values() -> timeseries.Panel:
    lines = {
        f"{arm}, in {{{{unit}}}}": _in_points(named.ROLLOUT_VALUE, 'metric=~"$guard"', f'arm="{arm}"')
        for arm in ("canary", "control")
    }
    panel = graph("$guard: each version", "Plain values since the rollout began. Control is dashed.", "none", lines)
    return _for_each_guard(
        panel.override_by_query("B", styled({"custom.lineStyle": {"fill": "dash", "dash": [10, 10]}}))
    )


def _for_each_guard(panel: timeseries.Panel) -> timeseries.Panel:
    to_page = link("The rollout's page", "/rollouts/${__field.labels.rollout:percentencode}")
    return panel.span(24).repeat("guard").repeat_direction("h").max_per_row(6).data_links([to_page])
