"""Declares every Prometheus metric once. `make docs` writes the manual's tables from these declarations."""

from dataclasses import dataclass
from typing import Literal

from canaryloop.analysis.metrics.definitions import METRICS

Kind = Literal["gauge", "counter", "histogram"]
SECTIONS: list["Section"] = []


@dataclass(frozen=True)
class Series:
    """The declaration of one Prometheus metric."""

    name: str
    kind: Kind
    labels: tuple[str, ...]
    help: str


class Section:
    """A group of metrics that share their first labels, and a table in the manual."""

    def __init__(self, title: str, labels: str = "") -> None:
        self.title, self._labels = title, labels.split()
        self.series: list[Series] = []
        SECTIONS.append(self)

    def add(self, name: str, labels: str, help: str, kind: Kind = "gauge") -> Series:
        self.series.append(Series(f"canaryloop_{name}", kind, (*self._labels, *labels.split()), help))
        return self.series[-1]


_rollouts = Section("Rollouts", "rollout agent")
ROLLOUT_INFO = _rollouts.add("rollout_info", "control canary", "1 for each open rollout.")
ROLLOUT_VERDICT = _rollouts.add(
    "rollout_verdict", "verdict", "1 for the verdict that stands, and 0 for the other three."
)
ROLLOUT_START = _rollouts.add("rollout_start_timestamp_seconds", "", "From when traffic counts.")
ROLLOUT_EVALUATION = _rollouts.add("rollout_evaluation_timestamp_seconds", "", "When it was last evaluated.")
ROLLOUT_STALE = _rollouts.add("rollout_stale", "", "1 while its numbers are too old to act on, else 0.")
ROLLOUT_BY_HAND = _rollouts.add("rollout_decided_by_hand", "", "1 while a decision by hand gives the verdict, else 0.")
ROLLOUT_HIDDEN_ROLLBACK = _rollouts.add(
    "rollout_hidden_rollback", "", "1 while a decision by hand hides harm that was proven after it, else 0."
)
ROLLOUT_LACKS_EVIDENCE = _rollouts.add(
    "rollout_lacks_evidence", "", "1 while no promotion can come until the agent sends evidence of quality, else 0."
)
ROLLOUT_SHARE = _rollouts.add("rollout_share_ratio", "", "The canary's declared share of traffic.")
ROLLOUT_USERS = _rollouts.add("rollout_users", "arm version", "Users of mature sessions. The arm is control or canary.")
ROLLOUT_SESSIONS = _rollouts.add("rollout_sessions", "arm version", "Mature sessions.")
ROLLOUT_WARNING = _rollouts.add("rollout_warning", "code blocks", "1 for each warning that stands.")
ROLLOUT_VALUE = _rollouts.add("rollout_value", "metric unit arm version", "A metric's plain value on one version.")
ROLLOUT_DIFFERENCE = _rollouts.add("rollout_difference", "metric unit", "The tested estimate of canary minus control.")
ROLLOUT_INTERVAL = _rollouts.add(
    "rollout_interval", "metric unit bound", "The lower and upper bound of the difference. An open end is absent."
)
ROLLOUT_MARGIN = _rollouts.add(
    "rollout_margin",
    "metric unit",
    "For a guard, the worst difference that is tolerated: negative if higher is better.",
)
ROLLOUT_P_VALUE = _rollouts.add("rollout_p_value", "metric", "The p-value that holds however often it is read.")
ROLLOUT_STATUS = _rollouts.add("rollout_status", "metric guard status", "1 for the status that a metric has.")
ROLLOUT_WATCHED = _rollouts.add(
    "rollout_watched", "metric", "1 for each guard that a promotion needs no proof of. It is normally undecided."
)
ROLLOUT_ONSET = _rollouts.add(
    "rollout_onset_timestamp_seconds",
    "metric",
    "When a late harm began. The metric's difference, interval and p-value are then of the time since.",
)
ROLLOUT_ONSET_VALUE = _rollouts.add(
    "rollout_onset_value", "metric unit arm version", "A metric's plain value on one version since its late harm began."
)
ROLLOUT_TESTED_SINCE = _rollouts.add(
    "rollout_tested_since_timestamp_seconds", "metric", "From when a metric is tested, where earlier rows are left out."
)

_versions = Section("Versions", "agent version window")
VERSION_SESSIONS = _versions.add("version_sessions", "", "Sessions that became mature in the window.")
VERSION_TURNS = _versions.add("version_turns", "", "Turns in the window.")
VERSION_GAUGES = {
    name: _versions.add(name, " ".join(gauge.labels), gauge.help)
    for name, gauge in {metric.gauge.name: metric.gauge for metric in METRICS}.items()
}
VERSION_RATIO, VERSION_COST = VERSION_GAUGES["version_ratio"], VERSION_GAUGES["version_cost_usd"]
VERSION_LATENCY, VERSION_STEPS = VERSION_GAUGES["version_latency_seconds"], VERSION_GAUGES["version_steps"]
VERSION_SPEND = _versions.add("version_spend_usd", "", "The cost of the turns in the window.")
VERSION_TOOL_CALLS = _versions.add(
    "version_tool_calls", "tool", "Calls of a tool in the window. Beyond an agent's 20 tools, the rest are `(other)`."
)
VERSION_TOOL_FAILURES = _versions.add("version_tool_failures", "tool", "Those of the calls that failed.")

