"""What the dashboards share: variables, links and kinds of panel."""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import Any, NamedTuple

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.common import (
    BigValueColorMode,
    BigValueGraphMode,
    DataSourceRef,
    LegendDisplayMode,
    LegendPlacement,
    TooltipDisplayMode,
)
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from canaryloop.monitoring import catalogue as named
from deploy.grafana.queries import NAMESPACE, gauge

SOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")
SERVICE = "${service_url:raw}"
DEFAULT_SERVICE = "http://127.0.0.1:8470"
# A rollout may name an agent that has sent nothing yet.
_WITH_AGENTS = "|".join(each.name for each in (named.AGENT_ORPHANS, named.ROLLOUT_INFO, named.REVIEW_ITEMS))

Properties = Mapping[str, Any]


class Column(NamedTuple):
    title: str
    query: str
    properties: Properties | None = None


def board(name: str, title: str, description: str, since: str) -> dashboard.Dashboard:
    # With no such label the variable is empty, and that matches the series that have none.
    namespace = (
        dashboard.QueryVariable("namespace")
        .label("Namespace")
        .description("The installation, on Kubernetes. Empty elsewhere.")
        .datasource(SOURCE)
        .query(f"label_values({named.STORE_UP.name}, namespace)")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
    )
    service = (
        dashboard.TextBoxVariable("service_url")
        .label("canaryloop's address")
        .description("Where your browser reaches the service, with no slash at the end. Links use it.")
        .default_value(DEFAULT_SERVICE)
        .current(model.VariableOption(text=DEFAULT_SERVICE, value=DEFAULT_SERVICE))
    )
    siblings = dashboard.DashboardLink("Dashboards").type(model.DashboardLinkType.DASHBOARDS).tags(["canaryloop"])
    return (
        dashboard.Dashboard(f"canaryloop: {title}")
        .uid(f"canaryloop-{name}")
        .description(description)
        .tags(["canaryloop"])
        .readonly()
        .refresh("30s")
        .time(f"now-{since}", "now")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(service)
        .with_variable(namespace)
        .with_variable(choice("agent", "Agent", f'{{__name__=~"{_WITH_AGENTS}", {NAMESPACE}}}').all_value(".*"))
        .link(siblings.include_vars(True).keep_time(True))
        .link(link("Overview", "/"))
        .link(link("Review", "/review"))
    )


def choice(name: str, title: str, selector: str, label: str | None = None) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(name)
        .label(title)
        .datasource(SOURCE)
        .query(f"label_values({selector}, {label or name})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
        .multi(True)
        .include_all(True)
        .current(model.VariableOption(text="All", value="$__all"))
    )


def rollout_choice() -> dashboard.QueryVariable:
    """All means any, so that a rollout which begins while the dashboard is open gets into its tables."""
    return choice("rollout", "Rollout", f'{named.ROLLOUT_INFO.name}{{{NAMESPACE}, agent=~"$agent"}}').all_value(".*")


def link(title: str, path: str) -> dashboard.DashboardLink:
    return dashboard.DashboardLink(title).type(model.DashboardLinkType.LINK).url(SERVICE + path).target_blank(True)


def cell(column: str) -> str:
    """In a table's link, the value that the row has in that column."""
    return f"${{__data.fields.{column}:percentencode}}"


def links_to(title: str, path: str) -> Properties:
    return {"links": [link(title, path).build()]}


def words(by_value: Mapping[Any, tuple[str, str]]) -> list[model.ValueMap]:
    """Shows each value as a text and a colour, so that nothing rests on the colour alone."""
    options = {str(value): model.ValueMappingResult(text, colour) for value, (text, colour) in by_value.items()}
    return [model.ValueMap(options)]


def coloured(by_value: Mapping[Any, tuple[str, str]]) -> Properties:
    return {"mappings": words(by_value), "custom.cellOptions": {"type": "color-background"}}


def styled(properties: Properties) -> list[model.DynamicConfigValue]:
    return [model.DynamicConfigValue(name, value) for name, value in properties.items()]


def graph(title: str, description: str, unit: str, lines: Mapping[str, str], width: int = 8) -> timeseries.Panel:
    """`lines` has each query under its legend."""
    legend = common.VizLegendOptions().show_legend(True).display_mode(LegendDisplayMode.LIST)
    targets = [_target(place, query).legend_format(name).range() for place, (name, query) in enumerate(lines.items())]
    return (
        _panel(timeseries.Panel(), title, description, width, 8)
        .unit(unit)
        .color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.PALETTE_CLASSIC))
        .legend(legend.placement(LegendPlacement.BOTTOM))
        .tooltip(common.VizTooltipOptions().mode(TooltipDisplayMode.MULTI))
        .targets(targets)
    )


def listing(
    title: str,
    description: str,
    order: Sequence[str],
    columns: Sequence[Column],
    labels: Mapping[str, Properties],
    size: tuple[int, int],
    greatest_first: str,
) -> table.Panel:
    """A row for each set of the labels that all queries share. `order` names the columns shown, by label or title."""
    fields = {each.title: f"Value #{ascii_uppercase[place]}" for place, each in enumerate(columns)}
    if len(columns) == 1:
        fields = {columns[0].title: "Value"}
    organize = {
        "excludeByName": {"Time": True} | {field: True for name, field in fields.items() if name not in order},
        "indexByName": {fields.get(name, name): place for place, name in enumerate(order)},
        "renameByName": {field: name for name, field in fields.items()},
    }
    first = {"sort": [{"field": fields[greatest_first], "desc": True}]}
    panel = (
        _panel(table.Panel(), title, description, *size)
        .targets(
            [_target(place, each.query).instant().format(PromQueryFormat.TABLE) for place, each in enumerate(columns)]
        )
        .thresholds(_no_colour())
        .with_transformation(model.DataTransformerConfig("merge", options={}))
        .with_transformation(model.DataTransformerConfig("sortBy", options=first))
        .with_transformation(model.DataTransformerConfig("organize", options=organize))
    )
    for name, properties in ({each.title: each.properties for each in columns} | dict(labels)).items():
        if properties:
            panel.override_by_name(name, styled(properties))
    return panel


def health(height: int) -> stat.Panel:
    """Beside a table, so that an empty one is not read as good news."""
    up = f"min({gauge(named.STORE_UP, by='instance')})"
    current = f"({gauge(named.OVERVIEW_STALE)} == bool 0)"
    states = {-1: ("NOT SCRAPED", "red"), 0: ("NO CLICKHOUSE", "red"), 1: ("Stale", "orange"), 2: ("Live", "green")}
    return (
        _panel(stat.Panel(), "canaryloop", "Unless this reads Live, other panels may be empty or old.", 3, height)
        .with_target(_target(0, f"{up} * (1 + {current}) or {up} or vector(-1)").instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .mappings(words(states))
        .thresholds(_no_colour())
        .color_mode(BigValueColorMode.BACKGROUND)
        .graph_mode(BigValueGraphMode.NONE)
    )


def _no_colour() -> dashboard.ThresholdsConfig:
    """Grafana's own thresholds would paint green whatever has no mapping."""
    return (
        dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps([model.Threshold(color="transparent")])
    )


def _panel(panel: Any, title: str, description: str, width: int, height: int) -> Any:
    return panel.title(title).description(description).datasource(SOURCE).span(width).height(height)


def _target(place: int, query: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(SOURCE).ref_id(ascii_uppercase[place]).expr(query)
