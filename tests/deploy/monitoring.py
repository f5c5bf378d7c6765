"""The rules and dashboards as data, and Debian's Prometheus on loopback."""

import json
import re
import socket
import subprocess
from contextlib import contextmanager

import httpx2
import yaml

from tests.service.running import wait_until
from tests.support import ROOT, need

RULES = ROOT / "deploy/prometheus/rules.yml"
RULE_TESTS = sorted((RULES.parent / "tests").glob("*.yml"))
DASHBOARDS = {file.name: json.loads(file.read_text()) for file in (ROOT / "deploy/grafana/dashboards").glob("*.json")}
SELECTOR = re.compile(r"(?<![\w:])(canaryloop_\w+)(\{[^}]*\})?")


def rules(spec=None):
    return [rule for group in (spec or yaml.safe_load(RULES.read_text()))["groups"] for rule in group["rules"]]


def alerts(spec=None):
    return {rule["alert"]: rule for rule in rules(spec) if "alert" in rule}


def queries():
    """Each with its panel."""
    panels = [panel for dashboard in DASHBOARDS.values() for panel in dashboard["panels"]]
    return [(panel, target["expr"]) for panel in panels for target in panel.get("targets", [])]


def program(name):
    file = ROOT / "build/tools/prometheus/usr/bin" / name
    need(file.exists(), f"{name} is not installed. Run .ci/install-prometheus.")
    return file


def promtool(*arguments, text=None):
    return subprocess.run([program("promtool"), *arguments], input=text, capture_output=True, text=True)


@contextmanager
def running_prometheus(folder, jobs):
    """Runs the scrape jobs and evaluates the rules. Gives a function that reads its API."""
    config = {
        # A scrape times out after its interval, and one second is too little on a busy machine.
        "global": {"scrape_interval": "3s", "evaluation_interval": "1s"},
        "rule_files": [str(RULES)],
        "scrape_configs": jobs,
    }
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    log, flags = folder / "prometheus.log", [f"--web.listen-address={address}", "--storage.tsdb.path=data"]
    with log.open("wb") as file:
        command = [program("prometheus"), "--config.file=prometheus.yml", *flags]
        process = subprocess.Popen(command, cwd=folder, stdout=file, stderr=file)
    try:
        wait_until(lambda: "ready to receive" in log.read_text() or process.poll() is not None, seconds=60)
        assert process.poll() is None, log.read_text()
        with httpx2.Client(base_url=f"http://{address}/api/v1/", timeout=30, trust_env=False) as client:

            def read(path, **parameters):
                reply = client.get(path, params=parameters).json()
                assert reply["status"] == "success", (reply, parameters)
                return reply["data"]

            yield read
    finally:
        process.kill()
        process.wait()
