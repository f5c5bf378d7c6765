"""The case set's routes, commands and pages, on a real service. Each test has an agent of its own."""

import json
import socket

import pytest
from typer.testing import CliRunner

from canaryloop.clock import utc_now
from canaryloop.errors import ConflictError, InputError, UnavailableError
from canaryloop.review.cases.exports import export
from canaryloop.service.cli.main import app
from tests.formats.workbooks import workbook
from tests.review.cases.samples import HOSTILE, case, case_full_of
from tests.service.browser import browser, visitor  # noqa: F401
from tests.service.in_process import local_service


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with local_service(tmp_path_factory.mktemp("service")) as running:
        yield running


@pytest.fixture
def command(service):
    def run(*arguments, url=service.url):
        return CliRunner().invoke(app, ["cases", *map(str, arguments), "--url", url], catch_exceptions=False).stdout

    return run


def send(service, content, kind="application/x-ndjson"):
    return service.client.post("/v1/case-imports?by=lead", content=content, headers={"Content-Type": kind})


def store(service, *cases):
    send(service, export(cases, "jsonl").content).raise_for_status()


def ids(service, agent, **query):
    reply = service.client.get("/v1/cases", params={"agent": agent} | query).raise_for_status()
    return [json.loads(line)["case_id"] for line in reply.text.splitlines()]


def detail(service, case_id):
    return service.client.get(f"/v1/cases/{case_id}").raise_for_status().json()


def test_the_set_has_active_cases_and_the_others_by_asking(service):
    store(service, case("set/b", agent="set"), case("set/a", agent="set"), case("set/d", agent="set", expected=None))
    before = utc_now().isoformat()
    service.client.post("/v1/cases/set/b/retire", json={"by": "lead", "reason": "Old."}).raise_for_status()
    assert ids(service, "set") == ["set/a"]
    assert ids(service, "set", status="draft,retired") == ["set/b", "set/d"]
    assert ids(service, "set", as_of=before) == ["set/a", "set/b"]
    assert service.client.get("/v1/cases?agnet=set").status_code == 422


def test_a_stale_edit_is_a_409_and_an_invalid_one_a_422(service):
    store(service, case("edited", agent="edits"))

    def edit(**fields):
        return service.client.patch("/v1/cases/edited", json={"by": "lead", "revision": 1} | fields).status_code

    assert [edit(expected={"type": "regex", "pattern": "("}), edit(question=None), edit(revision=None)] == [422] * 3
    assert [edit(scenario="first"), edit(scenario="second")] == [200, 409]
    assert detail(service, "edited")["case"]["scenario"] == "first"
    assert service.client.get("/v1/cases/missing").status_code == 404


def test_an_import_with_a_bad_record_or_from_a_form_changes_nothing(service):
    good = case("imported", agent="imports").line() + "\n"
    refused = send(service, good + '{"question": "Why?", "max_steps": -1}')
    assert refused.status_code == 422
    assert refused.json()["detail"].startswith("Line 2 (record 2): Wrong field 'max_steps'")
    assert send(service, good, "text/plain").status_code == 422
    assert ids(service, "imports") == []


def test_a_case_lives_its_life_by_command(command):
    name = "退款 #1/50%?"
    added = command("add", "--id", name, "--agent", "life", "--question", "能退吗？", "--tag", "a", "--by", "first")
    assert added == f"Added {name}, draft at revision 1.\n"
    assert "0 active, 1 draft, 0 retired." in command("list", "--agent", "life")
    command("edit", name, "--revision", 1, "--include", "可以", "--fields", '{"must_pass": true}', "--by", "second")
    with pytest.raises(ConflictError, match="revision 2, not 1: second changed it"):
        command("edit", name, "--revision", 1, "--refusal")
    command("retire", name, "--reason", "The policy changed.")
    assert "The policy changed." in command("show", name)
    shown = json.loads(command("restore", name, "--json"))
    assert (shown["status"], shown["revision"]) == ("active", 4)
    assert (shown["case"]["tags"], shown["case"]["expected"]["include"]) == (["a"], ["可以"])


def test_an_exported_file_imports_as_unchanged_and_the_terminal_shows_text(service, command, tmp_path):
    store(service, *(case_full_of(text, f"t{number}", agent="text") for number, text in enumerate(HOSTILE)))
    command("export", "--agent", "text", "--format", "csv", "--out", tmp_path / "cases.csv")
    assert command("import", tmp_path / "cases.csv") == f"0 added, 0 changed, {len(HOSTILE)} unchanged.\n"
    clearing = next(number for number, text in enumerate(HOSTILE) if "\x1b" in text)
    for shown in (command("list", "--agent", "text"), command("show", f"t{clearing}"), command("coverage")):
        assert r"\x1b[2Jcleared \x9b31m" in shown
        assert not {"\x1b", "\x9b"} & set(shown)


