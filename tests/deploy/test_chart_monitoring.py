"""The chart's alerts and dashboards are those under deploy/, with the release's namespace and addresses."""

import json
import re
import shutil

import pytest
import yaml

from tests.deploy.chart import CHART, render
from tests.deploy.containers import output, run_tool
from tests.deploy.manifests import documents, one
from tests.deploy.monitoring import DASHBOARDS, RULE_TESTS, alerts, promtool, rules

ENABLED = {"prometheusRule": {"enabled": True}, "dashboards": {"enabled": True}}
FLAGS = ["--set", "prometheusRule.enabled=true,dashboards.enabled=true,existingSecret=mine"]


def dashboards(resources):
    data = one(resources, "ConfigMap", "canaryloop-dashboards")["data"]
    return {name: json.loads(text) for name, text in data.items()}


def test_a_packaged_chart_carries_the_rules_and_dashboards(tmp_path):
    output(run_tool("helm", "package", CHART, "--destination", tmp_path))
    resources = documents(output(run_tool("helm", "template", "canaryloop", *tmp_path.glob("*.tgz"), *FLAGS)))
    assert dashboards(resources) == DASHBOARDS
    assert one(resources, "ConfigMap", "canaryloop-dashboards")["metadata"]["labels"]["grafana_dashboard"] == "1"
    rendered = rules(one(resources, "PrometheusRule")["spec"])
    assert [rule | {"expr": ""} for rule in rendered] == [rule | {"expr": ""} for rule in rules()]


def test_a_link_that_was_checked_out_as_text_is_named(tmp_path):
    chart = shutil.copytree(CHART, tmp_path / "chart")
    (chart / "files/rules.yml").write_text("../../../prometheus/rules.yml")
    assert "is a symbolic link that was copied as text" in run_tool("helm", "template", chart, *FLAGS).stderr


def test_links_go_to_the_given_addresses():
    given = {"enabled": True, "runbookUrl": "https://wiki.example/run"}
    resources = render(ENABLED | {"externalUrl": "https://example.com/loop/", "prometheusRule": given})
    spec = one(resources, "PrometheusRule")["spec"]
    words = alerts(spec)["CanaryloopStoreDown"]["annotations"]
    assert words["page_url"] == "https://example.com/loop/readyz"
    assert words["runbook_url"] == "https://wiki.example/run#canaryloopstoredown"
    for each in (spec, *dashboards(resources).values()):
        assert "https://example.com/loop" in json.dumps(each)
        assert "127.0.0.1" not in json.dumps(each)


def test_rules_read_their_own_namespace_and_jobs():
    spec = one(render(ENABLED | {"fullnameOverride": "loop"}), "PrometheusRule")["spec"]
    for rule in rules(spec):
        matchers = re.findall(r"(?:canaryloop_[\w:]+|\bup)(\{[^,}]*)?", rule["expr"])
        assert set(matchers) == {'{namespace="canaryloop"'}, rule["expr"]
    assert 'job=~"loop(-worker)?"' in alerts(spec)["CanaryloopProcessDown"]["expr"]


@pytest.mark.slow
def test_the_rendered_rules_pass_the_same_cases_in_their_namespace(tmp_path):
    (tmp_path / "rules.yml").write_text(yaml.safe_dump(one(render(ENABLED), "PrometheusRule")["spec"]))
    for file in RULE_TESTS:
        suite = yaml.safe_load(file.read_text()) | {"rule_files": ["rules.yml"]}
        suite["tests"] = [case for case in suite["tests"] if "namespace" not in json.dumps(case)]
        for case in suite["tests"]:
            for each in case["input_series"]:
                each["series"] = _in_namespace(each["series"])
            for each in (each for check in case.get("promql_expr_test", []) for each in check["exp_samples"]):
                each["labels"] = _in_namespace(each["labels"])
            for each in (each for check in case.get("alert_rule_test", []) for each in check["exp_alerts"]):
                each["exp_labels"]["namespace"] = "canaryloop"
        (tmp_path / file.name).write_text(yaml.safe_dump(suite))
        output(promtool("test", "rules", tmp_path / file.name))


def _in_namespace(series):
    return (series if "{" in series else series + "{}").replace("{", '{namespace="canaryloop", ')
