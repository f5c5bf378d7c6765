"""Imports of cases by command, route and page, on a real service. Each test has an agent of its own."""

import json
import secrets

import pytest

from tests.service.browser import browser, visitor  # noqa: F401
from tests.service.in_process import invoke, local_service


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with local_service(tmp_path_factory.mktemp("service")) as running:
        yield running


@pytest.fixture
def command(service, tmp_path):
    return lambda *arguments: invoke("cases", *arguments, "--url", service.url, cwd=tmp_path)


def send(service, content, **query):
    headers = {"Content-Type": "text/csv"}
    return service.client.post("/v1/case-imports", params={"by": "lead"} | query, content=content, headers=headers)


def stored(service, agent):
    return {
        each["case"]["case_id"]: each for each in service.client.get(f"/v1/case-list?agent={agent}").json()["cases"]
    }


def edit(service, case_id, revision=1, **fields):
    body = {"by": "colleague", "revision": revision} | fields
    service.client.patch(f"/v1/cases/{case_id}", json=body).raise_for_status()


def preview(page, agent, content):
    page.goto(f"/cases-import?agent={agent}&by=lead")
    page.set_input_files("#file", {"name": "cases.csv", "mimeType": "text/csv", "buffer": content.encode()})
    return press(page, "Preview")


def press(page, button):
    with page.expect_navigation():
        page.get_by_role("button", name=button, exact=True).click()
    return page.get_by_role("status").inner_text()


def test_the_command_previews_and_its_exit_code_shows_a_conflict(service, command, tmp_path):
    send(service, "id,question,expected,scenario,difficulty\nc1,Why?,Because,old,easy\n", agent="cli")
    command("export", "--agent", "cli", "--format", "csv", "--out", "cases.csv")
    file = tmp_path / "cases.csv"
    edit(service, "c1", scenario="theirs")
    file.write_bytes(file.read_bytes().replace(b'"easy"', b'"hard"'))
    shown = command("import", file, "--dry-run")
    assert (shown.returncode, stored(service, "cli")["c1"]["revision"]) == (0, 2)
    assert 'difficulty: "easy" -> "hard"\n  scenario: stays "theirs", and the file has "old"' in shown.stdout

    file.write_bytes(file.read_bytes().replace(b'"old"', b'"ours"'))
    for flags in ([], ["--dry-run"]):
        stopped = command("import", file, *flags)
        assert (stopped.returncode, 'scenario: stored "theirs", and the file has "ours"' in stopped.stdout) == (1, True)
    assert json.loads(command("import", file, "--json").stdout)["conflicts"][0]["case_id"] == "c1"
    assert command("import", file, "--on-conflict", "keep").returncode == 0
    case = stored(service, "cli")["c1"]["case"]
    assert (case["scenario"], case["difficulty"]) == ("theirs", "hard")


def test_the_command_leaves_absent_columns_and_names_the_file_and_line_of_a_fault(service, command, tmp_path):
    send(service, "id,question,expected\na1,Why?,Because\n", agent="absent")
    (tmp_path / "a.csv").write_text("case_id,question,scenario\na1,Why?,new\n")
    assert command("import", "a.csv").stderr == ""
    assert stored(service, "absent")["a1"]["status"] == "active"
    (tmp_path / "b.csv").write_text("question,max_steps\nWhy?,-1\n")
    refused = command("import", "b.csv")
    assert (refused.returncode, "b.csv: Line 2" in refused.stderr) == (2, True)


