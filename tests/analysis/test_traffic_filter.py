"""`where`, and the test environments that are left out by default. The traffic is simulated."""

import pytest
from pydantic import ValidationError

from canaryloop.analysis.comparison import compare
from canaryloop.analysis.comparison.options import Options, Rules
from canaryloop.analysis.planning.measure import measure_agent
from canaryloop.analysis.planning.request import PlanRequest
from canaryloop.analysis.sessions.environments import is_test_environment
from canaryloop.analysis.sessions.settling.settle import settle
from canaryloop.errors import InputError
from canaryloop.settings import Settings
from tests.analysis.given import (
    CANARY,
    CONTROL,
    NOW,
    SETTINGS,
    add,
    at,
    feedback,
    read_report,
    report_on,
    score,
    sessions,
    turn,
)
from tests.analysis.rolling import Process, codes, meanwhile


def tagged(tag, version, count, *, environment=None, **fields):
    """Sessions whose ids and users differ from those of any other tag."""
    fields |= {"attributes": {"environment": environment}} if environment else {}
    return [
        event | {name: f"{tag}-{event[name]}" for name in ("session_id", "user_id") if name in event}
        for event in sessions(version, count, **fields)
    ]


def healthy(tag="real", **fields):
    return tagged(tag, CONTROL, 300, completed=0.6, **fields) + tagged(tag, CANARY, 300, completed=0.9, **fields)


@pytest.mark.parametrize("production", ["production", None])
def test_failing_qa_sessions_do_not_roll_a_healthy_canary_back(store, production):
    process = Process(store)
    process.start()
    add(store, healthy(environment=production) + tagged("qa", CANARY, 300, completed=0, environment="QA"))
    report = process.evaluate()
    assert (report.verdict, report.rollback_at, codes(report)) == ("promote", None, ["test_traffic"])
    assert report.arms.canary.sessions == 300
    assert report.excluded.model_dump() == {
        "environments": ["QA"],
        "control": {"sessions": 0, "turns": 0},
        "canary": {"sessions": 300, "turns": 300},
    }


def test_a_filtered_report_is_the_report_on_that_traffic_alone(store):
    alone = report_on(store, healthy(scenario="退款 a=b"))
    assert report_on(store, tagged("faq", CANARY, 600, completed=0, scenario="faq")).verdict == "rollback"
    filtered = read_report(store, where="scenario=退款 a=b")
    assert filtered == alone.model_copy(update={"where": {"scenario": ("退款 a=b",)}})


def warning(report, code):
    (found,) = [each for each in report.warnings if each.code == code]
    return found


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("", {}),
        (None, {}),
        ("role=店长", {"user_role": ("店长",)}),
        (" attributes.tier = a b=c , tier=a", {"tier": ("a", "a b=c")}),
        (["model=b", "scenario=x", "model=a"], {"model": ("a", "b"), "scenario": ("x",)}),
        ("attributes.role=x,attributes.model=y", {"attributes.model": ("y",), "attributes.role": ("x",)}),
        ({"city": "Austin, TX", "plan": [2, True]}, {"city": ("Austin, TX",), "plan": ("2", "true")}),
        ('{"city": "a, b"},{"role": ["x"]}', {"city": ("a, b",), "user_role": ("x",)}),
    ],
)
def test_a_filter_is_read_from_a_string_a_list_or_a_mapping_and_survives_storing(given, expected):
    rules = Rules(where=given)
    assert rules.where == Rules.model_validate_json(rules.model_dump_json()).where == expected


@pytest.mark.parametrize(
    "given",
    [
        *("refund", "scenario=a,b", "scenario=", "=a", "attributes.=a", "scenario!=a", "{oops", "a=\udc80", 7, [7]),
        *({"a": []}, {"a": None}, {"a": 1.5}, {"a": {"b": "c"}}, {"a": list(range(101))}, {"a": "x" * 1001}),
    ],
    ids=lambda given: ascii(given)[:20],
)
def test_a_filter_that_could_mean_something_else_is_refused(given):
    with pytest.raises(ValidationError, match=r"should|can only"):
        Options(where=given)


