"""The review's routes, commands and digest page, on a real service. Each test has an agent of its own."""

import json
import signal
from datetime import timedelta

import pytest
from typer.testing import CliRunner

from canaryloop.clock import utc_now
from canaryloop.errors import InputError, NotFoundError
from canaryloop.service.cli.main import app
from tests.service.browser import browser, visitor  # noqa: F401
from tests.service.in_process import invoke, local_service
from tests.service.running import running_service, wait_until

SALES, RETURNS = "上个月华东区的销售额是多少？", "List the returns of store 7"
HOSTILE = '<img src=x onerror=alert(1)> [bold]{{ 7 * 7 }}[/bold] \x1b[2J why?\nAgent | "forged"'
CONFIRMED = {
    "reviewer": "first",
    "decision": "confirmed",
    "cause": "data",
    "expected": {"type": "exact", "answer": "41"},
}
AGENTS = ("filters", "invalid", "taking", "flags", "expecting", "splitting", "shown", "paged")


def failing(agent, questions=(SALES, SALES, SALES, RETURNS)):
    events = []
    for number, question in enumerate(questions):
        key = {"agent": agent, "time": (utc_now() - timedelta(hours=1)).isoformat(), "session_id": f"s{number}"}
        tools = [{"name": "query_metric", "args": {"region": "east"}, "result": "x" * 900}]
        said = {"question": question, "answer": "42", "tools": tools, "sql": "SELECT 42", "scenario": "sales"}
        events.append(key | said | {"type": "turn", "version": "v1", "turn_id": "1", "user_id": f"u{number}"})
        kind = {"kind": "correction", "text": "It is 41"} if question == SALES else {"kind": "thumbs_down"}
        events.append(key | kind | {"type": "feedback"})
    return events


def items(service, agent, **query):
    return service.client.get("/v1/review/items", params={"agent": agent} | query).raise_for_status().json()["items"]


def cases(service, agent):
    return list(
        map(json.loads, service.client.get("/v1/cases", params={"agent": agent}).raise_for_status().iter_lines())
    )


def post(service, item, leaf, body):
    return service.client.post(f"/v1/review/items/{item['id']}/{leaf}", json=body)


def week_of_traffic():
    return f"{utc_now() - timedelta(hours=1):%G-W%V}"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with local_service(tmp_path_factory.mktemp("review")) as running:
        events = [event for agent in AGENTS for event in failing(agent)] + failing("hostile", [HOSTILE] * 2)
        running.client.post("/v1/events", json=events).raise_for_status()
        running.tick()
        yield running


@pytest.fixture
def review(service):
    def run(*arguments, **options):
        done = CliRunner().invoke(app, ["review", *arguments, "--url", service.url], catch_exceptions=False, **options)
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout) if "--json" in arguments else done.output

    return run


@pytest.mark.slow
def test_events_become_items_and_a_review_a_case_and_all_of_it_survives_a_kill(tmp_path):
    with running_service(tmp_path) as first:
        first.client.post("/v1/events", json=failing("bi")).raise_for_status()
        wait_until(lambda: items(first, "bi"), seconds=30)
        sales, returns = items(first, "bi")
        assert (sales["question"], sales["reasons"], sales["group_size"]) == (SALES, ["correction"], 3)
        replies = [post(first, item, "reviews", CONFIRMED) for item in (sales, sales, returns)]
        assert [(reply.status_code, reply.json()["changed"]) for reply in replies] == [
            (200, True),
            (200, False),
            (200, True),
        ]
        assert (len(cases(first, "bi")), items(first, "bi")) == (2, [])
        assert post(first, returns, "undo", {"reviewer": "first"}).json()["case"] is None
        (case,) = cases(first, "bi")
        assert (case["question"], case["expected"], case["cause"]) == (SALES, CONFIRMED["expected"], "data")
        first.stop(signal.SIGKILL)
    with running_service(tmp_path) as second:
        assert (cases(second, "bi"), items(second, "bi")) == ([case], [returns])
        assert post(second, sales, "reviews", CONFIRMED).json()["changed"] is False
        assert second.client.get("/v1/review/digest").json()["cases"]["added"] == 1
        undone = invoke("review", "undo", sales["id"], "--reviewer", "first", url=second.url)
        assert (undone.returncode, cases(second, "bi")) == (0, [])


