"""The Compose file is resolved by Compose, and its parts are checked against each other and the real program."""

import json
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit
from xml.etree import ElementTree

import pytest
import yaml

from tests.deploy.compose import PASSWORDS, config, mounted, scrape_jobs, variables_of
from tests.deploy.containers import documented, output, parsed, serving, settings_from
from tests.deploy.monitoring import running_prometheus
from tests.service.running import wait_until
from tests.support import ROOT

OURS = ("front-end", "worker")


@pytest.fixture(scope="module")
def services():
    done = config(**PASSWORDS)
    assert done.stderr == ""
    return json.loads(output(done))["services"]


def settings_of(service):
    return settings_from(variables_of(service))


def listeners(kafka, name):
    return dict(each.split("://") for each in kafka["environment"][name].split(","))


@pytest.mark.parametrize("name", PASSWORDS)
def test_no_password_has_a_default(name):
    done = config(**PASSWORDS | {name: ""})
    assert done.returncode != 0
    assert name in done.stderr
    assert name in "".join(documented("text"))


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
    assert worker.redaction_key.get_secret_value() == PASSWORDS["REDACTION_KEY"]
    assert {token.secret.get_secret_value(): token.roles for token in worker.tokens.values()} == {
        PASSWORDS["ADMIN_TOKEN"]: ("admin",),
        PASSWORDS["INGEST_TOKEN"]: ("ingest",),
        PASSWORDS["PROMETHEUS_TOKEN"]: ("read",),
    }


def test_kafka_advertises_ports_that_it_listens_on_and_publishes(services):
    kafka = services["kafka"]
    bound, advertised = listeners(kafka, "KAFKA_LISTENERS"), listeners(kafka, "KAFKA_ADVERTISED_LISTENERS")
    (port,) = kafka["ports"]
    assert (bound["HOST"], advertised["HOST"]) == (f":{port['target']}", f"{port['host_ip']}:{port['published']}")
    assert advertised["INTERNAL"] == f"kafka{bound['INTERNAL']}"
    assert advertised["INTERNAL"] in kafka["healthcheck"]["test"]


def test_the_single_broker_syncs_each_record_before_it_acknowledges(services):
    assert services["kafka"]["environment"]["KAFKA_LOG_FLUSH_INTERVAL_MESSAGES"] == "1"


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


def embedded(front_end, folder):
    """With all its settings but the two servers."""
    variables = variables_of(front_end) | {"CANARYLOOP_KAFKA_SERVERS": "", "CANARYLOOP_CLICKHOUSE_URL": ""}
    return serving(front_end["command"], variables, folder)


@pytest.mark.slow
def test_a_real_prometheus_scrapes_the_front_end_under_its_name_with_its_token(services, tmp_path):
    job = scrape_jobs(tmp_path)["canaryloop"]
    with embedded(services["front-end"], tmp_path) as client:
        # As its proxy, the service gets the request whatever the target's name, and with that name as Host.
        job["proxy_url"] = str(client.base_url)
        without_token = {key: value for key, value in job.items() if key != "authorization"} | {"job_name": "stranger"}
        renamed = job | {"job_name": "renamed", "static_configs": [{"targets": ["other.invalid:8470"]}]}
        with running_prometheus(tmp_path, [job, without_token, renamed]) as read:

            def targets():
                return [each for each in read("targets")["activeTargets"] if each["health"] != "unknown"]

            wait_until(lambda: len(targets()) == 3, 60, 0.5)
            errors = {
                each["labels"]["job"]: re.sub(r".*status (\d+).*", r"\1", each["lastError"]) for each in targets()
            }
    assert errors == {"canaryloop": "", "stranger": "401", "renamed": "403"}


@pytest.mark.slow
def test_the_health_check_passes_on_a_ready_service_and_fails_on_an_error(services, tmp_path):
    _, _, *code, url = services["front-end"]["healthcheck"]["test"]
    with embedded(services["front-end"], tmp_path) as client:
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
