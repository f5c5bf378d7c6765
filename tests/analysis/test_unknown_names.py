"""Rollouts whose agent or control has never sent a turn."""

from canaryloop.settings import Settings
from tests.analysis.given import add, turn
from tests.analysis.rolling import Process, codes, good

AGENTS = ("shop", "billing", "helpdesk", "search", "translator", "planner", "购物助手")


def test_a_mistyped_agent_blocks_and_the_nearest_names_come_first(store):
    process = Process(store)
    process.start(agent="HelpDsk")
    report = process.evaluate()
    assert (codes(report), report.warnings[0].blocks) == (["unknown_agent"], True)
    assert "'HelpDsk' has never sent a turn" in report.reason
    add(store, [turn("s", agent=agent) for agent in AGENTS])
    assert "nearest names are 'helpdesk', " in process.evaluate().reason
    add(store, [turn("s", agent="HelpDsk")])
    assert "unknown_agent" not in codes(process.evaluate())


def test_a_mistyped_control_blocks_and_the_agent_s_own_versions_are_listed(store):
    good(store)
    add(store, [turn("s", agent="other", version="V1.")])
    process = Process(store)
    process.start(control="V1")
    (warning,) = (each for each in process.evaluate().warnings if each.code == "unknown_control")
    assert warning.blocks
    assert "are 'v1', 'v2'." in warning.message


def test_no_other_agent_is_named_once_a_token_is_limited_to_the_rollout_s_agent(store):
    add(store, [turn("s", agent="helpdesk")])
    worker = Process(store)
    worker.start(agent="help")
    assert "helpdesk" in worker.evaluate().reason
    settings = Settings(tokens={"team": {"secret": "s" * 24, "roles": ["read"], "agent": "help"}})
    rollouts = Process(store, worker.now, settings).rollouts
    shown = [rollouts.report("web"), rollouts.history("web"), *rollouts.latest("help")]
    assert codes(shown[0]) == ["unknown_agent"]
    assert not any("helpdesk" in each.model_dump_json() for each in shown)
