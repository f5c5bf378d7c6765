"""The Compose file as Compose resolves it, and what the engine would hand to its containers."""

import json
import os
from pathlib import Path

import yaml

from tests.access.tokens import secret
from tests.deploy.containers import output, run_tool

PASSWORDS = {
    "CLICKHOUSE_PASSWORD": "p@ss/word #1: 密码",
    "GRAFANA_PASSWORD": "another",
    "REDACTION_KEY": "k" * 32,
    **{f"{name.upper()}_TOKEN": secret(name) for name in ("admin", "ingest", "prometheus")},
}


def config(**variables):
    files = ["--file", "deploy/compose/compose.yaml", "--env-file", os.devnull]
    return run_tool("docker-compose", *files, "config", "--format", "json", **variables)


def resolved():
    return json.loads(output(config(**PASSWORDS)))


def mounted(service, folder):
    """The one file of ours that the service sees at or under that path."""
    (file,) = [each["source"] for each in service["volumes"] if Path(each["target"]).is_relative_to(folder)]
    return Path(file)


def variables_of(service):
    variables = service["environment"]
    return variables | {"CANARYLOOP_CONFIG": str(mounted(service, variables["CANARYLOOP_CONFIG"]))}


def scrape_jobs(folder):
    """By name. Prometheus's secrets are written to `folder`, where the jobs then read them."""
    project = resolved()
    prometheus = project["services"]["prometheus"]
    text = mounted(prometheus, "/etc/prometheus/prometheus.yml").read_text()
    for each in prometheus["secrets"]:
        file = folder / each["source"]
        file.write_text(PASSWORDS[project["secrets"][each["source"]]["environment"]])
        text = text.replace(each["target"], str(file))
    return {job["job_name"]: job for job in yaml.safe_load(text)["scrape_configs"]}
