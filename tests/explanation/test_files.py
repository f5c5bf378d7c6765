import json

from tests.analysis.given import CANARY, CONTROL
from tests.explanation.given import failing_tool
from tests.service.in_process import invoke


def test_files_are_explained_as_json_and_as_a_page_with_no_dead_links(tmp_path):
    events, page = tmp_path / "events.jsonl", tmp_path / "report.html"
    events.write_text("\n".join(json.dumps(event, default=str) for event in failing_tool(600)))
    result = invoke("compare", events, "--control", CONTROL, "--canary", CANARY, "--explain", "--json", "--html", page)
    assert json.loads(result.stdout)["causes"][0]["value"] == "退款<b>"
    assert "退款&lt;b&gt;" in page.read_text()
    assert "/sessions?" not in page.read_text()


def test_no_cause_is_found_between_two_runs_of_one_real_agent(real_data):
    versions = ("--control", "run-a", "--canary", "run-b")
    result = invoke("compare", real_data("tau-airline.jsonl"), *versions, "--explain", "--json")
    assert json.loads(result.stdout)["causes"] == []
