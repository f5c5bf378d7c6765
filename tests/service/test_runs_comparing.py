"""Which runs the service offers to compare, and what it makes of them."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from canaryloop.regression.api import run
from canaryloop.regression.runs.run_file import read_run
from tests.regression.made_runs import made_run, written
from tests.regression.running.given import case, case_file
from tests.regression.test_confirming import Scripted
from tests.service.browser import browser, visitor  # noqa: F401
from tests.service.in_process import invoke, local_service
from tests.service.test_runs import fits, post

VITAL = {"trials": "P", "must_pass": True}


@pytest.fixture
def service(tmp_path):
    with local_service(tmp_path) as service:
        yield service


def send(service, *runs):
    for each in runs:
        post(service, each).raise_for_status()


def retire(service, case_id, agent):
    service.client.post("/v1/cases", json=case(case_id, agent=agent, by="Li")).raise_for_status()
    service.client.post(f"/v1/cases/{case_id}/retire", json={"reason": "Gone.", "by": "Li"}).raise_for_status()


def test_the_service_knows_which_cases_are_retired(service, tmp_path):
    def verdicts(old):
        query = {"old": old, "new": "new"}
        page, route = (service.client.get(path, params=query) for path in ("/runs-diff", "/v1/runs-diff"))
        code = invoke("regress", "diff", f"run:{old}", written(tmp_path, new), url=service.url).returncode
        return "<h2>Pass</h2>" in page.text, route.json()["verdict"], code

    new = made_run("new", {"a": "P"})
    send(service, made_run("old", {"a": "P", "vital": VITAL}), made_run("older", {"a": "P", "theirs": VITAL}), new)
    assert verdicts("old") == (False, "incomplete", 3)
    retire(service, "vital", "bi")
    retire(service, "theirs", "hr")
    assert (verdicts("old"), verdicts("older")) == ((True, "pass", 0), (False, "incomplete", 3))
    assert [service.client.get(f"/v1/runs-diff?{query}").status_code for query in ("old=a", "old=a&new=b")] == [
        422,
        404,
    ]


def test_a_run_is_confirmed_against_one_in_the_service(service, tmp_path):
    run([case()], Scripted(), tmp_path / "old")
    send(service, old := read_run(tmp_path / "old"))
    flags = [
        "--cases",
        case_file(tmp_path, case()),
        "--command",
        """echo '{"answer": "41"}'""",
        "--out",
        tmp_path / "new",
    ]
    done = invoke("regress", "run", *flags, "--against", f"run:{old.run_id}", url=service.url)
    assert (done.returncode, "1 case went from right to wrong" in done.stdout) == (0, True)
    assert invoke("regress", "send", tmp_path / "new", url=service.url).returncode == 0
    diff = service.client.get("/v1/runs-diff", params={"old": old.run_id, "new": read_run(tmp_path / "new").run_id})
    assert diff.json()["cases"]["right_to_wrong"][0]["confirmation"]["failures"] == 10
    assert "There is no page 9" in service.client.get("/runs?page=9").text


@pytest.mark.slow
@pytest.mark.parametrize("width", [1360, 360])
def test_the_page_offers_two_runs_of_one_agent_and_never_passes_nothing(service, browser, width, tmp_path):  # noqa: F811
    def chosen():
        page.goto("/runs")
        return [page.get_by_label(side, exact=True).input_value() for side in ("Old", "New")]

    def compare():
        page.get_by_role("button", name="Compare").click()
        assert fits(page)
        return page.locator(".decision h2").inner_text()

    hr = made_run("hr", {"leave": "P"}, agent="hr", started_at="2099-01-01T00:00:00Z")
    cases = [case("a", agent="bi"), case("b", agent="bi")]
    # Playwright holds this thread's event loop.
    with ThreadPoolExecutor(1) as pool:
        pool.submit(run, [*cases, case("vital", must_pass=True)], Scripted(), tmp_path / "old", version="v1").result()
        pool.submit(run, cases, Scripted(a="FP"), tmp_path / "new", version="v2", against=tmp_path / "old").result()
    old, new = read_run(tmp_path / "old"), read_run(tmp_path / "new")
    send(service, old, hr)
    with visitor(browser, service.url, viewport={"width": width, "height": 860}) as page:
        assert chosen() == ["", ""]
        page.get_by_label("Old", exact=True).select_option(old.run_id)
        page.get_by_label("New", exact=True).select_option("hr")
        page.screenshot(path=tmp_path / "list.png", full_page=True)
        retire(service, "vital", "bi")
        assert compare() == "Incomplete"
        assert page.locator(".because").inner_text().startswith("Nothing was compared")
        page.screenshot(path=tmp_path / "nothing.png", full_page=True)
        send(service, new)
        assert (chosen(), compare()) == ([old.run_id, new.run_id], "Pass")
        assert "then passed 3 of 3 further trials" in page.locator("#wavering").inner_text()
        page.screenshot(path=tmp_path / "wavering.png", full_page=True)