def test_pull_writes_the_set_and_never_empties_a_file(service, command, tmp_path):
    file = tmp_path / "cases.jsonl"
    store(service, case("p2", agent="pull", question="销售额？"), case("p1", agent="pull"))
    assert [json.loads(command("pull", file, "--agent", "pull", "--json"))["changed"] for _ in "12"] == [True, False]
    with pytest.raises(InputError, match="no active cases of the agent 'pul'"):
        command("pull", file, "--agent", "pul")
    with socket.socket() as unheard, pytest.raises(UnavailableError):
        unheard.bind(("127.0.0.1", 0))
        command("pull", file, url=f"http://127.0.0.1:{unheard.getsockname()[1]}")
    assert file.read_bytes() == service.client.get("/v1/cases?agent=pull").content


@pytest.mark.slow
def test_on_the_page_a_bad_expectation_keeps_what_was_typed(service, browser):  # noqa: F811
    with visitor(browser, service.url, statuses=[422]) as page:
        page.goto("/cases-add?agent=form")
        page.get_by_label("Question", exact=True).fill("销售额？")
        page.get_by_label("Your name").fill("lead")
        page.get_by_label("Expectation").select_option("regex")
        page.get_by_label("Regular expression").fill("(万")
        page.get_by_role("button", name="Add").click()
        assert "not a regular expression" in page.locator(".field-error").inner_text()
        assert (page.input_value("#question"), page.input_value("#regex_pattern")) == ("销售额？", "(万")
        assert ids(service, "form", status="all") == []

        page.get_by_label("Regular expression").fill("万")
        page.get_by_role("button", name="Add").click()
        page.get_by_text("Retire this case").click()
        assert len(ids(service, "form")) == 1
        page.get_by_role("button", name="Retire").click()
        page.get_by_label("Reason").fill("Asked no more.")
        page.get_by_role("button", name="Retire").click()
        page.get_by_text("Retired by lead").wait_for()
        page.goto("/cases?agent=form")
        assert "Asked no more." in page.locator("tbody").inner_text()


@pytest.mark.slow
def test_on_the_page_the_second_editor_is_told_and_then_keeps_both_changes(service, browser):  # noqa: F811
    store(service, case("shared", agent="two"))
    with visitor(browser, service.url, statuses=[409]) as page:
        page.goto("/cases/shared")
        service.client.patch("/v1/cases/shared", json={"by": "other", "revision": 1, "scenario": "theirs"})
        page.get_by_label("Difficulty").fill("ours")
        page.get_by_label("Your name").fill("lead")
        page.get_by_role("button", name="Save").click()
        assert "other changed it" in page.get_by_role("alert").inner_text()
        assert detail(service, "shared")["revision"] == 2
        page.get_by_role("button", name="Save").click()
        page.get_by_text("active at revision 3").wait_for()
    saved = detail(service, "shared")["case"]
    assert (saved["scenario"], saved["difficulty"]) == ("theirs", "ours")


@pytest.mark.slow
def test_on_the_page_words_stay_text_and_saving_untouched_changes_nothing(service, browser):  # noqa: F811
    text = "\n".join(HOSTILE)
    content = export(
        [case_full_of(text, "hostile", agent=None), case("bare", agent=None, expected=None)], "csv"
    ).content
    with visitor(browser, service.url) as page:
        page.goto("/cases-import?agent=page&by=lead")
        page.set_input_files("#file", {"name": "cases.csv", "mimeType": "text/csv", "buffer": content})
        page.get_by_role("button", name="Preview").click()
        page.get_by_role("button", name="Import").click()
        assert "2 added" in page.get_by_role("status").inner_text()
        for path in ("/cases?agent=page", "/cases-coverage?agent=page", "/cases/hostile"):
            page.goto(path)
            assert HOSTILE[0] in page.inner_text("main")
            assert page.locator("main script, main img").count() == 0
        page.get_by_label("Your name").fill("lead")
        with page.expect_navigation():
            page.get_by_role("button", name="Save").click()
        page.goto("/cases?agent=page")
        assert "draft" in page.locator("tbody tr").first.inner_text()
    assert detail(service, "hostile")["revision"] == 1


def test_a_workbook_and_gbk_are_imported_by_the_command_the_route_and_the_page(service, command, tmp_path):
    def files(agent):
        rows = [["id", "agent", "question", "备注"], [agent, agent, "发票怎么开？", "x"]]
        return {"xlsx": workbook(*rows), "csv": "\r\n".join(map(",".join, rows)).encode("gbk")}

    kinds = {"xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", "csv": "text/csv"}
    for suffix, kind in kinds.items():
        (path := tmp_path / f"a.{suffix}").write_bytes(files(f"command-{suffix}")[suffix])
        upload = {"file": (path.name, files(f"page-{suffix}")[suffix])}
        replies = {
            "command": command("import", path, "--by", "lead"),
            "route": send(service, files(f"route-{suffix}")[suffix], kind).json()["notes"][0],
            "page": service.client.post("/cases-import", data={"by": "lead"}, files=upload).text,
        }
        for way, reply in replies.items():
            assert "Not read, since a case keeps no remarks" in reply
            assert service.client.get(f"/v1/cases/{way}-{suffix}").json()["case"]["question"] == "发票怎么开？"
