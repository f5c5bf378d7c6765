"""Commands, the client, an OpenTelemetry exporter and the Langfuse SDK, each given its token as the manual says."""

import json
import re
import subprocess
import sys

import pytest
from langfuse.api import UnauthorizedError

from tests.access.tokens import bearer, secret
from tests.langfuse.sdk import sdk_for, send_turn
from tests.service.in_process import invoke
from tests.service.running import environment
from tests.service.traffic import lines, turn
from tests.support import ROOT

CLIENT = """
from canaryloop_client import Client
loop = Client("ours", exit_seconds=0)
for version in "ab":
    with loop.turn(f"client-{version}", "?", version=f"client-{version}"):
        pass
print(loop.flush(3))
"""
EXPORTER = """
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
for version in "ab":
    known = {"gen_ai.operation.name": "invoke_agent", "session.id": version, "gen_ai.agent.version": f"otel-{version}"}
    provider.get_tracer("shop").start_span("turn", attributes=known).end()
"""


def report(service, stem):
    query = {"agent": "ours", "control": f"{stem}-a", "canary": f"{stem}-b", "maturity_minutes": 0}
    return service.client.get("/v1/compare", params=query, headers=bearer("read")).json()


def turns(service, stem):
    return [arm["turns"] for arm in report(service, stem).get("arms", {}).values()]


def run_python(code, variables):
    done = subprocess.run([sys.executable, "-c", code], env=variables, capture_output=True, text=True, timeout=60)
    assert (done.returncode, "hush-" in done.stdout + done.stderr) == (0, False), done.stderr
    return done


@pytest.fixture
def command(service, holdings):
    def run(token, *arguments, code=0):
        done = invoke(*arguments, url=service.url, token=secret(token) if token else "")
        assert (done.returncode, "hush-" in done.stdout + done.stderr) == (code, False), done.stderr
        return " ".join((done.stdout + done.stderr).split())

    return run


def test_a_command_says_what_its_token_lacks(service, command, tmp_path):
    file = tmp_path / "events.jsonl"
    file.write_bytes(lines(turn(number, "ours", version=f"import-{'ab'[number]}") for number in range(2)))
    assert "CANARYLOOP_TOKEN" in command(None, "import", file, code=2)
    assert "needs the role ingest" in command("read", "import", file, code=2)
    assert "401" in command("unknown", "gate", "ours-rollout", "--wait", code=2)
    assert "concerns all agents" in command("admin-ours", "rebuild", "--url", service.url, code=2)
    assert turns(service, "import") == []
    command("ingest-ours", "import", file)
    assert turns(service, "import") == [1, 1]


def test_all_that_is_done_to_a_rollout_is_recorded_under_the_token_s_name(command):
    command("admin-ours", "rollout", "start", "signed", "--agent", "ours", "--control", "a", "--canary", "b")
    command("admin", "rollout", "share", "signed", "20%")
    decide = ("rollout", "decide", "signed", "rollback", "--reason", "A test.")
    assert "cannot act as 'another'" in command("admin", *decide, "--by", "another", code=2)
    command("admin-ours", *decide)
    command("read-ours", "gate", "signed", code=1)
    command("admin", "rollout", "close", "signed")
    actions = json.loads(command("read", "rollout", "history", "signed", "--json"))["actions"]
    assert [(each["action"], each["by"]) for each in actions] == [
        ("start", "admin-ours"),
        ("share", "admin"),
        ("decision", "admin-ours"),
        ("close", "admin"),
    ]


def test_a_review_and_a_case_are_recorded_under_the_token_s_name(service, holdings, command):
    def read(path):
        return service.client.get(path, headers=bearer("read")).raise_for_status()

    item = holdings[0].item
    assert "cannot act as" in command("review-ours", "review", "unsure", item, "--reviewer", "another", code=2)
    command("admin-ours", "review", "unsure", item)
    assert "admin-ours" in [each["reviewer"] for each in read(f"/v1/review/items/{item}").json()["reviews"]]
    command("review-ours", "cases", "add", "--id", "signed", "--question", "Signed?")
    assert '"revised_by":"review-ours"' in read("/v1/cases/signed").text


def test_the_client_sends_its_token_and_says_when_that_is_refused(service, holdings):
    refused = run_python(CLIENT, environment(url=service.url, token=secret("unknown")))
    assert (refused.stdout, "answered 401" in refused.stderr, turns(service, "client")) == ("False\n", True, [])
    assert run_python(CLIENT, environment(url=service.url, token=secret("ingest-ours"))).stdout == "True\n"
    assert turns(service, "client") == [1, 1]


@pytest.mark.parametrize("page", ["operating/access.md", "guides/opentelemetry.md"])
def test_an_exporter_sends_the_header_of_the_manual(service, holdings, page):
    name, value = re.search(r"`(OTEL_EXPORTER_OTLP_HEADERS)=(\S+)`", (ROOT / "docs" / page).read_text()).groups()
    code, variables = EXPORTER.replace("otel-", f"{page}-"), {"OTEL_EXPORTER_OTLP_ENDPOINT": service.url}
    assert "401" in run_python(code, variables).stderr
    assert turns(service, page) == []
    assert run_python(code, variables | {name: value.replace("SECRET", secret("ingest-ours"))}).stderr == ""
    assert turns(service, page) == [1, 1]


def test_the_langfuse_sdk_gives_its_token_as_the_secret_key(service, holdings):
    with sdk_for(service, secret("unknown")) as sdk, pytest.raises(UnauthorizedError):
        sdk.auth_check()
    with sdk_for(service, secret("ingest-ours")) as sdk:
        assert sdk.auth_check()
        for version in "ab":
            sdk.create_score(trace_id=send_turn(sdk, "ours", f"langfuse-{version}"), name="quality", value=0.5)
        sdk.flush()
    assert "score:quality" in report(service, "langfuse")["metrics"]
    assert turns(service, "langfuse") == [1, 1]