def test_values_of_one_field_mean_any_and_several_fields_mean_all(store):
    awkward = "it's a \\ {agent:String}, %s"
    events = [
        turn(f"{scenario}{role}{version}", version=version, scenario=scenario, user_role=role, model=scenario, **more)
        for scenario in "abc"
        for role, more in (("x", {"attributes": {awkward: awkward, "role": "y"}}), ("y", {}))
        for version in (CONTROL, CANARY)
    ]
    report_on(store, events)
    for where, count in [
        ("scenario=a,scenario=b", 4),
        ("scenario=a,scenario=b,role=x", 2),
        ("model=c", 2),
        ("attributes.role=y,role=x", 3),
        ({awkward: awkward}, 3),
    ]:
        arms = read_report(store, where=where).arms
        assert (arms.control.sessions, arms.canary.turns) == (count, count), where


def test_segments_and_mixed_sessions_see_only_the_chosen_traffic(store):
    versions = enumerate((CONTROL, CANARY))
    mixed = [turn(f"m{n}", str(place), version=one, scenario="mixed") for place, one in versions for n in range(99)]
    assert "mixed_sessions" in codes(report_on(store, healthy(scenario="faq", user_role="boss") + mixed))
    report = read_report(store, where="role=boss")
    assert (codes(report), [segment.value for segment in report.segments]) == ([], ["faq"])


def test_a_filter_that_matches_nothing_names_what_exists(store):
    report_on(store, healthy(scenario="refund", attributes={"tier": "金"}))
    for where, named in [
        ("scenario=refnud", "values of scenario are 'refund'"),
        ("teir=金", "No turn has a value of teir. The other fields are 'scenario', 'user_role', 'model', 'tier'."),
        ("scenario=refund,tier=银", "values of tier are '金'"),
    ]:
        # The second span is still empty, as that of a rollout is at its start.
        for since in (None, at(1000)):
            report = read_report(store, where=where, since=since)
            assert (report.verdict, warning(report, "no_match").blocks) == ("wait", True)
            assert named in report.reason
            assert report.metrics["completion"].guard
    assert "no_match" not in codes(read_report(store, where="scenario=refund", since=at(1000)))
    note = warning(read_report(store, where="scenario=refund,scenario=biling"), "unmatched_value")
    assert (note.blocks, "'biling'" in note.message) == (False, True)


def test_a_filter_that_only_one_version_matches_is_named(store):
    events = tagged("a", CONTROL, 50, model="old") + tagged("a", CANARY, 50, model="new")
    message = warning(report_on(store, events, where="model=old"), "no_match").message
    assert message.startswith("No turn of the canary matches")
    assert "values of model are 'new'" in message


def test_failures_that_lack_the_filters_field_are_not_hidden_by_it(store):
    assert report_on(store, healthy(model="big"), where="model=big").verdict == "promote"
    report = report_on(store, tagged("crashed", CANARY, 100, completed=0), where="model=big")
    assert (report.verdict, codes(report)) == ("wait", ["missing_field"])
    assert "25.0% of the canary's turns have no model, against 0.0% of control's" in report.reason
    assert codes(report_on(store, tagged("crashed", CONTROL, 90), where="model=big")) == []


def test_plain_variants_are_test_environments_and_production_never_is():
    tests = (
        "staging Staging-EU QA2 qa_2 dev development stage testing local sandbox UAT preprod pre-prod ci eu-staging "
        "dev-pre-prod 测试 测试环境 预发布 预生产 华东测试2"
    )
    others = "production PROD prod-test-region test-prod2 default latest qatar devices city ab-test 生产 灰度测试"
    assert [name for name in tests.split() if not is_test_environment(name, SETTINGS)] == []
    assert [name for name in ["", *others.split()] if is_test_environment(name, SETTINGS)] == []


def test_the_setting_replaces_the_list(store):
    own = Settings(test_environments=["Prod-Shadow", "env1"])
    names = ("prod-shadow-2", "ENV1", "env10", "prod", "staging")
    assert [is_test_environment(name, own) for name in names] == [True, True, False, False, False]
    events = healthy() + tagged("qa", CANARY, 10, environment="qa")
    assert report_on(store, events, Settings(test_environments=[])).arms.canary.sessions == 310


def test_an_agent_with_only_test_traffic_is_judged_on_it(store):
    of_another_agent = [turn("real", agent="other")]
    report = report_on(store, healthy(environment="staging") + of_another_agent)
    assert (report.verdict, report.excluded, codes(report)) == ("promote", None, [])


def test_a_turn_that_was_revised_into_staging_is_not_other_traffic(store):
    report_on(store, [*healthy(environment="staging"), turn("late")])
    report = report_on(store, [turn("late", revision=1, attributes={"environment": "staging"})])
    assert (report.arms.control.sessions, report.excluded) == (301, None)


