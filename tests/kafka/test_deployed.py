"""The chart's and Compose's front end and worker, as rendered, on a real broker. Only where things are is changed."""

from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.access.tokens import bearer
from tests.deploy.chart import container, lay_out, pods, probe, render, scrape
from tests.deploy.compose import resolved, scrape_jobs, variables_of
from tests.deploy.containers import serving
from tests.service.running import wait_until
from tests.service.traffic import lines, turn

pytestmark = pytest.mark.kafka

STORED = "canaryloop_events_consumed_total 2.0"


def send(front_end, host):
    headers = bearer("ingest") | {"Host": host}
    assert front_end.post("/v1/events", content=lines([turn(0), turn(1)]), headers=headers).json()["accepted"] == 2


def test_the_chart_s_pods_pass_their_probes_and_are_scraped(cluster, tmp_path):
    given = cluster.variables
    resources = render(
        {
            "kafka": {"servers": given["kafka_servers"]},
            "clickhouse": {"url": given["clickhouse_url"]},
            "settings": {name: given[name] for name in ("kafka_topic", "kafka_group")},
            "serviceMonitor": {"enabled": True},
        }
    )
    templates = list(pods(resources).values())
    with ExitStack() as stack:
        front_end, worker = (
            stack.enter_context(serving(container(pod)["args"], lay_out(resources, pod, tmp_path), tmp_path))
            for pod in templates
        )
        wait_until(lambda: probe(front_end, templates[0]) + probe(worker, templates[1]) == [200] * 6, 90, 0.2)
        send(front_end, "canaryloop.canaryloop.svc:8470")
        assert "canaryloop_events_accepted_total" in scrape(front_end, resources, templates[0])
        wait_until(lambda: STORED in scrape(worker, resources, templates[1]), 60, 0.2)


def test_compose_s_containers_pass_their_checks_and_are_scraped(cluster, tmp_path):
    services, jobs = resolved()["services"], scrape_jobs(tmp_path)
    addresses = {
        f"CANARYLOOP_{name.upper()}": cluster.variables[name]
        for name in ("kafka_servers", "kafka_topic", "kafka_group", "clickhouse_url")
    } | {"CANARYLOOP_CLICKHOUSE_PASSWORD": ""}

    def scraped(client, job, host):
        token = Path(jobs[job]["authorization"]["credentials_file"]).read_text()
        return (
            client.get("/metrics", headers={"Host": host, "Authorization": f"Bearer {token}"}).raise_for_status().text
        )

    with ExitStack() as stack:
        front_end, worker = (
            stack.enter_context(serving(each["command"], variables_of(each) | addresses, tmp_path))
            for each in (services["front-end"], services["worker"])
        )
        wait_until(lambda: front_end.get("/readyz").is_success and worker.get("/readyz").is_success, 90, 0.2)
        (target,) = jobs["canaryloop"]["static_configs"][0]["targets"]
        send(front_end, target)
        assert "canaryloop_events_accepted_total" in scraped(front_end, "canaryloop", target)
        # The workers' targets are the addresses that DNS gives.
        wait_until(lambda: STORED in scraped(worker, "canaryloop-worker", "172.18.0.5:8471"), 60, 0.2)
