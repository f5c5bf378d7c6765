import json
import re
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import cmarkgfm
import pytest
from cmarkgfm.cmark import Options

from canaryloop.regression.diff.compare import compare_runs
from canaryloop.regression.diff.junit import as_junit
from canaryloop.regression.diff.markdown import as_markdown
from canaryloop.service.cli.terminal.diff import print_diff
from canaryloop.service.http.pages.runs_file import as_html
from tests.regression.made_runs import NASTY, made_run, nasty_run, written
from tests.service.in_process import invoke


def diff_of(old, new):
    return compare_runs(made_run("old", old), made_run("new", new))


def ids(diff, change):
    return [case.case_id for case in diff.cases[change]]


def must(trials):
    return {"trials": trials, "must_pass": True}


def edited(trials):
    return {"trials": trials, "revision": "r2"}


@pytest.mark.parametrize(
    ("old", "new", "change", "blocks", "code"),
    [
        ("P", "P", "still_passing", None, 0),
        ("P", "F", "right_to_wrong", "right_to_wrong", 1),
        ("F", "P", "wrong_to_right", None, 0),
        ("F", "F", "still_failing", None, 0),
        ("PPP", "FFF", "right_to_wrong", "right_to_wrong", 1),
        ("P", "FFF", "right_to_wrong", "right_to_wrong", 1),
        ("PPP", "F", "right_to_wrong", "right_to_wrong", 1),
        ("PJ-", "FJ-", "right_to_wrong", "right_to_wrong", 1),
        ("PPP", "PFF", "unstable", None, 0),
        ("PPF", "FFF", "unstable", None, 0),
        ("PFF", "PPP", "unstable", None, 0),
        ("PPPPP", "PFFFF", "right_to_wrong", "right_to_wrong", 1),
        ("PPPPPPPPPF", "PFFFFFFFFF", "right_to_wrong", "right_to_wrong", 1),
        ("PFFFFFFFFF", "PPPPPPPPPF", "wrong_to_right", None, 0),
        ("F", must("F"), "still_failing", "must_pass", 1),
        ("PPP", must("PPF"), "unstable", "must_pass", 1),
        ("P", must("P"), "still_passing", None, 0),
        ("P", must("C"), "case_fault", "incomplete", 3),
        (None, "P", "added", None, 0),
        (None, "F", "added", "no_old_result", 1),
        (None, "PPF", "added", "no_old_result", 1),
        ("F", edited("F"), "changed", "no_old_result", 1),
        ("P", edited("F"), "changed", "no_old_result", 1),
        ("F", edited("P"), "changed", None, 0),
        ("-", "F", "unknown_in_old", "no_old_result", 1),
        ("J", "F", "unknown_in_old", "no_old_result", 1),
        ("C", "F", "unknown_in_old", "no_old_result", 1),
        ("J", "P", "unknown_in_old", None, 0),
        ("P", "J", "unknown_in_new", "incomplete", 3),
        ("F", "-", "unknown_in_new", "incomplete", 3),
        (None, "J", "unknown_in_new", "incomplete", 3),
        ("PPP", "PPJ", "unknown_in_new", "incomplete", 3),
        ("PPP", "PF-", "unstable", "incomplete", 3),
        ("FFF", "FF-", "still_failing", "incomplete", 3),
        ("P", {"trials": "P", "wordings": ["a", "b"]}, "unknown_in_new", "incomplete", 3),
        ("P", "C", "case_fault", "incomplete", 3),
        ("C", "C", "case_fault", None, 0),
        ("F", "C", "case_fault", None, 0),
        ("P", edited("C"), "case_fault", None, 0),
        (must("P"), None, "removed", "incomplete", 3),
        ("PP", "CJ", "case_fault", "incomplete", 3),
        ("P", None, "removed", None, 0),
    ],
)
def test_what_becomes_of_a_case_decides_the_exit_code(old, new, change, blocks, code):
    def beside_a_steady_case(given):
        trials = given["trials"] if isinstance(given, dict) else given or "P"
        return {"steady": "P" * len(trials)} | ({"it": given} if given else {})

    diff = diff_of(beside_a_steady_case(old), beside_a_steady_case(new))
    found = [(name, case.blocks) for name, cases in diff.cases.items() for case in cases if case.case_id == "it"]
    assert (found, diff.exit_code) == ([(change, blocks)], code)
    report = ElementTree.fromstring(as_junit(diff))
    assert (report.get("failures") != "0", report.get("errors") != "0") == (code == 1, code == 3)
    passed = code == 0 and new in ("P", "PPP", must("P"), edited("P"))
    marks = [mark.tag for mark in report.find(".//testcase[@name='it']")]
    assert marks == ([] if passed else [{0: "skipped", 1: "failure", 3: "error"}[code]])