def test_the_route_refuses_a_conflict_and_an_outdated_plan(service):
    send(service, "id,question\nr1,First?\n", agent="route")
    second = "id,question\nr1,Second?\n"
    refused = send(service, second)
    assert (refused.status_code, "1 conflict: r1" in refused.json()["detail"]) == (409, True)
    plan = send(service, second, dry_run=True, on_conflict="overwrite").json()["plan"]
    edit(service, "r1", tags=["meanwhile"])
    assert send(service, second, on_conflict="overwrite", plan=plan).status_code == 409
    assert stored(service, "route")["r1"]["case"]["question"] == "First?"


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_a_retired_case_stays_retired_through_an_export_and_expand(service, command, tmp_path, form):
    send(service, f"id,question\n{form}1,Why?\n{form}2,How?\n", agent=form)
    command("retire", f"{form}2", "--reason", "政策变了")
    command("export", "--agent", form, "--status", "all", "--format", form, "--out", file := tmp_path / f"all.{form}")
    assert file.read_bytes() == service.client.get(f"/v1/cases?agent={form}&status=all&format={form}").content
    command("expand", f"{form}1", "--cases", file, "--out", file, "--template", "Why {x}?", "--slot", "x=so")
    send(service, file.read_text().replace(form, f"moved-{form}"))
    one, two = stored(service, f"moved-{form}").values()
    assert (one["case"]["variations"], two["status"], two["note"]) == (["Why so?"], "retired", "政策变了")


@pytest.mark.slow
def test_on_the_page_an_import_does_only_what_its_preview_showed(service, browser):  # noqa: F811
    send(service, "id,question,expected,scenario,difficulty\np1,Why?,Because,old,easy\n", agent="page")
    file = service.client.get("/v1/cases?agent=page&format=csv").text.replace('"easy"', '"<img src=x>"')
    with visitor(browser, service.url, statuses=[409]) as page:
        assert "1 to change" in preview(page, "page", file)
        assert 'Before "easy"\nAfter "<img src=x>"' in page.get_by_role("region", name="To change").inner_text()
        edit(service, "p1", scenario="theirs")
        press(page, "Import")
        assert "no longer do what its preview showed" in page.get_by_role("alert").inner_text()
        assert 'Stays "theirs"' in page.get_by_role("region", name="To change").inner_text()
        assert stored(service, "page")["p1"]["revision"] == 2
        assert "1 changed" in press(page, "Import")
    case = stored(service, "page")["p1"]["case"]
    assert (case["scenario"], case["difficulty"]) == ("theirs", "<img src=x>")


@pytest.mark.slow
def test_on_the_page_a_second_sheet_overwrites_only_if_chosen_and_the_first_repairs_it(service, browser):  # noqa: F811
    first, second = "id,question,expected\ns1,退货几天？,7 天\n", "id,question,expected\ns1,发票怎么开？,在订单页\n"
    send(service, first, agent="sheets")
    with visitor(browser, service.url, viewport={"width": 360, "height": 740}) as page:
        assert "1 conflict: s1" in preview(page, "sheets", second)
        assert page.get_by_role("button", name="Import", exact=True).count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        page.get_by_label("Overwrite it").check()
        press(page, "Preview again")
        assert "1 changed" in press(page, "Import")

        preview(page, "sheets", first)
        assert "Repaired after an earlier import: s1" in press(page, "Import")
        preview(page, "sheets", second)
        page.get_by_label("Give a record a new id").check()
        press(page, "Preview again")
        assert "With a new id: s1 as s1-" in press(page, "Import")
        assert "1 unchanged" in preview(page, "sheets", "case_id,question\ns1,退货几天？\n")
    assert [each["case"]["expected"]["answer"] for each in stored(service, "sheets").values()] == ["7 天", "在订单页"]


@pytest.mark.slow
def test_on_the_page_a_large_file_with_a_retired_case_is_imported_once_with_or_without_an_agent(service, browser):  # noqa: F811
    rows = (f"{number} {secrets.token_hex(2000)},{'yes' if number == 0 else ''}" for number in range(500))
    file = "\n".join(["question,retired", *rows])
    with visitor(browser, service.url) as page:
        for agent, outcome in (("", "500 added"), ("large", "0 added, 499 changed")):
            preview(page, agent, file)
            assert outcome in press(page, "Import")
    assert [each["status"] for each in stored(service, "large").values()] == ["draft"] * 499
