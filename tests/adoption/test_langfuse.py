"""The real Langfuse SDK against a running service."""

import json
import logging
import os
import re
import subprocess
import sys
import tomllib
from datetime import timedelta
from itertools import product
from uuid import uuid4

import pytest
from langfuse import Evaluation, observe, propagate_attributes
from langfuse.api import NotFoundError

from canaryloop.clock import utc_now
from canaryloop.settings import Settings
from canaryloop.store.opening import open_store
from tests import backends
from tests.adoption.conversations import MODEL, TURNS, VERSIONS, assert_same_report
from tests.adoption.endpoint import scripted_model
from tests.adoption.langfuse_agents import CORRECTION, MANUAL
from tests.langfuse.sdk import sdk_for, send_turn, traced_turn
from tests.service.running import running_service
from tests.service.traffic import report_of, turns_in
from tests.support import ROOT

pytestmark = pytest.mark.slow


def play(library, version, service, model_url):
    exported = dict(re.findall(r"^export (\w+)=(.*)$", MANUAL, re.MULTILINE))
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("OTEL_", "LANG", "OPENAI_"))}
    variables |= {
        name: value.replace("http://127.0.0.1:8470", service.url).replace("v2.3", version)
        for name, value in exported.items()
    }
    assert variables["LANGFUSE_BASE_URL"] == service.url, "The SDK's default is a public address"
    variables |= {"OPENAI_BASE_URL": model_url, "OPENAI_API_KEY": "none", "LANGSMITH_TRACING": "false", "no_proxy": "*"}
    if version == VERSIONS[1]:
        variables |= {"LANGFUSE_FLUSH_AT": "1", "LANGFUSE_OTEL_COMPRESSION": "none"}
    command = [sys.executable, "-m", "tests.adoption.langfuse_agents", library, version]
    done = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("library", ["openai", "langchain"])
def test_the_recipe_gives_the_report_and_the_texts_of_plain_events(library, tmp_path):
    with running_service(tmp_path) as service, scripted_model(TURNS) as model_url:
        for version in VERSIONS:
            play(library, version, service, model_url)
        assert_same_report(service, "shop")
    place = {"clickhouse_url": backends.database_url(tmp_path)} if backends.SERVER else {"data_dir": service.data_dir}
    with open_store(Settings(**place)) as store, store.connection() as connection:
        found = connection.rows(
            """
            SELECT question, answer, sql, model, tools.name, tools.args, tools.result
            FROM events
            WHERE agent = 'shop' AND content IN (SELECT content FROM turns FINAL)
            ORDER BY time
            LIMIT 1 BY turn_id
            """
        )
        corrections = connection.rows("SELECT DISTINCT text FROM events WHERE agent = 'shop' AND kind = 'correction'")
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
    assert corrections == [(CORRECTION,)]


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """It has the setting that the manual shows."""
    rules = tomllib.loads(re.search(r"```toml\n(.*?)```", MANUAL, re.DOTALL)[1])["langfuse_scores"]
    with running_service(tmp_path_factory.mktemp("service"), langfuse_scores=json.dumps(rules)) as running:
        yield running


@pytest.fixture(scope="module")
def sdk(service):
    with sdk_for(service) as client:
        yield client


@pytest.fixture
def agent(sdk):
    """A new agent with one turn on its control."""
    name = f"agent-{uuid4().hex}"
    send_turn(sdk, name, "a")
    return name


@pytest.fixture
def report(service, sdk, agent):
    def read(name=agent):
        sdk.flush()
        return report_of(service, name, maturity_minutes=0)

    return read


@pytest.fixture
def canary(report):
    """Reads the canary's values of some metrics."""

    def read(*names):
        metrics = report()["metrics"]
        return [metrics[name]["canary"] for name in names]

    return read


def complaints(caplog):
    return " ".join(record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING)


def test_any_keys_pass_the_auth_check(sdk):
    assert sdk.auth_check() is True


def test_scores_wait_for_their_trace(sdk, agent, canary, caplog):
    send_turn(sdk, agent)
    trace_id = sdk.create_trace_id()
    sdk.create_score(trace_id=trace_id, name="user-feedback", value=0)
    sdk.create_score(trace_id=trace_id, name="relevance", value=0.25)
    sdk.create_score(session_id=agent, name="outcome", value=True)
    assert canary("thumbs_down", "declared_outcomes") == [None, None]
    send_turn(sdk, agent, session_id=agent, trace_id=trace_id)
    assert canary("thumbs_down", "score:relevance", "declared_outcomes") == [0.5, 0.25, 0.5]
    assert complaints(caplog) == ""