@pytest.mark.parametrize("new", [{}, {"a": "C"}])
def test_a_run_that_tested_nothing_is_no_pass(new):
    assert diff_of({"a": "P"}, new).exit_code == 3


def test_a_run_that_is_compared_with_itself_passes_with_a_warning():
    same = made_run("old", {"a": "P", "b": "F"})
    diff = compare_runs(same, same)
    assert (diff.exit_code, diff.warnings, diff.paired.pass_rate.cases) == (0, ["OLD and NEW are the same run."], 2)


@pytest.mark.parametrize(
    "old",
    [{"other": "P"}, {"a": edited("P")}, {"a": "J"}, {}],
    ids=["other cases", "another revision", "not judged", "no cases"],
)
def test_nothing_compared_is_no_pass_in_any_format(old):
    diff = diff_of(old, {"a": "P"})
    assert (diff.exit_code, ElementTree.fromstring(as_junit(diff)).get("errors")) == (3, "1")
    assert as_markdown(diff).startswith("## Regression: incomplete\n\n- **Nothing was compared")
    assert "<h2>Incomplete</h2>" in as_html(diff)


def test_an_agent_that_was_never_reached_neither_passes_nor_excuses():
    silent = {"a": {"trials": "F", "reply": None}}
    pairs = [(silent, silent), (silent, {"a": "F"}), ({"a": "F"}, silent), (silent, {"a": "P"})]
    assert [diff_of(*pair).exit_code for pair in pairs] == [1, 1, 3, 0]


def test_a_failure_outranks_what_is_unknown():
    diff = diff_of({"a": "P", "b": "P"}, {"a": "F", "b": "J"})
    beginnings = [" ".join(reason.split()[:3]) for reason in diff.reasons]
    assert (diff.exit_code, beginnings) == (1, ["1 case went", "NEW lacks a", "1 case may"])


def test_many_small_falls_block_together_though_as_many_cases_rose():
    old = {f"down{n}": "PPP" for n in range(12)} | {f"up{n}": "PFF" for n in range(12)}
    new = {f"down{n}": "PFF" for n in range(12)} | {f"up{n}": "PPP" for n in range(12)}
    diff = diff_of(old, new)
    assert (diff.exit_code, ids(diff, "right_to_wrong"), diff.paired.p_value) == (1, [], 1)
    assert ids(diff, "unstable")[:12] == [f"down{n}" for n in range(12)]
    assert ElementTree.fromstring(as_junit(diff)).get("failures") == "1"


def test_the_answers_shown_are_the_ones_that_differ():
    (case,) = diff_of({"a": "FPPPPPPPPP"}, {"a": "PFFFFFFFFF"}).cases["right_to_wrong"]
    assert (case.old.answer, case.new.answer) == ("passed in old", "failed in new")


def test_rates_scores_steps_and_cost_count_only_cases_that_both_runs_have():
    def case(trials, score, steps, **labels):
        reply = {"tools": ["query"] * steps, "cost_usd": steps / 100}
        return {"trials": trials, "check": {"score": score}, "reply": reply} | labels

    old = {f"c{n}": case("P", n, 1) for n in range(11)}
    new = {f"c{n}": case("PF"[n < 2], 10, 3, scenario="sql" if n else None, tags=["a"] * (n < 3)) for n in range(11)}
    diff = diff_of(old | {"gone": case("F", 99, 9)}, new | {"fresh": case("P", 99, 9, scenario="sql")})
    assert [(each.by, each.name, each.cases, each.new, each.right_to_wrong, each.thin) for each in diff.strata] == [
        ("scenario", "sql", 10, 0.9, 1, False),
        ("scenario", None, 1, 0, 1, True),
        ("tag", "a", 3, pytest.approx(1 / 3), 2, True),
    ]
    (score,) = diff.scores
    assert (score.old, score.new) == (5, 10)
    bands = [(band.low, band.old, band.new) for band in score.distribution]
    assert bands == [(0, 2, 0), (2, 2, 0), (4, 2, 0), (6, 2, 0), (8, 3, 11)]
    assert (diff.paired.steps.old, diff.paired.steps.new, diff.paired.cost.new) == (1, 3, pytest.approx(0.03))
    assert (diff.paired.pass_rate.old, diff.old.pass_rate) == (1, pytest.approx(11 / 12))
    assert "c0: passed → failed, steps 1 → 3, cost $0.0100 → $0.0300" in as_markdown(diff)


