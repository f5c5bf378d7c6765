"""The manual's recipes, with the real libraries, against a running service."""

import json
import os
import re
import subprocess
import sys

import pytest

from canaryloop.settings import Settings
from canaryloop.store.opening import open_store
from tests import backends
from tests.adoption.conversations import MODEL, TURNS, VERSIONS, assert_same_report, send_reactions
from tests.adoption.endpoint import scripted_model
from tests.adoption.traced_agents import MANUAL
from tests.service.running import running_service
from tests.support import ROOT

pytestmark = pytest.mark.slow


def play(recipe, version, service, model_url):
    exported = dict(re.findall(r"^export (\w+)=(.*)$", MANUAL, re.MULTILINE))
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("OTEL_", "LANG", "OPENAI_"))}
    variables |= {
        name: value.replace("http://127.0.0.1:8470", service.url).replace("v2.3", version)
        for name, value in exported.items()
    }
    variables |= {"OPENAI_BASE_URL": model_url, "OPENAI_API_KEY": "none", "LANGSMITH_TRACING": "false", "no_proxy": "*"}
    # Between them, the two versions send with and without gzip, and a span or a whole run at a time.
    if version == VERSIONS[1]:
        variables |= {"OTEL_EXPORTER_OTLP_COMPRESSION": "gzip", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "1"}
    command = [sys.executable, "-m", "tests.adoption.traced_agents", recipe, version]
    done = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("recipe", ["openai", "langchain"])
def test_a_traced_agent_gives_the_report_and_the_texts_of_plain_events(recipe, tmp_path):
    with running_service(tmp_path) as service, scripted_model(TURNS) as model_url:
        turn_ids = [each for version in VERSIONS for each in play(recipe, version, service, model_url)]
        send_reactions(service, "shop", turn_ids)
        assert_same_report(service, "shop")
        play(recipe, "broken", service, model_url)
        asked = {"agent": "shop", "control": VERSIONS[0], "canary": "broken", "maturity_minutes": 0}
        assert service.client.get("/v1/compare", params=asked).json()["metrics"]["error"]["canary"] == 1
    place = {"clickhouse_url": backends.database_url(tmp_path)} if backends.SERVER else {"data_dir": service.data_dir}
    with open_store(Settings(**place)) as store, store.connection() as connection:
        found = connection.rows(
            """
            SELECT question, answer, sql, model, tools.name, tools.args, tools.result
            FROM events
            WHERE agent = 'shop' AND version != 'broken' AND content IN (SELECT content FROM turns FINAL)
            ORDER BY time
            LIMIT 1 BY turn_id
            """
        )
    assert [(*row[:5], [json.loads(args) for args in row[5]], row[6]) for row in found] == [
        (
            turn.question,
            turn.answer or "",
            turn.sql,
            MODEL,
            *([call[key] for call in turn.tools] for key in ("name", "args", "result")),
        )
        for turn in TURNS
    ]
