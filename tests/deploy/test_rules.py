"""The alerts, held to the catalogue and the runbook, and tested by promtool."""

import re
from collections import defaultdict

import pytest
import yaml

from canaryloop.monitoring.catalogue import CATALOGUE
from tests.deploy.containers import output
from tests.deploy.monitoring import RULE_TESTS, RULES, SELECTOR, alerts, promtool, queries, rules
from tests.support import ROOT

CASES = [case for file in RULE_TESTS for case in yaml.safe_load(file.read_text())["tests"]]


def checks(case):
    for check in case.get("promql_expr_test", []):
        yield re.search(r'alertname="(\w+)"', check["expr"])[1], check


def test_rules_their_cases_and_dashboards_name_only_series_and_labels_of_the_catalogue():
    inputs = [each["series"] for case in CASES for each in case["input_series"]]
    texts = [*(rule["expr"] for rule in rules()), *(query for _, query in queries()), *inputs]
    selectors = {selector for text in texts for selector in SELECTOR.findall(text)}
    assert selectors
    for name, matchers in selectors:
        labels = set(re.findall(r'(\w+)[=!~]+"', matchers)) - {"namespace", "instance"}
        assert labels <= set(CATALOGUE[re.sub("_(count|bucket)$", "", name)].labels), name


def test_each_alert_says_what_to_do_and_has_its_entry_in_the_runbook():
    entries = re.findall(
        r"^### (\w+)\n\n\*\*(\w+)\.\*\*", (ROOT / "docs/operating/runbook.md").read_text(), re.MULTILINE
    )
    assert entries == [(name, rule["labels"]["severity"].title()) for name, rule in alerts().items()]
    for name, rule in alerts().items():
        assert rule["annotations"].keys() >= {"summary", "action", "page_url"}
        assert rule["annotations"]["runbook_url"] == f"docs/operating/runbook.md#{name.lower()}"


def test_each_alert_has_a_firing_and_a_quiet_case():
    outcomes = defaultdict(set)
    for name, check in (each for case in CASES for each in checks(case)):
        outcomes[name].add(bool(check["exp_samples"]))
    assert outcomes == {name: {True, False} for name in alerts()}
    # With none, older releases of promtool put every sample at time zero, and a quiet case proves nothing.
    assert all("interval" in case for case in CASES)


@pytest.mark.slow
def test_promtool_passes_the_rules_and_their_cases():
    output(promtool("check", "rules", "--lint-fatal", RULES))
    output(promtool("test", "rules", *RULE_TESTS))


@pytest.mark.slow
def test_the_words_of_every_firing_alert_expand(tmp_path):
    """promtool is told to expect no alert, so that it prints each one."""
    printed = ""
    for file in RULE_TESTS:
        suite = yaml.safe_load(file.read_text()) | {"rule_files": [str(RULES)]}
        for case in suite["tests"]:
            firing = [
                {"alertname": name, "eval_time": at["eval_time"]} for name, at in checks(case) if at["exp_samples"]
            ]
            case.update(alert_rule_test=firing, promql_expr_test=[])
        suite["tests"] = [case for case in suite["tests"] if case["alert_rule_test"]]
        (tmp_path / file.name).write_text(yaml.safe_dump(suite))
        done = promtool("test", "rules", tmp_path / file.name)
        printed += done.stdout + done.stderr
    assert set(re.findall(r"runbook\.md#(\w+)", printed)) == {name.lower() for name in alerts()}
    assert not re.search(r"<error|<no value>|%!|\{\{", printed), printed
    assert "worse on completion over the last 1h than in the rest of the week, by 15.31 points" in printed
