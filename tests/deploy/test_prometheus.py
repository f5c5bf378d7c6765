"""A real Prometheus scrapes `canaryloop demo`, evaluates the rules, and answers the dashboards' queries."""

import json
import re
import time
from datetime import timedelta
from string import Template
from urllib.parse import urlsplit

import httpx2
import pytest

from canaryloop.analysis.metrics.definitions import DEFAULT_GUARDS
from canaryloop.clock import utc_now
from canaryloop.monitoring import catalogue
from tests.analysis.given import START, outcome, sessions, turn
from tests.deploy.containers import output
from tests.deploy.monitoring import DASHBOARDS, SELECTOR, alerts, program, promtool, queries, running_prometheus
from tests.service.demo_process import running_demo
from tests.service.running import environment, wait_until
from tests.support import CANARYLOOP

pytestmark = pytest.mark.slow

# What Grafana would put in, with All chosen.
ALL = {"namespace": "", "agent": ".*", "rollout": ".*", "guard": ".*", "window": "1h", "__rate_interval": "5m"}
ONLY_ON_KAFKA = {each.name for each in (catalogue.KAFKA_LAG, catalogue.EVENTS_CONSUMED, catalogue.DEAD_LETTERS)}
ONLY_WITH_CHANNELS = {name for name in catalogue.CATALOGUE if name.startswith("canaryloop_notifications_")}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    program("prometheus")
    with (
        running_demo(CANARYLOOP, cwd=tmp_path_factory.mktemp("demo"), env=environment()) as (_, _, urls),
        httpx2.Client(base_url=f"http://{urlsplit(urls[0]).netloc}", timeout=60, trust_env=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def prometheus(demo, tmp_path_factory):
    """The demo has no sender, reviewer, late harm or faulty rollout of its own, so this plays them."""
    item = demo.get("/v1/review/items", params={"agent": "bi"}).json()["items"][0]
    review = {"reviewer": "test", "decision": "dismissed"}
    demo.post(f"/v1/review/items/{item['id']}/reviews", json=review).raise_for_status()
    started = demo.get("/v1/rollouts/support/report").json()
    same = {key: started[key] for key in ("agent", "control", "canary", "started_at")}
    demo.post("/v1/rollouts", json=same | {"name": "misrouted", "share": 0.1}).raise_for_status()
    demo.post("/v1/rollouts", json=same | {"name": "mistyped", "control": "v18"}).raise_for_status()
    start_late_harm(demo)
    job = {"job_name": "canaryloop", "static_configs": [{"targets": [demo.base_url.netloc.decode()]}]}
    with running_prometheus(tmp_path_factory.mktemp("prometheus"), [job]) as read:
        wait_until(lambda: ask(read, "canaryloop_store_up"), seconds=60, every=0.5)
        event = {"type": "turn", "agent": "bi", "version": "v2.2", "session_id": "s", "turn_id": "1"}
        demo.post("/v1/events", json=[event | {"time": utc_now().isoformat()}, event]).raise_for_status()
        for awaited in (
            'canaryloop_rollout_warning{code="sample_ratio"}',
            'canaryloop_rollout_warning{code="unknown_control"}',
            'ALERTS{alertname="CanaryloopRollback", rollout="late"}',
            "canaryloop_review_last_timestamp_seconds",
            "rate(canaryloop_events_rejected_total[5m]) > 0",
            'ALERTS{alertname="CanaryloopRollback", rollout="bi"}',
            "agent:canaryloop_failure:ratio",
        ):
            wait_until(lambda query=awaited: ask(read, query), seconds=120, every=0.5)
        yield read


def start_late_harm(demo):
    """Both versions complete 80% of their sessions for ten hours, and then the canary 20% for one."""
    shift = utc_now() - timedelta(hours=12) - START
    events = sessions("a", 2000, completed=0.8) + sessions("b", 2000, completed=0.8)
    for number in range(200):
        for version, completed in (("a", number % 5 > 0), ("b", number % 5 == 0)):
            name, minute = f"late-{version}-{number}", 600 + number * 0.3
            events += [turn(name, minute=minute, version=version), outcome(name, completed, minute)]
    events = [each | {"agent": "late", "time": (each["time"] + shift).isoformat()} for each in events]
    demo.post("/v1/events", json=events).raise_for_status()
    rollout = {
        "name": "late",
        "agent": "late",
        "control": "a",
        "canary": "b",
        "started_at": (START + shift).isoformat(),
    }
    demo.post("/v1/rollouts", json=rollout).raise_for_status()


def ask(prometheus, query, **chosen):
    found = prometheus("query", query=Template(query).substitute(ALL | chosen))["result"]
    return [(each["metric"], float(each["value"][1])) for each in found]


def panel_named(title):
    return next(panel for panel, _ in queries() if panel["title"] == title)


def rows_of(prometheus, title, *keys, **chosen):
    """A table as its transformations join and name it, with the texts that its values are mapped to."""
    panel, rows = panel_named(title), {}
    names = panel["transformations"][-1]["options"]["renameByName"]
    texts = {
        (override["matcher"]["options"], value): shown["text"]
        for override in panel["fieldConfig"]["overrides"]
        for each in override["properties"]
        if each["id"] == "mappings" and each["value"][0]["type"] == "value"
        for value, shown in each["value"][0]["options"].items()
    }
    for target in panel["targets"]:
        column = names.get(f"Value #{target['refId']}") or names["Value"]
        for labels, value in ask(prometheus, target["expr"], **chosen):
            row = rows.setdefault(tuple(labels[key] for key in keys), {})
            assert column not in row
            row.update(labels | {column: texts.get((column, f"{value:g}"), value)})
    return rows


def test_promtool_finds_no_fault_in_the_metrics(demo, prometheus):
    output(promtool("check", "metrics", text=demo.get("/metrics").text))


def test_the_harmful_canaries_alone_page_and_the_alert_leads_to_their_sessions(demo, prometheus):
    critical = [each for each in prometheus("alerts")["alerts"] if each["labels"]["severity"] == "critical"]
    page, late, slow = sorted(
        (each for each in critical if each["state"] == "firing"), key=lambda each: each["labels"]["rollout"]
    )
    assert re.search(
        r"worse since about .* UTC \(p = \S+\): (1[5-9]|2\d)[\d.]*% on b against", late["annotations"]["description"]
    )
    assert page["labels"] == {"alertname": "CanaryloopRollback", "rollout": "bi", "agent": "bi", "severity": "critical"}
    assert "latency_p95 is proven worse" in slow["annotations"]["description"]
    words = page["annotations"]
    assert re.search(
        r"completion is proven worse \(p = \de-\d+\): [\d.]+% on v2.3 against [\d.]+% on v2.2", words["description"]
    )
    assert words["sessions_url"] == "http://127.0.0.1:8470/review?view=open&agent=bi&version=v2.3"


def test_every_rule_evaluates_and_the_misrouted_rollout_is_noticed(prometheus):
    evaluated = [rule for group in prometheus("rules")["groups"] for rule in group["rules"]]
    assert {rule["name"] for rule in evaluated if rule["health"] == "ok"} == {rule["name"] for rule in evaluated}
    blocked = 'ALERTS{alertname="CanaryloopPromotionBlocked", rollout="misrouted", code="sample_ratio"}'
    wait_until(lambda: ask(prometheus, blocked), every=0.5)


def test_every_query_of_every_dashboard_returns_a_number(prometheus):
    empty, now = [], time.time()
    for panel, query in queries():
        if panel["type"] == "timeseries":
            over_time = {"start": now - 60, "end": now, "step": 1}
            lines = prometheus("query_range", query=Template(query).substitute(ALL), **over_time)["result"]
            values = [value for line in lines for _, value in line["values"]]
        else:
            values = [str(value) for _, value in ask(prometheus, query)]
        if not {value.lower() for value in values} - {"nan"}:
            empty.append((panel["title"], query))
    assert empty == []


def test_no_part_of_a_query_is_empty_but_what_the_demo_cannot_have(prometheus):
    """An `or` would hide a part that never matches."""
    selectors = {selector for _, query in queries() for selector in SELECTOR.findall(query)}
    empty = {(name, matchers) for name, matchers in selectors if not ask(prometheus, name + matchers)}
    assert {name for name, _ in empty} >= ONLY_ON_KAFKA | ONLY_WITH_CHANNELS
    # The late harm is of completion, which is a ratio.
    empty -= {each for each in empty if each[0] == catalogue.ROLLOUT_ONSET_VALUE.name and 'unit!="ratio"' in each[1]}
    rest = {matchers.split(", ")[-1] for name, matchers in empty if name not in ONLY_ON_KAFKA | ONLY_WITH_CHANNELS}
    assert rest <= {'blocks!="true"}', 'code="segment_harm"}', 'status="no_data"}', 'status="undecided"}'}


def test_variables_offer_the_agents_rollouts_and_guards(prometheus):
    offered = {}
    for variable in DASHBOARDS["canaryloop-rollouts.json"]["templating"]["list"]:
        if variable["type"] == "query":
            selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            offered[variable["name"]] = prometheus(
                f"label/{label}/values", **{"match[]": Template(selector).substitute(ALL)}
            )
    assert offered == {
        "namespace": [],
        "agent": ["bi", "late", "orders", "support"],
        "rollout": ["bi", "late", "misrouted", "mistyped", "orders", "support"],
        "guard": sorted(set(DEFAULT_GUARDS) - {"declared_completion"}),
    }


def test_the_first_table_says_which_rollout_on_what_how_surely_and_what_to_do(prometheus):
    rows = rows_of(prometheus, "What to do", "rollout")
    assert {name: (row["What to do"].split(":")[0], row["metric"]) for (name,), row in rows.items()} == {
        "bi": ("ROLL BACK", "completion"),
        "late": ("ROLL BACK", "completion"),
        "misrouted": ("BLOCKED", "none"),
        "mistyped": ("NO SUCH TRAFFIC", "none"),
        "orders": ("ROLL BACK", "latency_p95"),
        "support": ("Promote", "none"),
    }
    assert (rows["bi",]["canary"], rows["bi",]["p-value"] < 0.0001) == ("v2.3", True)
    assert rows_of(prometheus, "What to do", "rollout", agent="support").keys() == {
        ("misrouted",),
        ("mistyped",),
        ("support",),
    }
    assert rows_of(prometheus, "Warnings", "rollout", "code")["misrouted", "sample_ratio"]["Effect"] == "BLOCKS"


def test_the_guards_are_the_reports_in_points(demo, prometheus):
    rows = rows_of(prometheus, "Guards", "metric", rollout="bi")
    row, reported = rows["completion",], demo.get("/v1/rollouts/bi/report").json()["metrics"]["completion"]
    assert (len(rows), row["Status"], row["unit"], row["Margin"]) == (
        len(DEFAULT_GUARDS) - 1,
        "PROVEN WORSE",
        "% points",
        -3,
    )
    # Traffic goes on between the two readings.
    shown = [row[column] / 100 for column in ("Control", "Canary", "Difference", "From", "To")]
    expected = [reported["control"], reported["canary"], reported["difference"], *reported["interval"]]
    assert shown == pytest.approx(expected, abs=0.02)


def test_a_late_harm_has_its_own_values_and_no_watched_guard_reads_undecided(demo, prometheus):
    row = rows_of(prometheus, "Guards", "metric", rollout="late")["completion",]
    assert row["Status"] == "WORSE LATELY"
    assert row["Canary"] - row["Control"] == pytest.approx(row["Difference"], abs=5)
    rows, reported = rows_of(prometheus, "Guards", "metric", rollout="bi"), demo.get("/v1/rollouts/bi/report").json()
    watched = {rows[key,]["Status"] for key, each in reported["metrics"].items() if each["watched"]}
    assert watched == {"PROVEN WORSE", "watching"}


def test_the_healthy_rollout_raises_no_alert(prometheus):
    assert ask(prometheus, 'canaryloop_rollout_watched{rollout="support"}')
    assert ask(prometheus, 'ALERTS{rollout="support"}') == []


def test_health_reads_live_only_where_something_is_scraped(prometheus):
    panel = panel_named("canaryloop")
    texts = panel["fieldConfig"]["defaults"]["mappings"][0]["options"]
    values = [ask(prometheus, panel["targets"][0]["expr"], namespace=name)[0][1] for name in ("", "elsewhere")]
    assert [texts[f"{value:g}"]["text"] for value in values] == ["Live", "NOT SCRAPED"]


def test_links_lead_to_pages_of_the_service(demo):
    of_dashboards = re.findall(r'"url": "\$\{service_url:raw\}([^"]*)"', json.dumps(DASHBOARDS))
    of_alerts = [rule["annotations"]["page_url"].removeprefix("http://127.0.0.1:8470") for rule in alerts().values()]
    paths = {
        re.sub(
            r"\$\{[^}]*\}|\{\{[^}]*\}\}", lambda name: "v2.3" if re.search("version|canary", name[0]) else "bi", link
        )
        for link in of_dashboards + of_alerts
    }
    assert {"/rollouts/bi", "/review?view=open&agent=bi&version=v2.3"} <= paths
    assert {path: demo.get(path, follow_redirects=True).status_code for path in paths} == dict.fromkeys(paths, 200)
