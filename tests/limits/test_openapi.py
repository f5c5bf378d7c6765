"""schemathesis calls every route that the OpenAPI description has. It has no telemetry to turn off."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.limits import good_input as good
from tests.limits.capped import BROWSER, capped_service
from tests.limits.mutations import SCALE, SEED
from tests.service.running import wait_until
from tests.service.traffic import lines
from tests.support import CANARYLOOP

# Names that exist, so that most calls get past a 404.
_CONFIG = """
[dictionaries]
rollouts = {{ values = ["r"] }}
items = {{ values = ["{item}"] }}
cases = {{ values = ["c0"] }}
runs = {{ values = ["run0"] }}
agents = {{ values = ["bi"] }}
controls = {{ values = ["a"] }}
canaries = {{ values = ["b"] }}

[parameters]
"path.name" = {{ dictionary = "rollouts", probability = 0.8 }}
"path.item_id" = {{ dictionary = "items", probability = 0.8 }}
"path.case_id" = {{ dictionary = "cases", probability = 0.8 }}
"path.run_id" = {{ dictionary = "runs", probability = 0.8 }}
"query.agent" = {{ dictionary = "agents", probability = 0.8 }}
"query.control" = {{ dictionary = "controls", probability = 0.8 }}
"query.canary" = {{ dictionary = "canaries", probability = 0.8 }}
"""
# Its coverage phase makes thousands of calls, the same ones each time.
_PHASES = "examples,fuzzing" + ",coverage" * (SCALE > 1)
_CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


@pytest.mark.slow
@pytest.mark.timeout(900 * SCALE)
def test_no_call_gives_a_500_or_a_reply_that_is_not_described(tmp_path):
    with capped_service(tmp_path, **BROWSER) as service:
        client = service.client
        client.post("/v1/events", content=lines(good.events(0) + good.events(1))).raise_for_status()
        client.post("/v1/rollouts", json={"name": "r", "agent": "bi", "control": "a", "canary": "b"}).raise_for_status()
        client.post("/v1/case-imports?by=me", json=good.case(0)).raise_for_status()
        client.post("/v1/runs", json=good.run(0)).raise_for_status()
        wait_until(lambda: client.get("/v1/review/items").json()["items"], every=0.5)
        item = client.get("/v1/review/items").json()["items"][0]["id"]
        (tmp_path / "schemathesis.toml").write_text(_CONFIG.format(item=item))
        flags = (
            f"--checks {_CHECKS} --seed {SEED} --max-examples {10 * SCALE} --phases {_PHASES} "
            "--suppress-health-check all --generation-database none --no-shrink --continue-on-failure "
            "--request-timeout 60 --max-redirects 0 --no-color"
        )
        command = [Path(CANARYLOOP).with_name("schemathesis"), "run", f"{service.url}/openapi.json", *flags.split()]
        done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"no_proxy": "*"})
        assert done.returncode == 0
