"""The health of the pipeline and of the review.

Kafka's series share a query with their embedded kin, so that no panel is empty at either size.
"""

from grafana_foundation_sdk.builders import dashboard, table, timeseries

from canaryloop.monitoring import catalogue as named
from deploy.grafana.parts import Column, board, cell, coloured, graph, health, links_to, listing, rollout_choice, styled
from deploy.grafana.queries import NAMESPACE, gauge, labelled, quantile, rate, select

_EVENTS = 'route="/v1/events"'


def build() -> dashboard.Dashboard:
    consumed = labelled(rate(named.EVENTS_CONSUMED), "type", "all, taken from Kafka")
    accepted = f"{rate(named.EVENTS_ACCEPTED, by='type')} or {consumed}"
    refused = " or ".join(
        labelled(rate(series, by="reason"), "fate", fate)
        for series, fate in ((named.EVENTS_REJECTED, "refused"), (named.DEAD_LETTERS, "dead letter"))
    )
    requests = rate(named.REQUEST_DURATION, _EVENTS, by="status", suffix="_count")
    inserts = {"succeeded": rate(named.INSERT_DURATION, suffix="_count"), "failed": rate(named.INSERT_FAILURES)}
    age = f"time() - {gauge(named.ROLLOUT_EVALUATION)}"
    return (
        board("pipeline", "pipeline and review", "Whether events get in, and whether failures get reviewed.", "6h")
        .with_variable(rollout_choice())
        .with_panel(_alerts())
        .with_panel(health(6))
        .with_row(dashboard.Row("Events"))
        .with_panel(graph("Accepted", "Events a second, of all agents.", "cps", {"{{type}}": accepted}))
        .with_panel(graph("Invalid", "Events a second that are not stored.", "cps", {"{{fate}}: {{reason}}": refused}))
        .with_panel(_lag())
        .with_panel(
            graph("Requests with events", "By status. 503 asks for a retry.", "reqps", {"{{status}}": requests})
        )
        .with_panel(
            graph("Time to acknowledge", "Of requests with events.", "s", _times(named.REQUEST_DURATION, _EVENTS))
        )
        .with_panel(graph("Orphans", named.AGENT_ORPHANS.help, "short", {"{{agent}}": gauge(named.AGENT_ORPHANS)}))
        .with_panel(graph("Inserts", "Into ClickHouse, by front ends and workers.", "ops", inserts))
        .with_panel(graph("Time to insert", named.INSERT_DURATION.help, "s", _times(named.INSERT_DURATION)))
        .with_panel(graph("Age of verdicts", "Since each rollout was evaluated.", "s", {"{{rollout}}": age}))
        .with_row(dashboard.Row("The review"))
        .with_panel(_review())
        .with_panel(graph("Backlog", named.REVIEW_ITEMS.help, "short", {"{{agent}}": gauge(named.REVIEW_ITEMS)}, 6))
        .with_panel(graph("Cases", named.CASES.help, "short", {"{{agent}} {{status}}": gauge(named.CASES)}, 6))
        .with_row(dashboard.Row("Notifications"))
        .with_panel(_notifications())
    )


def _times(series: named.Series, *matchers: str) -> dict[str, str]:
    return {f"p{share * 100:.0f}": quantile(share, series, *matchers) for share in (0.5, 0.99)}


def _alerts() -> table.Panel:
    severities = dict(enumerate([("info", "blue"), ("warning", "orange"), ("critical", "red")]))
    firing = f'{NAMESPACE}, alertname=~"Canaryloop.*", alertstate="firing"'
    ranks = " or ".join(
        f'{rank} * max by (alertname, agent, rollout) (ALERTS{{{firing}, severity="{name}"}})'
        for rank, (name, _) in severities.items()
    )
    return listing(
        "Firing alerts",
        "Each has an entry in docs/operating/runbook.md. "
        "This is empty too where the data source does not evaluate the rules.",
        ["Severity", "alertname", "agent", "rollout"],
        [Column("Severity", ranks, coloured(severities))],
        {},
        (21, 6),
        greatest_first="Severity",
    )


def _lag() -> timeseries.Panel:
    stages = {"to be stored": named.STORE_LAG, "to be settled": named.SETTLE_LAG, "records in Kafka": named.KAFKA_LAG}
    query = " or ".join(labelled(gauge(series), "stage", stage) for stage, series in stages.items())
    panel = graph("Lag", "How long the oldest event has waited. A backlog holds verdicts.", "s", {"{{stage}}": query})
    return panel.override_by_name("records in Kafka", styled({"unit": "short", "custom.axisPlacement": "right"}))


def _review() -> table.Panel:
    columns = [
        Column("Open items", gauge(named.REVIEW_ITEMS)),
        Column("Age of the oldest", f"time() - {gauge(named.REVIEW_OLDEST)}", {"unit": "s"}),
        Column("Since a review", f"time() - {gauge(named.REVIEW_LAST)}", {"unit": "s", "noValue": "never"}),
    ]
    return listing(
        "Review work",
        "A week's batch is capped, so old items may remain after a review. Click an agent for its queue.",
        ["agent", *(each.title for each in columns)],
        columns,
        {"agent": links_to("The agent's queue", f"/review?agent={cell('agent')}")},
        (12, 8),
        greatest_first="Open items",
    )


def _notifications() -> table.Panel:
    none = labelled(f"0 * {gauge(named.OVERVIEW_STALE)}", "channel", "none is set")

    def lately(title: str, series: named.Series) -> Column:
        return Column(title, f"round(sum by (channel) (increase({select(series)}[1d]))) or on () {none}")

    columns = [
        Column("Waiting", f"{gauge(named.NOTIFICATIONS_PENDING)} or on () {none}"),
        lately("Sent", named.NOTIFICATIONS_SENT),
        lately("Failed attempts", named.NOTIFICATIONS_FAILED),
        lately("Given up", named.NOTIFICATIONS_ABANDONED),
    ]
    return listing(
        "Channels",
        "What waits now, and the counts of the last day. A message is given up after a day of attempts.",
        ["channel", *(each.title for each in columns)],
        columns,
        {},
        (24, 5),
        greatest_first="Waiting",
    )
