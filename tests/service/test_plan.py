"""The plan, by its command and its route."""

import json

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from canaryloop.analysis.planning.request import PlanRequest
from canaryloop.errors import InputError
from canaryloop.service.cli.main import app
from tests.service.in_process import invoke, local_service
from tests.support import ROOT

EVENTS = ROOT / "examples" / "simulated-events.jsonl"


def plan(line):
    return CliRunner().invoke(app, ["plan", *line.split()], catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with local_service(tmp_path_factory.mktemp("plan")) as service:
        assert service.client.post("/v1/events", content=EVENTS.read_bytes()).status_code == 200
        yield service


def test_a_plan_is_a_few_sentences_and_a_table_within_80_columns():
    shown = plan("--baseline completion=70% --harm completion=5pt --share 10% --users-per-day 2,000")
    lines = shown.splitlines()
    assert "an equal canary is promoted after" in lines[0]
    assert any(line.startswith("completion -5pt") and "rollback" in line for line in lines)
    assert max(map(len, lines)) <= 80


def test_watched_signs_are_only_named_unless_one_is_harmed():
    shown = " ".join(plan("--users-per-day 2000 --baseline reask=9% --harm pushback=10pt").split())
    assert "pushback +10pt rollback" in shown
    assert "pushback 2.5pt. Also watched: reask." in shown


def test_a_canary_that_cannot_be_promoted_is_shown_no_verdict():
    shown = " ".join(plan("--users-per-day 2000 --declared-outcomes 0 --baseline completion=100%").split())
    assert shown.startswith("No canary can be promoted")
    assert "equal none - - -" in shown


def test_a_small_population_is_shown_routed_by_session():
    shown = plan("--users-per-day 55 --population 60 --sessions-per-user 10")
    assert shown.startswith("The population is too small")
    assert "By session, 50%" in shown


def test_every_parameter_of_the_route_has_a_flag():
    flags = {parameter.name for parameter in get_command(app).commands["plan"].params}
    assert set(PlanRequest.model_fields) - flags == {"by", "before_after"}


@pytest.mark.parametrize(
    ("line", "flag"),
    [
        ("--harm completion=5pt", "--users-per-day"),
        ("--users-per-day many", "--users-per-day"),
        ("--users-per-day 9 --harm completion=5%", "--harm"),
        ("--users-per-day 9 --margin copy=2pt", "--baseline"),
        ("--users-per-day 9 --declared-outcomes 10", "--declared-outcomes"),
        ("--users-per-day 9 --routing cookie", "--routing"),
        ("--users-per-day 9 --url http://127.0.0.1:8470", "--agent"),
    ],
)
def test_a_mistake_names_its_flag(line, flag):
    with pytest.raises(InputError, match=f"{flag}[ :,]"):
        plan(line)


def test_files_and_the_service_give_the_same_plan(service):
    flags = "--agent bi --control v2.2 --harm cost=20% --harm handoff=5pt --share 50% --deadline 30d --json"
    flags += " --since 2020-01-01T00:00:00 --time-zone Asia/Shanghai"
    from_files = invoke("plan", EVENTS, *flags.split())
    assert from_files.returncode == 0, from_files.stderr
    result = json.loads(from_files.stdout)
    assert result == json.loads(plan(f"{flags} --url {service.url}"))
    assert [each["metric"] for each in result["forecasts"]] == [None, "cost", "handoff"]
    assert result["traffic"]["measured_days"] > 1


def test_the_route_plans_from_given_rates_too(service):
    reply = service.client.get("/v1/plan", params={"users_per_day": 2000, "harms": "completion=5pt"})
    assert reply.json() == json.loads(plan("--users-per-day 2000 --harm completion=5pt --json"))


@pytest.mark.parametrize(
    ("query", "status", "words"),
    [("agent=ib", 404, "'bi'"), ("", 422, "'users_per_day'"), ("agent=bi&harm=cost%3D1", 422, "'harm'")],
)
def test_the_route_names_what_is_wrong(service, query, status, words):
    reply = service.client.get(f"/v1/plan?{query}")
    assert (reply.status_code, words in reply.json()["detail"]) == (status, True)


def test_a_refusal_by_the_service_names_the_flag(service):
    with pytest.raises(InputError, match="option --harm names copy"):
        plan(f"--agent bi --harm copy=5pt --url {service.url}")
