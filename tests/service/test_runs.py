"""The routes, commands and pages of regression runs."""

import json
import re

import pytest

from canaryloop.regression.runs.models import RunCase
from canaryloop.regression.runs.run_file import dump_run
from canaryloop.review.cases.models import Case
from tests.regression.made_runs import intercode, made_run, nasty_run, replay_intercode, written
from tests.service.browser import browser, visitor  # noqa: F401
from tests.service.in_process import invoke, local_service
from tests.support import ROOT

CASE = {"case_id": "bi/上月", "question": "上月华东销售额是多少？", "expected": {"type": "exact", "answer": "120 万"}}
ORIGIN = {"provenance": {"session_id": "s-81", "version": "v2.2", "reasons": ["thumbs_down"]}}


def post(service, run):
    return service.client.post("/v1/runs", content=dump_run(run), headers={"Content-Type": "application/x-ndjson"})


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with local_service(tmp_path_factory.mktemp("runs")) as service:
        service.client.post("/v1/case-imports?by=Li", json=CASE | ORIGIN).raise_for_status()
        planned = RunCase.of(Case(**CASE)).model_dump(include={"revision", "wordings"}) | {"scenario": "智能问数"}
        for day, (run_id, trials, answer) in enumerate([("ci/1?", "P", "120 万"), ("ci/2#", "F", "95 万")], 1):
            reply = {"answer": answer, "tools": ["query"] * day, "cost_usd": day / 100}
            cases = {CASE["case_id"]: planned | {"trials": trials, "reply": reply, "check": {"score": 2 - day}}}
            run = made_run(run_id, cases | {"other": "P"}, started_at=f"2026-10-0{day}T08:00:00Z", version=f"v2.{day}")
            post(service, run).raise_for_status()
        for run in (nasty_run("nasty-old", "P"), nasty_run("nasty-new", "F")):
            post(service, run).raise_for_status()
        yield service


def manuals_query(service, old, new, *runs):
    """The very text of the manual, and in the way that it says."""
    query = re.search(r"<<'SQL'\n(.*?)\nSQL\n", (ROOT / "docs/guides/runs.md").read_text(encoding="utf-8"), re.DOTALL)[
        1
    ]
    flags = ("--param", f"old={old}", "--param", f"new={new}", "--json")
    done = invoke("regress", "sql", "-", *runs, *flags, stdin=query, url=service.url)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["rows"]


def test_a_sent_run_is_listed_and_compared_with_a_file(service, tmp_path):
    file = written(tmp_path, made_run("sent", {"other": "F"}, agent="hr"))
    said = [invoke("regress", "send", file, url=service.url).stdout for _ in range(2)]
    assert said == ["Sent run:sent, with 1 case.\n", "The service has run:sent already, or more of it.\n"]
    listed = invoke("regress", "list", "--agent", "hr", url=service.url).stdout
    assert re.findall(r"run:\S+", listed) == ["run:sent"]
    done = invoke("regress", "diff", "run:ci/1?", file, url=service.url)
    assert done.returncode == 1
    assert "- other: passed → failed" in done.stdout


def test_the_manuals_query_runs_beside_the_service(service):
    (row,) = manuals_query(service, "ci/1?", "ci/2#")
    assert (row["case_id"], row["more_steps"], row["more_cost"]) == (CASE["case_id"], 1, 0.01)


def test_a_wrong_query_is_a_sentence(tmp_path):
    done = invoke("regress", "sql", "SELECT nothing FROM eval_result", written(tmp_path, made_run("a", {})))
    assert (done.returncode, done.stderr.startswith("Error: The query failed")) == (2, True)


def test_a_bad_body_stores_nothing(service):
    lines = dump_run(made_run("bad", {"a": "P", "b": "P"})).splitlines(keepends=True)
    for kind, body, complaint in [
        ("application/x-ndjson", b"".join([*lines[:2], b"{}\n"]), "Line 3"),
        ("application/json", b"".join(lines), "x-ndjson"),
        ("text/plain", b"".join(lines), "x-ndjson"),
    ]:
        reply = service.client.post("/v1/runs", content=body, headers={"Content-Type": kind})
        assert (reply.status_code, complaint in reply.json()["detail"]) == (422, True)
    assert service.client.get("/v1/runs/bad").status_code == 404
    assert post(service, made_run("ci/1?", {"a": "P"})).status_code == 409