def test_the_list_is_filtered_and_paged_and_refuses_what_it_does_not_know(service):
    get = service.client.get
    page = get("/v1/review/items?agent=filters&limit=1&offset=1").json()
    assert ([item["question"] for item in page["items"]], page["total"]) == ([RETURNS], 2)
    assert len(items(service, "filters", reason="correction", version="v1", scenario="sales")) == 1
    assert items(service, "filters", version="v2") == items(service, "filters", status="confirmed") == []
    assert get("/v1/review/items?agent=&reason=").json() == get("/v1/review/items").json()
    assert get("/v1/review/items?agent=nobody").json() == {"items": [], "total": 0}
    for name, value in {"reason": "anger", "limit": "-1", "agnet": "bi", "status": "new"}.items():
        reply = get("/v1/review/items", params={name: value})
        assert (reply.status_code, name in reply.json()["detail"]) == (422, True)
    by = {"reviewer": "first"}
    for leaf, body in {"reviews": CONFIRMED, "skip": by, "undo": by, "split": by}.items():
        assert post(service, {"id": "none"}, leaf, body).status_code == 404


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"expected": {"type": "regex", "pattern": "("}}, "pattern"),
        ({"expected": {"type": "keywords", "include": []}}, "expected.keywords"),
        ({"expected": {"type": "guess"}}, "expected"),
        ({"question": None}, "question"),
        ({"cause": "weather"}, "cause"),
        ({"reviewer": " "}, "reviewer"),
        ({"note": "\ud800"}, "note"),
        ({"expectation": "41"}, "expectation"),
    ],
)
def test_an_invalid_review_names_its_field_and_stores_nothing(service, change, field):
    path = f"/v1/review/items/{items(service, 'invalid')[0]['id']}"
    reply = service.client.post(
        f"{path}/reviews", content=json.dumps(CONFIRMED | change), headers={"Content-Type": "application/json"}
    )
    assert (reply.status_code, field in reply.json()["detail"]) == (422, True)
    assert (service.client.get(path).json()["reviews"], cases(service, "invalid")) == ([], [])


def test_two_reviewers_are_given_different_items_until_none_is_left(review):
    def taken(reviewer):
        return review("next", "--reviewer", reviewer, "--agent", "taking", "--json")["item"]

    one, other = taken("first"), taken("second")
    assert (one["question"], other["question"], taken("third")) == (SALES, RETURNS, None)
    assert one["id"] in review("next", "--reviewer", "first", "--agent", "taking")
    review("skip", one["id"], "--reviewer", "first")
    assert "nothing left" in review("next", "--reviewer", "first", "--agent", "taking")
    assert taken("third")["id"] == one["id"]
    review("unsure", one["id"], "--reviewer", "third", "--note", "Ask finance")
    assert "Ask finance" in review("show", one["id"])
    assert "is dismissed" in review("dismiss", other["id"], "--reviewer", "second")
    assert "1 reviewed of a budget of 100, 1 to go" in review("batch", "--agent", "taking")
    assert "Showing 1 of 1 dismissed item" in review("list", "--agent", "taking", "--status", "dismissed")


def test_flags_and_json_set_the_cases_fields(service, review, tmp_path):
    confirm = ("confirm", items(service, "flags")[0]["id"], "--reviewer", "first", "--cause", "tool")
    assert review(*confirm, "--json")["case"]["expected"]["answer"] == "It is 41"
    assert "was already confirmed" in review(*confirm)
    (tmp_path / "fields.json").write_text('{"user_role": "经理", "must_pass": true}', encoding="utf-8-sig")
    flags = ("--include", "41", "--exclude", "42", "--tag", "时间", "--variation", "Sales?", "--difficulty", "hard")
    review(*confirm, *flags, "--fields", f"@{tmp_path / 'fields.json'}")
    (case,) = cases(service, "flags")
    assert case["expected"] == {"type": "keywords", "include": ["41"], "exclude": ["42"]}
    assert (case["tags"], case["variations"], case["difficulty"]) == (["时间"], ["Sales?"], "hard")
    assert (case["user_role"], case["must_pass"], case["expected_tools"]) == ("经理", True, [])
    for wrong, complaint in {
        ("--regex", "("): "pattern",
        ("--exact", "41", "--refusal"): "exact and refusal",
        ("--fields", "fields.json"): "@FILE",
        ("--fields", "@missing.json"): "Cannot read",
        ("--fields", "[]"): "object",
        ("--fields", '{"cause": "data"}'): "both",
    }.items():
        with pytest.raises(InputError, match=complaint):
            review(*confirm, *wrong)
    with pytest.raises(InputError, match="--make-case"):
        review("dismiss", *confirm[1:], "--exact", "42")
    with pytest.raises(NotFoundError):
        review("show", "../batch")
    assert cases(service, "flags") == [case]
    assert "It is open, and has no case" in review("undo", *confirm[1:4])