def test_a_score_on_an_observation_counts_for_its_turn_before_or_after_it(sdk, agent, canary):
    send_turn(sdk, agent)
    with traced_turn(sdk, agent), sdk.start_as_current_observation(name="call", as_type="generation") as call:
        call.score(name="with_trace", value=0.1)
        sdk.create_score(observation_id=call.id, name="early", value=0.2)
        assert canary("error") == [0]
    assert canary("score:with_trace", "score:early") == [0.1, 0.2]
    sdk.create_score(observation_id=call.id, name="late", value=0.3)
    assert canary("score:late") == [0.3]


@pytest.mark.parametrize("target", ["trace_id", "session_id"])
def test_a_changed_thumb_under_a_new_id_is_one_vote(sdk, agent, canary, target):
    aim = {target: {"trace_id": send_turn(sdk, agent, session_id=agent), "session_id": agent}[target]}
    sdk.create_score(**aim, name="user_feedback", value=1)
    assert canary("thumbs_up") == [1]
    sdk.create_score(**aim, name="user_feedback", value=0)
    assert canary("thumbs_up", "thumbs_down") == [0, 1]
    sdk.create_score(**aim, name="user_feedback", value=1, timestamp=utc_now() - timedelta(minutes=1))
    assert canary("thumbs_up", "thumbs_down") == [0, 1], "An earlier click that comes late does not stand"
    sdk.create_score(**aim, name="user_feedback", value="取消")
    assert canary("thumbs_up", "thumbs_down", "feedback_coverage") == [0, 0, 0]


@pytest.mark.parametrize("target", ["trace_id", "session_id"])
def test_of_updates_with_one_id_and_timestamp_the_last_stands(sdk, agent, canary, target):
    """That is how Langfuse's API says to update a score."""
    aim = {target: {"trace_id": send_turn(sdk, agent, session_id=agent), "session_id": agent}[target]}
    time = utc_now()
    for values in ([1], [0], [1], [1, 0], [0, 1, 1]):
        for value, name in product(values, ("user_feedback", "outcome", "tone")):
            sdk.create_score(**aim, name=name, value=value, score_id=f"{agent}-{name}", timestamp=time)
        assert canary("thumbs_up", "completion", "score:tone") == [values[-1]] * 3


def test_a_score_is_one_for_each_id(sdk, agent, canary):
    trace_id = send_turn(sdk, agent)
    for value in (1, 0.5):
        sdk.create_score(trace_id=trace_id, name="changed", value=value, score_id=agent)
        sdk.create_score(trace_id=trace_id, name="twice", value=value)
    assert canary("score:changed", "score:twice") == [0.5, 0.75]


def test_a_score_on_a_session_counts_for_each_agent_in_it(sdk, agent, report):
    other, session = f"other-{agent}", f"会话 '{agent}\\"
    send_turn(sdk, other, "a")
    send_turn(sdk, agent, session_id=session)
    send_turn(sdk, agent, session_id=session)
    report()
    sdk.create_score(session_id=session, name="quality", value=0.5)
    sdk.create_score(session_id=session, name="是否解决", value="未解决")
    report()
    send_turn(sdk, other, session_id=session)
    for name in (agent, other):
        metrics = report(name)["metrics"]
        assert [metrics[key]["canary"] for key in ("score:quality", "declared_outcomes", "completion")] == [0.5, 1, 0]


def test_the_usual_names_need_no_setting(sdk, agent, canary):
    trace_id = send_turn(sdk, agent)
    send_turn(sdk, agent)
    for name, value in {
        "用户反馈": "👍",
        "copied": True,
        "转人工": 1,
        "reask": 1,
        "manual_query": 1,
        "outcome": 1,
    }.items():
        sdk.create_score(trace_id=trace_id, name=name, value=value)
    sdk.create_score(trace_id=trace_id, name="output", value="43", data_type="CORRECTION")
    names = ("thumbs_up", "copy", "handoff", "reask", "manual_query", "declared_outcomes", "correction")
    assert canary(*names) == [0.5] * len(names)


def test_the_manual_s_setting_maps_names_and_values(sdk, agent, report, caplog):
    for scores in (
        {"stars": 1, "ticket": "closed", "tone": "curt", "debug_note": "anything"},
        {"stars": 2, "ticket": "reopened", "escalated": True, "feedback": 1},
        {"stars": 5, "ticket": "closed"},
        {"csat": "negative", "ticket": "Closed"},
    ):
        trace_id = send_turn(sdk, agent)
        for name, value in scores.items():
            sdk.create_score(trace_id=trace_id, name=name, value=value)
    found = {name: metric["canary"] for name, metric in report()["metrics"].items()}
    assert [found[name] for name in ("thumbs_up", "thumbs_down", "completion", "handoff")] == [0.25, 0.75, 0.75, 0.25]
    assert {name: found[name] for name in found if ":" in name} == {"score:tone": 0.5, "score:feedback": 1}
    assert complaints(caplog) == ""


