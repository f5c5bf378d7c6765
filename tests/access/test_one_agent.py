"""A token for one agent, on the ways in and at the edges that the walk of the routes does not reach."""

import json

import httpx2
import pytest

from tests.access.tokens import SETTING, bearer, secret
from tests.regression.made_runs import made_run
from tests.service.in_process import local_service
from tests.service.traffic import lines, turn
from tests.traces.spans import START, agent, chat, evaluation, request, said, signal_of, trace_id


@pytest.fixture(scope="module")
def empty(tmp_path_factory):
    """A service that has none of the other tests' data."""
    with local_service(tmp_path_factory.mktemp("empty"), tokens=SETTING) as running:
        yield running


def send(service, token, items):
    headers = bearer(token) | {"Content-Type": "application/json"}
    assert service.client.post(f"/v1/{signal_of(items)}", content=request(items), headers=headers).json() == {}


def report(service, name, control, canary):
    query = {"agent": name, "control": control, "canary": canary}
    return service.client.get("/v1/compare", params=query, headers=bearer("read")).raise_for_status().json()


def test_an_agent_that_has_sent_nothing_is_not_told_which_have(empty):
    empty.client.post("/v1/events", json=turn(0, "zebra"), headers=bearer("ingest")).raise_for_status()
    for path in ("/v1/compare?control=a&canary=b&", "/v1/plan?", "/v1/review/digest?", "/digest?", "/v1/doctor?"):
        whole, narrow = (empty.client.get(f"{path}agent=ours", headers=bearer(each)) for each in ("read", "read-ours"))
        assert (whole.status_code, "zebra" in whole.text, "zebra" in narrow.text) == (narrow.status_code, True, False)


def test_another_agent_s_event_is_refused_alone_however_it_is_spelt(empty):
    respelt = {"Agent": "zebra"} | {name: value for name, value in turn(3).items() if name != "agent"}
    twice = json.dumps(turn(4, "ours", version="e2"))[:-1] + ', "agent": "zebra"}\n'
    events = [turn(0, "ours", version="e1"), {"type": "?"}, turn(2, "zebra"), respelt, turn(1, " ours ", version="e2")]
    receipt = empty.client.post("/v1/events", content=lines(events) + twice.encode(), headers=bearer("ingest-ours"))
    refused = [(each["index"], each["field"]) for each in receipt.json()["rejected"]]
    assert (receipt.json()["accepted"], refused) == (2, [(1, "type"), (2, "agent"), (3, "agent"), (5, "agent")])
    assert [arm["turns"] for arm in report(empty, "ours", "e1", "e2")["arms"].values()] == [1, 1]
    doctor = empty.client.get("/v1/doctor?agent=zebra", headers=bearer("read")).json()
    assert "refused" not in [finding["code"] for finding in doctor["findings"]]


@pytest.mark.parametrize("theirs", ["ingest", "ingest-zebra"])
def test_spans_evaluations_and_scores_cannot_reach_another_agent_s_trace(empty, theirs):
    first = 10 * len(theirs)
    versions = (f"{theirs}-a", f"{theirs}-b")
    for number, version in enumerate(versions, first):
        own = {"service": "zebra", "version": version}
        root = agent(number, session__id=f"s{number}", gen_ai__input__messages=said("user", "zebra?"), **own)
        send(empty, theirs, [root, chat(number, 2, gen_ai__response__id=f"r{number}", **own)])
    before = report(empty, "zebra", *versions)

    def judge(token):
        send(empty, token, [evaluation("by_trace", 1, trace=first), evaluation("by_response", 1, response=f"r{first}")])
        targets = {"traceId": trace_id(first), "observationId": f"{2:016x}", "sessionId": f"s{first}"}
        scores = [{"name": key, key: value, "value": 0.5, "timestamp": START + 30} for key, value in targets.items()]
        auth = httpx2.BasicAuth("any", secret(token))
        assert empty.client.post("/api/public/scores", json=scores, auth=auth).status_code == 202

    judge("ingest-ours")
    # A call under its root, a later account of that root, and a whole trace in its name.
    send(empty, "ingest-ours", [chat(first, 9, service="zebra", version=versions[0], tokens=(10**6, 10**6))])
    send(empty, "ingest-ours", [agent(first + 1, at=(0, 99), service="ours", version=versions[1])])
    send(empty, "ingest-ours", [agent(first + 2, service="zebra", version=versions[0])])
    send(empty, "ingest-ours", [agent(first + 3, service=None, version=versions[0])])
    after = report(empty, "zebra", *versions)
    assert (after["metrics"], after["arms"]) == (before["metrics"], before["arms"])
    ours = report(empty, "ours", *versions)
    assert [arm["turns"] for arm in ours["arms"].values()] == [1, 1]
    assert ours["metrics"]["cost"]["canary"] is None
    doctor = empty.client.get("/v1/doctor", headers=bearer("read-ours")).text
    assert "but their token is for 'ours'" in doctor

    judge(theirs)
    scored = {name for name in report(empty, "zebra", *versions)["metrics"] if name.startswith("score:")}
    assert scored == {f"score:{name}" for name in ("by_trace", "by_response", "traceId", "observationId", "sessionId")}