def test_pages_answer(service):
    page = service.client.get("/cases/bi%2F上月").text
    assert re.findall(r">s-81<|>passed<|>failed<|another revision", page) == [">s-81<", ">failed<", ">passed<"]
    assert "95 万" in service.client.get("/runs-diff", params={"old": "ci/1?", "new": "ci/2#"}).text
    assert "No runs here" in service.client.get("/runs?agent=none").text
    assert [service.client.get(path).status_code for path in ("/runs-diff", "/runs-diff?old=a&new=b")] == [422, 404]


@pytest.mark.slow
def test_intercode_rises_on_average_while_83_cases_break(service, real_data, tmp_path):
    data, versions = real_data("intercode-sql.jsonl"), ("gpt-3.5-handicap", "gpt-4")
    old, new = ({name for name, turn in intercode(data, each).items() if turn["completed"]} for each in versions)
    files = [replay_intercode(data, each, tmp_path) for each in versions]
    done = invoke("regress", "diff", *files, "--json", "--markdown", tmp_path / "comment.md")
    diff = json.loads(done.stdout)
    fell, rose = ({case["case_id"] for case in diff["cases"][each]} for each in ("right_to_wrong", "wrong_to_right"))
    assert (done.returncode, [f"{diff[side]['pass_rate']:.1%}" for side in ("old", "new")]) == (1, ["72.8%", "73.7%"])
    assert (fell, len(fell), rose, len(rose)) == (old - new, 83, new - old, 92)
    assert (tmp_path / "comment.md").read_text().count("passed → failed") == 83
    for file in files:
        assert invoke("regress", "send", file, url=service.url).returncode == 0
    ids = [diff[side]["run_id"] for side in ("old", "new")]
    rows = manuals_query(service, *ids, *(f"run:{each}" for each in ids))
    assert sorted(row["case_id"] for row in rows) == sorted(fell)


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.slow
@pytest.mark.parametrize("width", [1360, 375])
def test_a_reader_goes_from_the_list_to_a_broken_case(service, browser, width, tmp_path):  # noqa: F811
    with visitor(browser, service.url, viewport={"width": width, "height": 860}) as page:
        page.goto("/cases")
        page.get_by_role("link", name="Runs", exact=True).click()
        assert fits(page)
        page.screenshot(path=tmp_path / "list.png", full_page=True)
        page.get_by_role("link", name="bi", exact=True).click()
        page.get_by_role("button", name="Compare").click()
        assert page.locator(".decision h2").inner_text() == "Fail"
        assert page.locator("#right_to_wrong pre").all_inner_texts() == ["120 万", "95 万"]
        assert fits(page)
        page.screenshot(path=tmp_path / "diff.png", full_page=True)
        page.get_by_role("link", name="The case, its origin").click()
        assert page.locator("#runs .badge").all_inner_texts() == ["failed", "passed"]
        assert fits(page)
        page.screenshot(path=tmp_path / "case.png", full_page=True)
        page.goto("/runs-diff?old=nasty-old&new=nasty-new")
        assert "<script>alert(1)</script>" in page.locator("#right_to_wrong pre").first.inner_text()
        assert fits(page)


@pytest.mark.slow
def test_the_html_file_needs_nothing_else(service, browser, tmp_path):  # noqa: F811
    file = tmp_path / "diff.html"
    invoke("regress", "diff", "run:nasty-old", "run:nasty-new", "--html", file, url=service.url)
    with visitor(browser, file.as_uri()) as page:
        page.goto(file.as_uri())
        assert page.locator(".decision").evaluate("card => getComputedStyle(card).borderLeftWidth") == "5px"
