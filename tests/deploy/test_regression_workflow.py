"""The recipe's shell steps, on the tutorial's agent. Copies stand in for checkouts and cache, a script for `gh`."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from tests.service.running import environment
from tests.support import CANARYLOOP, ROOT

WORKFLOW = yaml.safe_load((ROOT / "deploy" / "ci" / "regression.yml").read_text())
_, *STEPS = (step for step in WORKFLOW["jobs"]["regression"]["steps"] if "run" in step)
MAIN = """
import json, os, sys, agent
request = json.load(sys.stdin)
with open(os.environ["HOME"] + "/calls", "a") as calls:
    print(os.path.basename(os.getcwd()), request["case_id"], file=calls)
with open(os.environ["HOME"] + "/calls") as calls:
    first = calls.read().count(os.path.basename(os.getcwd()) + " " + request["case_id"]) == 1
print(json.dumps(({version})(request)))
"""
VERSIONS = {
    "v1": "agent.v1",
    "v2": "agent.v2",
    "wavering": "agent.v1 if first else agent.v2",
    "lucky": "agent.v2 if first else agent.v1",
}
SQL = "SELECT sum(amount) FROM orders WHERE region = 'east' AND status = 'paid'"
ADDED = {"case_id": "east", "question": "华东的销售额？", "expected": {"type": "result_match", "reference_sql": SQL}}


def run_workflow(home, old, new, added):
    """Gives the exit code of `diff`, and the cases that the old version was asked. With no `old`, it cannot start."""
    work = home / "work"
    shutil.rmtree(work, ignore_errors=True)
    for name, version in (("old", old), ("new", new)):
        shutil.copytree(ROOT / "examples" / "sales-agent", work / name)
        if version:
            (work / name / "main.py").write_text(MAIN.format(version=VERSIONS[version]))
    with (work / "new" / "cases.jsonl").open("a") as cases:
        cases.writelines(json.dumps(case) + "\n" for case in added)
    (work / "runs").mkdir()
    if (home / "cached").exists():
        shutil.copy(home / "cached", work / "runs" / "old.jsonl")
    (home / "calls").write_text("")
    (home / "gh").write_text('#!/bin/sh\ncp "$5" "$HOME/comment"')
    (home / "gh").chmod(0o755)
    ours = {"CASES_FILE": "cases.jsonl", "SETUP": "python agent.py setup", "COMMAND": "python main.py"}
    github = {"OLD_VERSION": "a1", "NEW_VERSION": "b2", "NUMBER": "1", "GITHUB_STEP_SUMMARY": str(home / "summary")}
    path = f"{home}:{Path(CANARYLOOP).parent}:{os.environ['PATH']}"
    variables = environment() | WORKFLOW["env"] | ours | github | {"HOME": str(home), "PATH": path}
    done = {
        step["name"]: subprocess.run(
            ["bash", "-e", "-c", step["run"]],
            cwd=work / step.get("working-directory", ""),
            env=variables,
            capture_output=True,
            text=True,
        )
        for step in STEPS
    }
    code = done.pop("Compare").returncode
    assert [each.stderr for each in done.values() if each.returncode] == []
    shutil.copy(work / "runs" / "old.jsonl", home / "cached")
    assert (ElementTree.parse(work / "runs" / "junit.xml").getroot().get("failures") != "0") == (code == 1)
    calls = [line.split() for line in (home / "calls").read_text().splitlines()]
    return code, {case_id for folder, case_id in calls if folder == "old"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "code", "said"), [("v2", 1, "1 case went from right to wrong"), ("v1", 0, "Still failing (1)")]
)
def test_the_old_version_runs_just_the_added_case_and_excuses_it_only_by_failing_it(old, code, said, tmp_path):
    assert run_workflow(tmp_path, old, "v1", []) == (0, {"sales-orders", "sales-west"})

    assert run_workflow(tmp_path, None, "v1", [ADDED]) == (1, set())
    assert "no result in OLD" in (tmp_path / "comment").read_text()

    assert run_workflow(tmp_path, old, "v1", [ADDED]) == (code, {"east"})
    assert said in (tmp_path / "comment").read_text()


@pytest.mark.slow
def test_a_case_that_fails_once_is_called_again_and_does_not_block(tmp_path):
    assert run_workflow(tmp_path, "v2", "wavering", [ADDED])[0] == 0
    assert "Wavering (1)" in (tmp_path / "comment").read_text()


@pytest.mark.slow
def test_a_case_that_the_old_version_passed_by_luck_does_not_block(tmp_path):
    assert run_workflow(tmp_path, "lucky", "v1", [ADDED])[0] == 0
    assert "OLD passed 0 of 6 further trials" in (tmp_path / "comment").read_text()