def test_an_erasure_reaches_only_its_token_s_agent(empty):
    versions = ("kept-a", "kept-b")
    events = [
        turn(100 + n, each, version=versions[n % 2], user_id=f"u{n}") for each in ("ours", "zebra") for n in range(4)
    ]
    empty.client.post("/v1/events", content=lines(events), headers=bearer("ingest")).raise_for_status()
    for path in ("/v1/sessions/s100", "/v1/users/u1"):
        assert empty.client.delete(path, headers=bearer("admin-ours")).json()["erasure"]["by"] == "admin-ours"
    left = [[arm["turns"] for arm in report(empty, each, *versions)["arms"].values()] for each in ("ours", "zebra")]
    assert left == [[1, 1], [2, 2]]


def test_a_name_or_an_id_that_is_another_agent_s_cannot_be_taken_over(service, holdings):
    theirs, versions = holdings[1], {"agent": "ours", "control": "a", "canary": "b"}
    run = made_run(theirs.run, {"x": "PP"}, agent="ours").model_dump(mode="json")
    case = {"question": "Mine now?", "agent": "ours"}
    service.client.post("/v1/cases", json={"case_id": "nobody-s", "question": "?"}, headers=bearer("admin"))
    for path, body in [
        ("/v1/rollouts", versions | {"name": f" {theirs.rollout}"}),
        (f"/v1/flagger/{theirs.rollout}/start", {"phase": "Failed", "metadata": versions}),
        ("/v1/runs", run),
        ("/v1/runs", run | {"run_id": "new", "agent": None}),
        ("/v1/case-imports", [case | {"case_id": theirs.case}]),
        ("/v1/case-imports", [case | {"case_id": "nobody-s"}]),
    ]:
        assert service.client.post(path, json=body, headers=bearer("admin-ours")).status_code == 403, path
    taken = service.client.post("/v1/cases", json=case | {"case_id": theirs.case}, headers=bearer("admin-ours"))
    assert taken.status_code == 409


def test_the_earlier_rollouts_of_a_name_that_changed_hands_stay_hidden(service, holdings):
    for name in ("zebra", "ours"):
        body = {"name": "handed-over", "agent": name, "control": "a", "canary": "b"}
        service.client.post("/v1/rollouts", json=body, headers=bearer("admin")).raise_for_status()
    assert service.client.get("/v1/rollouts/handed-over?number=1", headers=bearer("read-ours")).status_code == 404


@pytest.mark.parametrize("query", ["agent=zebra&agent=ours", "agent=ours&agent=zebra", "%61gent=zebra", "agent="])
def test_no_spelling_of_the_query_widens_it(service, holdings, query):
    reply = service.client.get(f"/v1/review/items?{query}", headers=bearer("read-ours"))
    assert reply.status_code == 403 or {item["agent"] for item in reply.json()["items"]} == {"ours"}


def test_what_is_another_s_looks_like_what_does_not_exist(service, holdings):
    theirs = holdings[1]
    for path, name in [("rollouts", theirs.rollout), ("review/items", theirs.item), ("cases", theirs.case)]:
        foreign, missing = (
            service.client.get(f"/v1/{path}/{each}", headers=bearer("read-ours")) for each in (name, "x")
        )
        assert (foreign.status_code, foreign.text.replace(f"'{name}'", "'x'")) == (404, missing.text)
