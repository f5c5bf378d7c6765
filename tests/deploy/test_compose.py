"""The Compose file is resolved by Compose, and its parts are checked against each other and the real program."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit
from xml.etree import ElementTree

import pytest
import yaml

from tests.deploy.containers import output, parsed, run_tool, serving, settings_from
from tests.support import ROOT

PASSWORDS = {"CLICKHOUSE_PASSWORD": "p@ss/word #1: 密码", "GRAFANA_PASSWORD": "another"}
OURS = ("front-end", "worker")


def config(**variables):
    files = ["--file", "deploy/compose/compose.yaml", "--env-file", os.devnull]
    return run_tool("docker-compose", *files, "config", "--format", "json", **variables)


@pytest.fixture(scope="module")
def services():
    done = config(**PASSWORDS)
    assert done.stderr == ""
    return json.loads(output(done))["services"]


def mounted(service, folder):
    """The one file of ours that the service sees at or under that path."""
    (file,) = [each["source"] for each in service["volumes"] if Path(each["target"]).is_relative_to(folder)]
    return Path(file)


def settings_of(service):
    variables = service["environment"]
    return settings_from(variables | {"CANARYLOOP_CONFIG": str(mounted(service, variables["CANARYLOOP_CONFIG"]))})


def listeners(kafka, name):
    return dict(each.split("://") for each in kafka["environment"][name].split(","))


@pytest.mark.parametrize("name", PASSWORDS)
def test_no_password_has_a_default(name):
    done = config(**PASSWORDS | {name: ""})
    assert done.returncode != 0
    assert name in done.stderr


def test_every_service_is_checked_restarted_and_published_on_loopback_only(services):
    assert services.keys() == {*OURS, "kafka", "clickhouse", "prometheus", "grafana"}
    for service in services.values():
        assert service["healthcheck"]["test"]
        assert service["restart"] == "unless-stopped"
        assert {port["host_ip"] for port in service.get("ports", [])} <= {"127.0.0.1"}
        # Docker would make a folder in the place of a file that is missing.
        assert all(Path(each["source"]).exists() for each in service["volumes"] if each["type"] == "bind")


def test_data_is_kept_on_volumes(services):
    kept = {name: each["target"] for name in services for each in services[name]["volumes"] if each["type"] == "volume"}
    assert kept == {
        "kafka": services["kafka"]["environment"]["KAFKA_LOG_DIRS"],
        "clickhouse": "/var/lib/clickhouse",
        "prometheus": "/prometheus",
        "grafana": "/var/lib/grafana",
    }


def test_front_end_and_workers_load_the_same_settings_which_name_the_servers(services):
    front_end, worker = (settings_of(services[name]) for name in OURS)
    assert front_end == worker
    assert worker.kafka_servers == listeners(services["kafka"], "KAFKA_ADVERTISED_LISTENERS")["INTERNAL"]
    url, server = urlsplit(worker.clickhouse_url.get_secret_value()), services["clickhouse"]["environment"]
    assert (url.hostname, url.username) == ("clickhouse", server["CLICKHOUSE_USER"])
    password = worker.clickhouse_password.get_secret_value()
    assert password == server["CLICKHOUSE_PASSWORD"] == PASSWORDS["CLICKHOUSE_PASSWORD"]


def test_kafka_advertises_ports_that_it_listens_on_and_publishes(services):
    kafka = services["kafka"]
    bound, advertised = listeners(kafka, "KAFKA_LISTENERS"), listeners(kafka, "KAFKA_ADVERTISED_LISTENERS")
    (port,) = kafka["ports"]
    assert (bound["HOST"], advertised["HOST"]) == (f":{port['target']}", f"{port['host_ip']}:{port['published']}")
    assert advertised["INTERNAL"] == f"kafka{bound['INTERNAL']}"
    assert advertised["INTERNAL"] in kafka["healthcheck"]["test"]


def test_the_servers_are_the_releases_that_the_tests_run_on(services):
    engine = re.search(r"^chdb-core==(\d+\.\d+)", (ROOT / "requirements.txt").read_text(), re.MULTILINE)[1]
    assert services["clickhouse"]["image"] == f"clickhouse/clickhouse-server:{engine}"
    broker = services["kafka"]["image"].removeprefix("apache/kafka:")
    assert f"<version>{broker}</version>" in (ROOT / "tests/kafka/pom.xml").read_text()


def test_workers_can_be_scaled():
    worker = json.loads(output(config(**PASSWORDS, WORKERS="5")))["services"]["worker"]
    assert worker["deploy"]["replicas"] == 5
    assert not {"ports", "container_name"} & worker.keys()


def test_commands_exist_and_listen_where_they_are_checked_and_scraped(services):
    jobs = yaml.safe_load(mounted(services["prometheus"], "/etc/prometheus/prometheus.yml").read_text())
    jobs = {job["job_name"]: job for job in jobs["scrape_configs"]}
    ports = {}
    for name in OURS:
        flags = parsed(services[name]["command"])
        ports[name] = flags["port"]
        assert flags["host"] == "0.0.0.0"
        assert urlsplit(services[name]["healthcheck"]["test"][-1]).port == flags["port"]
    assert services["front-end"]["ports"][0]["target"] == ports["front-end"]
    assert jobs["canaryloop"]["static_configs"][0]["targets"] == [f"front-end:{ports['front-end']}"]
    (lookup,) = jobs["canaryloop-worker"]["dns_sd_configs"]
    assert (lookup["names"], lookup["type"], lookup["port"]) == (["worker"], "A", ports["worker"])


def test_the_health_check_passes_on_a_ready_service_and_fails_on_an_error(services, tmp_path):
    _, _, *code, url = services["front-end"]["healthcheck"]["test"]
    with serving(services["front-end"]["command"], {}, tmp_path) as client:
        codes = [
            subprocess.run([sys.executable, *code, str(client.base_url.join(path))], capture_output=True).returncode
            for path in (urlsplit(url).path, "/nothing")
        ]
    assert codes == [0, 1]


def test_grafana_has_prometheus_under_a_fixed_uid(services):
    file = mounted(services["grafana"], "/etc/grafana/provisioning/datasources")
    (source,) = yaml.safe_load(file.read_text())["datasources"]
    port = services["prometheus"]["ports"][0]["target"]
    assert (source["uid"], source["type"], source["url"]) == ("prometheus", "prometheus", f"http://prometheus:{port}")


def test_prometheus_loads_the_rules(services):
    prometheus = services["prometheus"]
    (name,) = yaml.safe_load(mounted(prometheus, "/etc/prometheus/prometheus.yml").read_text())["rule_files"]
    assert mounted(prometheus, Path("/etc/prometheus", name)) == ROOT / "deploy/prometheus/rules.yml"


def test_grafana_loads_the_dashboards_and_opens_on_the_rollouts(services):
    grafana = services["grafana"]
    (provider,) = yaml.safe_load(mounted(grafana, "/etc/grafana/provisioning/dashboards").read_text())["providers"]
    folder = mounted(grafana, provider["options"]["path"])
    assert folder == ROOT / "deploy/grafana/dashboards"
    home = Path(grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert json.loads((folder / home.relative_to(provider["options"]["path"])).read_text())["uid"].endswith("rollouts")


def test_telemetry_is_off(services):
    grafana = services["grafana"]["environment"]
    for name in ("REPORTING_ENABLED", "CHECK_FOR_UPDATES", "CHECK_FOR_PLUGIN_UPDATES"):
        assert grafana[f"GF_ANALYTICS_{name}"] == "false"
    clickhouse = ElementTree.parse(mounted(services["clickhouse"], "/etc/clickhouse-server/config.d"))
    assert clickhouse.findtext("send_crash_reports/enabled") == "false"
