"""No Grafana draws the dashboards here. Their JSON is held to its source, and its parts to each other."""

import json
import re
from itertools import product

import pytest

from deploy.grafana.files import FOLDER, generate
from tests.deploy.monitoring import DASHBOARDS, SELECTOR, queries

each_dashboard = pytest.mark.parametrize("dashboard", DASHBOARDS.values(), ids=DASHBOARDS)


def test_the_files_are_up_to_date():
    assert {file.name: file.read_text() for file in FOLDER.iterdir()} == generate(), "Run make dashboards."


@each_dashboard
def test_every_variable_that_is_used_is_declared(dashboard):
    declared = {variable["name"] for variable in dashboard["templating"]["list"]}
    used = set(re.findall(r"\$\{?([a-z]\w*)", json.dumps(dashboard)))
    assert used == declared >= {"datasource", "service_url", "agent"}


@each_dashboard
def test_panels_are_explained_use_the_chosen_source_and_do_not_overlap(dashboard):
    cells = []
    for panel in dashboard["panels"]:
        x, y, width, height = (panel["gridPos"][key] for key in "xywh")
        cells += product(range(x, x + width), range(y, y + height))
        if panel["type"] != "row":
            assert panel["description"]
            assert {each["datasource"]["uid"] for each in (panel, *panel["targets"])} == {"${datasource}"}
    assert len(cells) == len(set(cells))
    assert max(x for x, _ in cells) == 23


@each_dashboard
def test_links_begin_at_the_services_address_and_encode_what_users_named(dashboard):
    links = re.findall(r'"url": "([^"]*)"', json.dumps(dashboard))
    assert links
    for link in links:
        assert re.fullmatch(r"\$\{service_url:raw\}/([^$]|\$\{__[\w.]+:percentencode\})*", link)


def test_no_query_mixes_installations():
    for _, query in queries():
        assert all('namespace="$namespace"' in matchers for _, matchers in SELECTOR.findall(query)), query