def test_other_agents_judges_and_faulty_cases_are_warned_of():
    old = made_run("old", {"a": "P", "b": "P", "c": "P"}, judge={"model": "x", "rubric": "r"})
    judge = {"model": "y", "rubric": "r", "warning": "It is uncalibrated."}
    warnings = " ".join(compare_runs(old, made_run("new", {"a": "P", "b": "C"}, agent="hr", judge=judge)).warnings)
    for part in ("'hr'", "different judges", "uncalibrated", "own fault", "leaves out 1 case"):
        assert part in warnings


class Page(HTMLParser):
    """Its tags, and the text that is outside code."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.prose, self.code = set(), "", 0
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.code += tag == "code"

    def handle_endtag(self, tag):
        self.code -= tag == "code"

    def handle_data(self, data):
        self.prose += "" if self.code else data


@pytest.fixture(scope="module")
def nasty():
    return compare_runs(nasty_run("old", "P"), nasty_run("new", "F"))


def test_in_markdown_users_text_is_all_code(nasty):
    page = Page(cmarkgfm.github_flavored_markdown_to_html(as_markdown(nasty), Options.CMARK_OPT_UNSAFE))
    assert not page.tags & {"a", "img", "script", "h1"}
    assert "@team" in as_markdown(nasty)
    assert not re.search("[@#`|]|example", page.prose)


def test_in_a_terminal_and_a_ci_log_users_text_does_nothing(capsys):
    print_diff(diff_of({"::error::x": "P"}, {"::error::x": {"trials": "F", "scenario": "::error::y"}}))
    print_diff(compare_runs(nasty_run("old", "P"), nasty_run("new", "F")))
    printed = capsys.readouterr().out
    assert "\\x1b[31m" in printed
    assert "[bold]上月" in printed
    assert not re.search(r"[\x00-\x09\x0b-\x1f\u202e]|^\s*::|##\[", printed, re.MULTILINE)


def test_in_xml_and_html_users_text_is_text(nasty):
    failure = ElementTree.fromstring(as_junit(nasty).encode()).find(".//failure[@type='right_to_wrong']")
    assert "<script>alert(1)</script>" in failure.text
    assert "[[ATTACHMENT|" not in failure.text
    page = Page(as_html(nasty))
    assert not page.tags & {"script", "img"}
    assert "<script>alert(1)</script><img src=x> [a](b) {{ 7 * 7 }}" in page.prose
    assert "\u202e" not in page.prose


@pytest.mark.parametrize("filler", ["销售额", "`"])
def test_a_huge_comparison_fits_a_comment_and_says_what_it_leaves_out(filler):
    def run(trials):
        case = {"trials": trials, "reply": {"answer": filler * 300}}
        return {f"{n}{filler * 20}": case | {"tags": [f"{n}{filler * 30}"]} for n in range(400)}

    comment = as_markdown(diff_of(run("P"), run("F")))
    assert len(comment.encode()) <= 65_536
    shown, left_out = comment.count("passed → failed"), int(re.search(r"And (\d+) more", comment)[1])
    assert shown >= 10
    assert shown + left_out == 400


@pytest.fixture
def files(tmp_path):
    return written(tmp_path, nasty_run("old", "P")), written(tmp_path, nasty_run("new", "F"))


def test_the_command_writes_every_format_with_no_clickhouse(files, tmp_path):
    script = (
        "import sys; sys.modules.update(chdb=None, clickhouse_connect=None); import canaryloop.service.cli.main as c; "
    )
    flags = ["--json", "--markdown", "out/a.md", "--junit", "out/a.xml", "--html", "out/a.html"]
    command = [sys.executable, "-c", script + "c.main()", "regress", "diff", *files, *flags]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "")
    assert json.loads(done.stdout)["cases"]["right_to_wrong"][0]["new"]["answer"] == NASTY
    assert all("1 case went from right to wrong" in path.read_text() for path in (tmp_path / "out").iterdir())
    assert len(list((tmp_path / "out").iterdir())) == 3


def test_a_mistake_exits_with_2_and_overwrites_no_run(files, tmp_path):
    before = files[1].read_bytes()
    for arguments, complaint in [
        ([*files, "--html", files[1]], "would be overwritten"),
        ([files[0], "nwe.jsonl"], "There is no file nwe.jsonl"),
        ([*files, "--junit", tmp_path], "cannot be written"),
    ]:
        done = invoke("regress", "diff", *arguments, cwd=tmp_path)
        assert (done.returncode, done.stdout) == (2, "")
        assert complaint in done.stderr
    assert files[1].read_bytes() == before
