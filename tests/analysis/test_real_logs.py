import re

import pytest

from benchmarks.inferred_completion import agreement
from tests.analysis.given import NOW, report_on
from tests.support import ROOT

LATER = NOW.replace(month=12)


def test_a_weaker_sql_agent_is_rolled_back(store, real_data):
    events = real_data("intercode-sql.jsonl").read_bytes().splitlines()
    report = report_on(store, events, agent=None, control="gpt-3.5-handicap", canary="gpt-3.5", now=LATER)
    completion, cost = report.metrics["completion"], report.metrics["cost"]
    assert (completion.control, completion.canary) == pytest.approx((753 / 1034, 489 / 1034))
    assert (cost.control, cost.canary, cost.status) == (None, None, "no_data")
    assert report.verdict == "rollback"


def test_two_runs_of_one_airline_agent_wait(store, real_data):
    events = real_data("tau-airline.jsonl").read_bytes().splitlines()
    report = report_on(store, events, agent=None, control="run-a", canary="run-b", now=LATER)
    assert (report.metrics["handoff"].control, report.metrics["handoff"].canary) == (0.22, 0.26)
    assert (report.arms.control.turns, report.arms.canary.turns) == (681, 660)
    assert (report.verdict, report.warnings) == ("wait", [])


def test_the_manual_gives_the_measured_agreement_of_inferred_completion(store, real_data):
    counts = agreement(store, real_data("tau-airline.jsonl"))
    page = (ROOT / "docs/evidence/language.md").read_text()
    table = re.findall(r"^\| Declared (completed|failed) \| (\d+) \| (\d+) \|$", page, re.MULTILINE)
    assert [(int(yes), int(no)) for _, yes, no in table] == [(counts[was, True], counts[was, False]) for was in (1, 0)]
    assert f"{(counts[True, True] + counts[False, False]) / 200:.1%}" in page
