"""Runs for the tests of comparing and keeping them."""

import json

from canaryloop.regression.runs.models import Run
from canaryloop.regression.runs.run_file import dump_run
from tests.service.in_process import invoke

_STATUSES = {"P": "passed", "F": "failed", "J": "not_judged", "C": "case_fault"}
NASTY = (
    '\x1b[31m\x1b]0;title\x07 \x00\x0b\uffff\u202e @team #12 https://example.com ``` `` \\| | </details> ]]> & "\n'
    "::error::x ##[error]y [[ATTACHMENT|a]] <script>alert(1)</script><img src=x> [a](b) {{ 7 * 7 }} "
    "[bold]上月\n```\n# x"
)


def made_run(run_id, cases, **plan):
    """Each case is its trials, as letters of `_STATUSES` and `-` for not run, or a dict with them under `trials`."""
    listed, attempts, repeats = [], [], 1
    for case_id, given in cases.items():
        fields = {"trials": given} if isinstance(given, str) else dict(given)
        trials, reply, check = fields.pop("trials"), fields.pop("reply", {}), fields.pop("check", {})
        listed.append({"case_id": case_id, "revision": "r1", "wordings": [f"What of {case_id}?"]} | fields)
        repeats = max(repeats, len(trials))
        attempts += [
            {
                "case_id": case_id,
                "repeat": repeat,
                "reply": None if reply is None else {"answer": f"{_STATUSES[letter]} in {run_id}"} | reply,
                "checks": [{"layer": "result", "name": "exact", "status": _STATUSES[letter]} | check],
            }
            for repeat, letter in enumerate(trials)
            if letter != "-"
        ]
    usual = {"version": f"v-{run_id}", "agent": "bi", "started_at": "2026-09-14T08:00:00Z", "repeats": repeats}
    return Run(run_id=run_id, cases=listed, attempts=attempts, **usual | plan)


def nasty_run(run_id, trials):
    reply, check = {"answer": NASTY, "sql": NASTY + ";"}, {"name": NASTY, "reason": NASTY, "score": 1}
    labels = {"wordings": [NASTY], "scenario": NASTY, "difficulty": "`a\\", "tags": [NASTY]}
    judge = {"model": "m", "rubric": "r", "warning": NASTY}
    case = {"trials": trials, "reply": reply, "check": check} | labels
    return made_run(run_id, {NASTY: case}, version=NASTY, agent=NASTY + run_id, judge=judge)


def written(folder, run):
    path = folder / f"{run.run_id}.jsonl"
    path.write_bytes(dump_run(run))
    return path


def intercode(path, version):
    """By case id: the version's turn, with `completed` from its outcome."""
    events = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    completed = {each["session_id"]: each["completed"] for each in events if each["type"] == "outcome"}
    return {
        f"spider-{each['session_id'].partition('/')[2]}": each | {"completed": completed[each["session_id"]]}
        for each in events
        if each.get("version") == version
    }


_REPLAY = """
import json, pathlib
replies = json.loads(pathlib.Path("replies.json").read_text())
def agent(request):
    return replies[request["case_id"]]
"""


def replay_intercode(path, version, folder):
    """Has `regress run` replay a version. Spider's databases are not here, so InterCode's reward marks each answer."""
    cases, replies = [], {}
    for case_id, turn in intercode(path, version).items():
        labels = {"scenario": turn["scenario"], "difficulty": turn["attributes"]["difficulty"]}
        expected = {"type": "keywords", "include": ["-- rewarded"]}
        cases.append({"case_id": case_id, "question": turn["question"], "expected": expected} | labels)
        answer = turn.get("answer", "") + " -- rewarded" * turn["completed"]
        replies[case_id] = {"answer": answer, "tools": turn.get("tools", [])}
    (folder / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    (folder / "replies.json").write_text(json.dumps(replies))
    (folder / "replay.py").write_text(_REPLAY)
    flags = ["--cases", "cases.jsonl", "--callable", "replay:agent", "--version", version, "--out", f"{version}.jsonl"]
    done = invoke("regress", "run", *flags, cwd=folder)
    assert done.returncode == 0, done.stderr
    return folder / f"{version}.jsonl"