_agents = Section("Agents", "agent")
AGENT_LAST_TURN = _agents.add("agent_last_turn_timestamp_seconds", "", "The time of its latest turn.")
AGENT_SPEND = _agents.add("agent_spend_usd", "period", "Spent so far this day, or this month.")
AGENT_FORECAST = _agents.add(
    "agent_spend_forecast_usd", "period", "Spend by the period's end, at the pace of the last 24 hours."
)
AGENT_BUDGET = _agents.add("agent_budget_usd", "period", "The budget, where one is set.")
AGENT_UNPRICED = _agents.add("agent_unpriced_turns", "period", "Turns of unknown cost, which spend leaves out.")
AGENT_ORPHANS = _agents.add("agent_orphans", "", "Events received in the last day that have found no turn.")

_review = Section("The review", "agent")
REVIEW_ITEMS = _review.add("review_open_items", "", "The backlog: items that wait for a review.")
REVIEW_OLDEST = _review.add("review_oldest_item_timestamp_seconds", "", "When the oldest open item first failed.")
REVIEW_LAST = _review.add("review_last_timestamp_seconds", "", "When an item was last reviewed.")
CASES = _review.add("cases", "status", "Cases that are active, draft or retired.")

_notifications = Section("Notifications", "channel")
NOTIFICATIONS_SENT = _notifications.add("notifications_sent_total", "", "Those that the channel took.", "counter")
NOTIFICATIONS_FAILED = _notifications.add("notifications_failed_total", "", "Attempts that failed.", "counter")
NOTIFICATIONS_ABANDONED = _notifications.add(
    "notifications_abandoned_total", "", "Those given up after a day of attempts.", "counter"
)
NOTIFICATIONS_PENDING = _notifications.add("notifications_pending", "", "Those that wait in the outbox.")

_pipeline = Section("The pipeline")
SETTLE_LAG = _pipeline.add("settle_lag_seconds", "", "How long the oldest stored event had waited to be settled.")
KAFKA_LAG = _pipeline.add("kafka_lag_records", "", "Records in Kafka that no worker has committed.")
LOST_PARTS = _pipeline.add("lost_parts", "", "Damaged parts whose data is lost, until the loss is accepted.")
REPAIRING_PARTS = _pipeline.add("repairing_parts", "", "Damaged parts whose rows are being derived again.")
DISK_FREE = _pipeline.add("disk_free_bytes", "", "The free space on ClickHouse's disk.")
DISK_NEEDED = _pipeline.add("disk_needed_bytes", "", "The free space that erasure, retention and rebuilds need.")
OVERVIEW_TIME = _pipeline.add("overview_timestamp_seconds", "", "When versions, agents and the review were measured.")
OVERVIEW_STALE = _pipeline.add("overview_stale", "", "1 while that is too long ago, and their series are absent.")

_front_end = Section("Each front end")
STORE_UP = _front_end.add("store_up", "", "1 if ClickHouse answered this scrape, else 0.")
STORE_LAG = _front_end.add("store_lag_seconds", "", "How long events have waited to get into ClickHouse.")
EVENTS_ACCEPTED = _front_end.add("events_accepted_total", "type", "Events that were acknowledged.", "counter")
EVENTS_REJECTED = _front_end.add("events_rejected_total", "reason", "Events that were refused as invalid.", "counter")
OTLP_ITEMS = _front_end.add(
    "otlp_items_total", "signal fate", "Spans, log records, runs and scores: stored, dropped or refused.", "counter"
)
REQUEST_DURATION = _front_end.add(
    "request_duration_seconds", "method route status", "The time to answer, by the route's pattern.", "histogram"
)

_front_end_and_worker = Section("Each front end and worker")
NAMES_REFUSED = _front_end_and_worker.add(
    "names_refused_total", "field", "Times that a new agent or version was refused as one too many.", "counter"
)

_writer = Section("Each process that inserts events")
INSERT_DURATION = _writer.add("insert_duration_seconds", "", "The time of an insert that succeeded.", "histogram")
INSERT_FAILURES = _writer.add("insert_failures_total", "", "Inserts that failed.", "counter")

_worker = Section("Each worker")
EVENTS_CONSUMED = _worker.add("events_consumed_total", "", "Valid events taken from Kafka.", "counter")
DEAD_LETTERS = _worker.add("dead_letters_total", "reason", "Dead letters written.", "counter")

CATALOGUE = {series.name: series for section in SECTIONS for series in section.series}
