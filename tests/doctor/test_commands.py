"""Every command that the doctor prints works as printed, in the deployment that printed it."""

import json
import os
import re
import subprocess
from contextlib import ExitStack
from html import unescape
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.clickhouse_server import running_clickhouse
from tests.doctor.sent import event, export, healthy, span
from tests.service.running import environment, run_command, running_service
from tests.support import CANARYLOOP

pytestmark = pytest.mark.slow

SECRET = "a" * 32
TOKENS = json.dumps({"ops": {"secret": SECRET, "roles": ["admin"]}})
UNPRICED = {"cost_usd": None, "model": "in-house", "input_tokens": 1000, "output_tokens": 10}


def run_printed(findings, folder, **settings):
    """Run every command of every finding in a shell, and return their outputs. No command may hide in the prose."""
    prose = json.dumps([each | {"fix": each["fix"] | {"commands": []}} for each in findings])
    assert not re.search(r"\bcanaryloop [a-z]", prose)
    variables = environment(**settings) | {"PATH": f"{Path(CANARYLOOP).parent}{os.pathsep}{os.defpath}"}
    outputs = []
    for command in dict.fromkeys(command for each in findings for command in each["fix"]["commands"]):
        done = subprocess.run(["sh", "-c", command], cwd=folder, env=variables, capture_output=True, text=True)
        outputs.append((done.returncode, done.stdout + done.stderr))
    return outputs


def send_faults(service):
    post = service.client.post
    turn, *others = healthy("shop")
    post("/v1/events", json=[turn | UNPRICED, *others, event("outcome", "shop", completed="perhaps")])
    post("/v1/traces", json=export(span(1, {"app's user id": "u"}), name="bank", version="v1"))
    service.client.get("/v1/doctor")
    post("/v1/traces", json=export(span(2), name="one-too-many", version="v1"))


@pytest.mark.parametrize("deployment", ["folder", "folder with tokens", "server with tokens"])
def test_the_commands_run_from_another_folder_and_mend_what_they_are_for(tmp_path, deployment):
    config, elsewhere = tmp_path / "my settings.toml", tmp_path / "elsewhere"
    elsewhere.mkdir()
    config.write_text(f'token = "{SECRET}"')

    def findings(service):
        done = run_command("doctor", "--json", "--url", service.url, "--config", config.name, cwd=tmp_path)
        return json.loads(done.stdout)["findings"]

    def mendable(found):
        return {(each["code"], each["subject"]) for each in found if "rebuild" in str(each["fix"]["commands"])}

    with ExitStack() as stack:
        settings = {"tokens": TOKENS} if "tokens" in deployment else {}
        if "server" in deployment:
            (tmp_path / "server").mkdir()
            settings["clickhouse_url"] = stack.enter_context(running_clickhouse(tmp_path / "server")).url()
        with running_service(tmp_path / "service", max_agents=2, **settings) as first:
            first.client.headers["Authorization"] = f"Bearer {SECRET}"
            send_faults(first)
            printed = findings(first)
            page = unescape(first.client.get("/doctor").text)
        assert mendable(printed) == {("unpriced_model", ""), ("traces", "refused")}
        assert f">canaryloop rebuild --url {first.url}<" in page
        assert ("CANARYLOOP_TOKEN" in page) == ("tokens" in deployment)

        prices = '{"in-house": {"input": 1, "output": 2}}'
        with running_service(tmp_path / "service", port=urlsplit(first.url).port, prices=prices, **settings) as second:
            assert mendable(findings(second)) == mendable(printed)
            outputs = run_printed(printed, elsewhere)
            assert [code for code, _ in outputs] == [0, 0], outputs
            assert mendable(findings(second)) == set()


def test_behind_a_proxy_the_commands_have_the_public_address(tmp_path):
    with running_service(tmp_path, public_url="https://loop.example.com/") as service:
        send_faults(service)
        for headers, url in (({}, service.url), ({"X-Forwarded-For": "192.0.2.1"}, "https://loop.example.com")):
            assert f'"canaryloop rebuild --url {url}"' in service.client.get("/v1/doctor", headers=headers).text