def test_each_kind_of_expectation_has_its_flag(service, review):
    confirm = ("confirm", items(service, "expecting")[0]["id"], "--reviewer", "first", "--json")
    for flags, kind in {
        ("--answer", "41", "--criterion", "Gives the unit"): "rubric",
        ("--exact", "41"): "exact",
        ("--regex", "4\\d"): "regex",
        ("--reference-sql", "SELECT 41"): "result_match",
        ("--clarification",): "clarification",
        ("--fields", "-"): "refusal",
    }.items():
        assert review(*confirm, *flags, input='{"expected": {"type": "refusal"}}')["case"]["expected"]["type"] == kind
    assert review(*confirm, "--draft")["case"]["expected"] is None


def test_a_session_is_split_off_by_command(service, review):
    item = items(service, "splitting")[0]
    assert "has 1 session" in review("split", item["id"], "--reviewer", "first", "--session", "s1")
    assert [each["group_size"] for each in review("list", "--agent", "splitting", "--json")["items"]] == [2, 1, 1]


def test_show_marks_the_failing_turn_and_shortens_long_results(service, review):
    item = items(service, "shown")[0]["id"]
    shown = review("show", item, "--session", "s1")
    for part in (">> FAILING (correction)", SALES, "query_metric", "SELECT 42", "correction: It is 41", "s1 (no decl"):
        assert part in shown
    assert ("x" * 900 in shown, "x" * 900 in review("show", item, "--full")) == (False, True)


def test_end_users_words_stay_text_in_the_terminal(service, review):
    shown = review("show", items(service, "hostile")[0]["id"])
    for output in (shown, review("list", "--agent", "hostile"), review("digest", "--week", week_of_traffic())):
        assert "\x1b" not in output
        assert "[bold]{{ 7 * 7 }}[/bold] \\x1b[2J" in output
    assert {line.split()[0] for line in shown.splitlines() if "forged" in line} == {"|"}


@pytest.mark.slow
def test_the_digest_is_the_same_by_route_command_and_page(service, review, browser):  # noqa: F811
    query = {"agent": "paged", "week": week_of_traffic()}
    markdown = service.client.get("/v1/review/digest", params=query | {"format": "markdown"})
    assert markdown.headers["content-type"] == "text/markdown; charset=utf-8"
    assert review("digest", "--agent", "paged", "--week", query["week"]) == markdown.text
    assert service.client.get("/v1/review/digest", params=query).json()["volume"]["flagged"] == 4
    with visitor(browser, service.url, statuses=[422]) as page:
        page.goto(f"/digest?week={query['week']}")
        assert page.get_by_role("link", name="<img src=x onerror=alert(1)> [bold]{{ 7 * 7 }}").count() >= 1
        assert page.locator("main img").count() == 0
        page.get_by_label("Agent", exact=True).select_option("paged")
        page.get_by_role("button", name="Show").click()
        page.wait_for_url("**agent=paged")
        sentences = page.locator("section p, section h2").all_inner_texts()
        assert "100.0% of 4 sessions were flagged. The week before had no sessions." in sentences
        assert [each for each in sentences if each not in markdown.text] == []
        linked = page.get_by_role("link", name=SALES).first.get_attribute("href")
        assert "It is 41" in service.client.get(linked, headers={"Cookie": "canaryloop_reviewer=first"}).text
        assert page.goto("/digest?week=soon").status == 422
