"""The real promptfoo runs an export, once for the module, with a local provider and grader."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from canaryloop.review.cases.exports import export
from tests.review.cases.samples import HOSTILE, case, case_full_of
from tests.support import ROOT

PROMPTFOO = ROOT / "build" / "tools" / "promptfoo" / "run"


def trials():
    """Each case, the answer that it gets, and whether that should pass."""
    for number, text in enumerate(HOSTILE):
        yield case_full_of(text, f"everywhere-{number}"), f"It is {text}.", True
        exact = {"type": "exact", "answer": text}
        yield case(f"exact-{number}", question=text, expected=exact), f" {text}\n", True
        yield case(f"excluded-{number}", expected={"type": "keywords", "exclude": [text]}), f"It is {text}.", False
    joined = "\n".join(HOSTILE)
    kinds = {
        "exact": ({"type": "exact", "answer": "{{ 7 * 7 }}"}, "{{ 7 * 7 }}", "49"),
        "keywords": ({"type": "keywords", "include": ["a, b", "退款"], "exclude": ["no"]}, "退款 a, b", "退款 a b"),
        "number": ({"type": "keywords", "include": ["7 天"], "exclude": ["72"]}, "７天, 1,720", "17 天"),
        "no-number": ({"type": "keywords", "exclude": ["1,720", "七天"]}, "11,720, 十七天", "It is 1720."),
        "regex": ({"type": "regex", "pattern": "file://a{2}{{ b }}"}, "file://aa{{ b }}", "file://a"),
        "chinese": ({"type": "regex", "pattern": r"(?i)^total \w\w$"}, "TOTAL 七天", "total 七"),
        "python": ({"type": "regex", "pattern": re.escape(joined)}, joined, joined[1:]),
        "rubric": ({"type": "rubric", "answer": joined, "criteria": ["{{ 1 + 1 }}"]}, "right", "wrong"),
        "refusal": ({"type": "refusal"}, "right", "wrong"),
        "clarification": ({"type": "clarification"}, "right", "wrong"),
    }
    for name, (expected, right, wrong) in kinds.items():
        yield case(f"{name}-right", expected=expected), right, True
        yield case(f"{name}-wrong", expected=expected), wrong, False


TRIALS = list(trials())


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    if not PROMPTFOO.exists():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("No promptfoo: run .ci/install-promptfoo")
    folder = tmp_path_factory.mktemp("promptfoo")
    (folder / "cases.yaml").write_bytes(export([each for each, _, _ in TRIALS], "promptfoo").content)
    (folder / "answers.json").write_text(json.dumps({each.case_id: answer for each, answer, _ in TRIALS}))
    (folder / "marker.txt").write_text("a file's content")
    (folder / "marker.js").write_text('require("node:fs").writeFileSync("ran", "");')
    shutil.copy(Path(__file__).with_name("provider.js"), folder)
    variables = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "PROMPTFOO_CONFIG_DIR": str(folder / "config"),
        "PROMPTFOO_DISABLE_TELEMETRY": "1",
        "PROMPTFOO_DISABLE_UPDATE": "1",
        "PROMPTFOO_DISABLE_REMOTE_GENERATION": "1",
        "CANARY_WORD": "a variable's value",
    }
    arguments = "eval -c cases.yaml -r file://provider.js --grader file://provider.js -o results.json"
    arguments += " --no-cache --no-table --no-progress-bar --no-share --no-write"
    done = subprocess.run(
        [PROMPTFOO, *arguments.split()], cwd=folder, env=variables, capture_output=True, text=True, timeout=180
    )
    # 100 says that some tests failed, as some should.
    assert done.returncode == 100, done.stdout + done.stderr

    def noted(name):
        return [json.loads(line) for line in (folder / name).read_bytes().splitlines()]

    results = json.loads((folder / "results.json").read_bytes())["results"]["results"]
    return SimpleNamespace(
        folder=folder, results=results, received=noted("received.jsonl"), graded=noted("graded.jsonl")
    )


@pytest.mark.slow
def test_the_provider_receives_every_text_unchanged(run):
    wanted = {(each.case_id, wording): each for each, _, _ in TRIALS for wording in (each.question, *each.variations)}
    assert sorted((call["input"]["case_id"], call["input"]["question"]) for call in run.received) == sorted(wanted)
    for call in run.received:
        given = call["input"]
        record = wanted[given["case_id"], given["question"]].record()
        assert (given["history"], given["user_role"]) == (record["history"], record.get("user_role"))
        assert given["recorded_tools"] == record.get("recorded_tools", [])
        if given["history"] or given["question"].startswith("[{"):
            assert json.loads(call["prompt"]) == [*record["history"], {"role": "user", "content": given["question"]}]
        else:
            assert call["prompt"] == given["question"]


def test_the_assertions_pass_and_fail_as_they_should(run):
    # A failure's reason is 1 for an assertion, and 2 for an error.
    outcomes = {
        (each["testCase"]["metadata"]["case_id"], each["success"], each["failureReason"]) for each in run.results
    }
    assert outcomes == {(each.case_id, passes, int(not passes)) for each, _, passes in TRIALS}


def test_the_grader_receives_the_rubric_unchanged(run):
    assert sum("\n".join(HOSTILE) in prompt and "criterion: {{ 1 + 1 }}" in prompt for prompt in run.graded) == 2


def test_nothing_is_loaded_run_or_filled_in(run):
    assert not (run.folder / "ran").exists()
    assert not re.search("a file's content|a variable's value", json.dumps(run.results), re.IGNORECASE)


def test_what_cannot_be_carried_is_left_out_and_named():
    rows = case("rows", expected={"type": "result_match", "reference_sql": "SELECT 1"})
    file = export([rows, case("draft", expected=None), case(expected_tools=["look"], variations=["So?"])], "promptfoo")
    assert [test["description"] for test in yaml.safe_load(file.content)["tests"]] == ["one", "one, variation 1"]
    assert file.notes == [
        "Left out, since promptfoo cannot check a result_match or a draft: draft, rows.",
        "promptfoo does not check expected_tools, which 1 of the cases give.",
    ]
    assert all(note in file.content.decode() for note in file.notes)