@pytest.mark.parametrize(("completed", "in_staging"), [(0.1, "rollback"), (0.95, "promote")])
def test_a_canary_that_has_run_only_in_staging_waits_unless_staging_is_chosen(store, completed, in_staging):
    """Production's turns are from before the span, so that the span itself holds nothing but tests."""
    events = tagged("real", CONTROL, 10, first_minute=-700) + tagged(
        "s", CONTROL, 300, completed=0.6, environment="stg"
    )
    events += tagged("s", CANARY, 300, completed=completed, environment="stg")
    report = report_on(store, events, since=at(0))
    assert (report.verdict, report.arms.canary.turns, report.excluded.canary.sessions) == ("wait", 0, 300)
    assert not warning(report, "test_traffic").blocks
    chosen = read_report(store, where="attributes.environment=stg")
    assert (chosen.verdict, chosen.excluded, chosen.arms.control.sessions) == (in_staging, None, 300)


def test_what_only_test_traffic_sends_is_not_measured_in_production(store):
    alone = report_on(store, tagged("real", CONTROL, 300) + tagged("real", CANARY, 300))
    rich = {"latency_ms": 5, "error": False, "question": "Sales?", "answer": "42", "tools": [], "cost_usd": 1}
    events = tagged("qa", CANARY, 20, environment="qa", completed=0.5, handoff=0.5, **rich)
    events += [feedback("thumbs_down", f"qa-{CANARY}-0", "1"), score("helpful", 1, f"qa-{CANARY}-0")]
    events += tagged("m", CANARY, 1, environment="qa", model="in-house", input_tokens=1, output_tokens=1)
    report = report_on(store, events)
    assert (report.verdict, report.reason, report.metrics) == ("wait", alone.reason, alone.metrics)
    assert codes(report) == ["test_traffic", *codes(alone)]


def test_the_first_test_sessions_do_not_slip_into_a_report_that_is_under_way(store, monkeypatch):
    def arrive():
        add(store, tagged("qa", CANARY, 600, completed=0, environment="qa"))
        settle(store, SETTINGS)

    meanwhile(monkeypatch, compare, "find_segment_field", arrive)
    assert report_on(store, healthy()).arms.canary.sessions == 300


def test_an_environment_for_each_of_very_many_hosts_still_counts(store):
    hosts = tagged("a", CONTROL, 1100, attributes=lambda number: {"environment": f"host-{number}"})
    report = report_on(store, hosts + tagged("qa", CANARY, 3, environment="qa"))
    assert (report.arms.control.turns, report.arms.canary.turns, report.excluded.canary.turns) == (1100, 0, 3)


def test_a_rollout_keeps_its_filter(store):
    add(store, healthy(scenario="refund") + tagged("faq", CANARY, 600, completed=0, scenario="faq"))
    Process(store).start(where="scenario=refund")
    restarted = Process(store)
    assert restarted.report().where == {"scenario": ("refund",)}
    assert restarted.start(where={"scenario": ["refund"]}).notes == []
    assert "`where` differs" in restarted.start(where="scenario=faq").notes[0]
    report = restarted.evaluate()
    assert (report.verdict, report.where) == ("promote", {"scenario": ("refund",)})


def test_the_control_is_the_version_that_serves_the_chosen_traffic(store):
    events = tagged("a", "old", 20, scenario="faq") + tagged("a", "older", 5, scenario="refund")
    add(store, events + tagged("a", "next", 300, environment="staging"))
    process = Process(store)
    for name, where in {"old": "", "older": "scenario=refund", "next": "environment=staging"}.items():
        assert process.start(name, control=None, where=where).rollout.control == name
    with pytest.raises(InputError, match="where scenario is 'none'"):
        process.start(control=None, where="scenario=none")


def test_a_plan_measures_the_chosen_traffic(store):
    report_on(store, healthy(scenario="faq") + tagged("qa", CANARY, 300, completed=0, environment="qa"))
    for where, completion in [("", 0.75), ("scenario=faq", 0.75), ("environment=qa", 0)]:
        measured = measure_agent(store, SETTINGS, PlanRequest(where=where), NOW)
        assert measured.baselines["completion"].level == pytest.approx(completion)
    with pytest.raises(InputError, match="values of scenario are 'faq'"):
        measure_agent(store, SETTINGS, PlanRequest(where="scenario=fax"), NOW)