def test_an_experiment_and_its_scores_stay_out_of_online_metrics(service, sdk, agent, report, caplog):
    def task(*, item, **_):
        """The application's own code, in the experiment's trace or in one that it starts."""
        trace_id = send_turn(sdk, agent, session_id=agent, trace_id=item.get("trace_id"))
        sdk.create_score(trace_id=trace_id, name="user_feedback", value=0)
        if item["input"] == "fail":
            raise RuntimeError("Scripted failure.")
        return "42"

    send_turn(sdk, agent, session_id=agent)
    before = report()
    result = sdk.run_experiment(
        name="nightly",
        data=[{"input": "销售额?"}, {"input": "own", "trace_id": sdk.create_trace_id()}, {"input": "fail"}],
        task=task,
        evaluators=[lambda **_: [Evaluation(name="accuracy", value=0), Evaluation(name="outcome", value=False)]],
        run_evaluators=[lambda **_: Evaluation(name="mean_accuracy", value=0)],
    )
    assert [len(item.evaluations) for item in result.item_results] == [2, 2]
    assert "API error" not in complaints(caplog)
    after = report()
    assert (turns_in(after), after["metrics"], after["warnings"]) == (2, before["metrics"], before["warnings"])
    assert "experiment-item" not in service.client.get("/v1/overview").text


def test_a_partly_bad_batch_stores_the_rest_and_the_sdk_logs_why(sdk, agent, canary, caplog):
    trace_id = send_turn(sdk, agent)
    sdk.create_score(trace_id=trace_id, name="first", value=1)
    sdk.create_score(trace_id=trace_id, name="broken", value=float("nan"))
    sdk.create_score(trace_id=trace_id, name="mood", value="sleepy")
    sdk.create_score(trace_id="order-17", name="lost", value=1)
    sdk.create_score(name="aimless", value=1)
    sdk.create_score(trace_id=trace_id, name="last", value=0.5, comment="长" * 100_000)
    assert canary("score:first", "score:last") == [1, 0.5]
    for cause in ("finite number", "langfuse_scores", "32 hexadecimal digits", "needs a traceId"):
        assert cause in complaints(caplog)


def test_decorated_functions_give_tools_costs_errors_and_questions(sdk, agent, canary):
    @observe(as_type="tool")
    def transfer_to_human(reason):
        return "已转接"

    @observe(as_type="generation")
    def generate():
        sdk.update_current_generation(model="ours", cost_details={"input": 0.25, "output": 0.125})

    @observe(name=agent)
    def answer(question, session_id):
        with propagate_attributes(version="b", session_id=session_id):
            generate()
            if question == "退款":
                transfer_to_human("refund")
                raise RuntimeError("Scripted failure.")
            return "好的"

    for question in ("怎么修改我的收货地址?", "怎么修改我的收货地址?"):
        answer(question, session_id=f"{agent}-1", langfuse_public_key=sdk.key)
    answer("Do you ship to Canada?", session_id=f"{agent}-2", langfuse_public_key=sdk.key)
    with pytest.raises(RuntimeError):
        answer("退款", session_id=f"{agent}-2", langfuse_public_key=sdk.key)
    assert canary("reask", "handoff", "error", "cost", "steps") == [0.5, 0.5, 0.25, 0.75, 0.5]


def test_prompts_datasets_and_reads_fail_as_the_manual_says(sdk):
    assert sdk.get_prompt("greeting", fallback="你好").compile() == "你好"
    for call in (
        lambda: sdk.get_prompt("greeting"),
        lambda: sdk.get_dataset("cases"),
        lambda: sdk.create_dataset(name="cases"),
        sdk.api.observations.get_many,
        sdk.api.scores.get_many,
    ):
        with pytest.raises(NotFoundError, match="This is canaryloop"):
            call()


def test_a_turn_with_media_counts_without_it(sdk, agent, report, caplog):
    parts = [{"type": "text", "text": "这是什么?"}, {"type": "image_url", "image_url": "data:image/png;base64,AAAA"}]
    with traced_turn(sdk, agent, input=[{"role": "user", "content": parts}]):
        pass
    assert turns_in(report()) == 2
    assert "Media upload error" in complaints(caplog)
