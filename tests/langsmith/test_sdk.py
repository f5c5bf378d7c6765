"""The real SDK against a real service that has tokens."""

import json
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from canaryloop.settings import Settings
from canaryloop.store.opening import open_store
from tests import backends
from tests.service.running import running_service
from tests.support import ROOT, rows
from tests.traces.assembling import work

pytestmark = pytest.mark.slow

KEY = "hush-" + "k" * 32


def run(service, name, project="shop", key=KEY):
    variables = {"ENDPOINT": service.url, "API_KEY": key, "TRACING": "true", "PROJECT": project}
    environment = {f"LANGSMITH_{name}": value for name, value in variables.items()} | {"PATH": os.environ["PATH"]}
    command = [sys.executable, "-W", "ignore", "-m", "tests.langsmith.application", name]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=200)


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    """Give what each run of the application printed, and the store that they left."""
    folder = tmp_path_factory.mktemp("service")
    tokens = {"app": {"secret": KEY, "roles": ["ingest"], "agent": "shop"}}
    with running_service(folder, tokens=json.dumps(tokens)) as service:
        runs = {name: run(service, name) for name in ("turns", "feedback", "experiment", "unserved")}
        runs["stranger"] = run(service, "turns", "stranger", key="hush-unknown")
    place = {"clickhouse_url": backends.database_url(folder)} if backends.SERVER else {"data_dir": folder / "data"}
    with open_store(Settings(**place)) as store:
        work(store)
        yield SimpleNamespace(runs=runs, store=store)


@pytest.mark.parametrize("name", ["turns", "feedback", "unserved"])
def test_the_sdk_has_nothing_to_complain_of(played, name):
    assert (played.runs[name].returncode, played.runs[name].stderr) == (0, "")


def test_every_way_of_tracing_and_of_sending_gives_its_turn(played):
    turns = rows(
        played.store,
        "SELECT DISTINCT session_id, question, answer, evidence FROM events "
        "WHERE content IN (SELECT content FROM turns FINAL WHERE agent = 'shop' AND version = 'b')",
    )
    searching = ("attachment", "unbatched", "batch", "deleted", "updated", "corrected", "thread")
    assert {session: texts for session, *texts in turns} == {
        **{session: ["能退吗?", "可以。", ["七天无理由"]] for session in searching},
        "stream": ["Where?", "In Lyon.", []],
        "async": ["When?", "Soon.", []],
        "chain": ["Really?", "Yes.", []],
    }


def test_feedback_counts_as_it_was_last_left(played):
    columns = "session_id, thumbs_up, thumbs_down, correction, scores"
    reacted = f"SELECT {columns} FROM sessions FINAL WHERE thumbs_up OR thumbs_down OR notEmpty(scores) ORDER BY 1"
    assert rows(played.store, reacted) == [
        ("corrected", 0, 1, 1, {}),
        ("thread", 0, 0, 0, {"tone": 0.5}),
        ("updated", 1, 0, 0, {}),
    ]


def test_an_experiment_and_its_evaluator_run_and_count_in_no_metric(played):
    assert played.runs["experiment"].returncode == 0, played.runs["experiment"].stderr
    assert rows(played.store, "SELECT fate, count() FROM traces FINAL GROUP BY fate ORDER BY fate") == [
        ("turn", 10),
        ("offline", 2),
    ]


def test_a_wrong_key_is_told_so_and_stores_nothing(played):
    assert "Authentication failed" in played.runs["stranger"].stderr
    assert rows(played.store, "SELECT count() FROM spans WHERE service = 'stranger'") == [(0,)]
