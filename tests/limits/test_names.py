"""The limits on how many agents and versions there are."""

from datetime import timedelta

import pytest

from canaryloop.analysis.rollouts.models import RolloutRequest
from canaryloop.analysis.rollouts.service import Rollouts
from canaryloop.clock import utc_now
from canaryloop.settings import Settings
from canaryloop.streams.intake.name_limiter import NameLimiter
from canaryloop.streams.kafka.checking import check_record
from tests.limits.capped import capped_service, cheaply, counted, findings
from tests.service.running import running_service, wait_until
from tests.service.traffic import lines, report_of, turn, turns_in
from tests.traces import spans

SETTINGS = Settings(max_agents=2, max_versions=2)


def roster_after(store, **later):
    """That of a new process."""
    name_limiter = NameLimiter(store, SETTINGS, lambda: utc_now() + timedelta(**later))
    name_limiter.share()
    return name_limiter


def taken(name_limiter, *names):
    found = [name for name in names if not name_limiter.refusal(*name.split("/"))]
    name_limiter.share()
    return found


def test_a_name_holds_a_place_for_a_day_and_is_known_for_a_week(store):
    assert taken(roster_after(store), "a/1", "a/2", "a/3", "b/3", "b", "c", "c/1") == ["a/1", "a/2", "b/3", "b"]
    assert taken(roster_after(store, hours=23), "c", "a/3") == []
    assert taken(roster_after(store, hours=25), "c/1", "d/1", "e/1", "a/1") == ["c/1", "d/1", "a/1"]
    assert taken(roster_after(store, days=7, hours=1), "e/1", "f/1", "b/3", "c/1") == ["e/1", "f/1", "c/1"]


def test_an_open_rollout_keeps_a_place_for_its_names(store):
    name_limiter, rollouts = roster_after(store), Rollouts(store, SETTINGS)
    taken(name_limiter, "a/1", "a/2", "b/1")
    for name, agent in (("open", "c"), ("closed", "d")):
        rollouts.start(RolloutRequest(name=name, agent=agent, control="old", canary="new"))
    rollouts.close("closed")
    name_limiter.share()
    assert taken(name_limiter, "c", "c/1", "c/2", "c/3", "c/old", "c/new", "d/new") == [
        "c",
        "c/1",
        "c/2",
        "c/old",
        "c/new",
    ]


def test_a_process_that_cannot_tell_what_is_new_refuses_nothing(store):
    assert taken(NameLimiter(store, SETTINGS), "a", "b", "c") == ["a", "b", "c"]


def test_a_worker_makes_a_letter_of_just_the_event_with_one_name_too_many(store):
    events = [turn(0, "a"), {"type": "junk"}, turn(1, "b"), turn(2, "c"), turn(3, "a")]
    rows, refused = check_record(lines(events), utc_now(), SETTINGS, name_limiter=roster_after(store))
    assert rows.count(b"\n") == 3
    assert [(each.code, each.place) for each in refused] == [("unknown_type", 1), ("too_many", 3)]
    assert refused[1].value == lines([events[3]])


@pytest.mark.slow
def test_junk_is_refused_aloud_and_shuts_out_no_rollout(tmp_path):
    with capped_service(tmp_path) as service:

        def send(*events):
            return service.client.post("/v1/events", content=lines(events))

        with cheaply(service, seconds=10):
            versions = send(*(turn(number, version=f"id-{number}") for number in range(2, 5000))).json()
            agents = send(*(turn(0, f"id-{number}") for number in range(1, 5000))).json()
        assert (versions["accepted"], versions["rejected"][0]["index"]) == (498, 498)
        assert (agents["accepted"], agents["rejected"][0]["index"]) == (499, 499)
        assert "max_agents allows 500" in agents["rejected"][0]["reason"]

        canary = turn(9000, version="real")
        reply = send(canary)
        assert (reply.status_code, "max_versions allows 500" in reply.text) == (413, True)
        assert send(turn(9001)).status_code == 200
        assert counted(service, 'names_refused_total{field="version"}') == 4501
        assert counted(service, 'events_rejected_total{reason="too_many"}') == 9001
        wait_until(lambda: sum(each["count"] for each in findings(service, "too_many:version")) == 4501, 60, 1)
        for subject, agent in (("too_many:version", "bi"), ("too_many:agent", None)):
            (finding,) = findings(service, subject)
            assert (finding["level"], finding["agent"]) == ("problem", agent)

        rollout = {"name": "r", "agent": "bi", "control": "a", "canary": "real"}
        assert service.client.post("/v1/rollouts", json=rollout).status_code == 200
        wait_until(lambda: send(canary).status_code == 200, every=0.5)
        assert report_of(service, canary="real")["arms"]["canary"]["turns"] == 1
        assert send(turn(9002, version="more junk")).status_code == 413


@pytest.mark.slow
def test_a_refused_trace_is_reported_and_a_rebuild_takes_it_once_there_is_room(tmp_path):
    with running_service(tmp_path, max_versions=1) as service:
        assert spans.post(service, spans.whole_turn(0) + spans.whole_turn(1)).json() == {}
        wait_until(lambda: findings(service, "refused"), every=0.5)
        (finding,) = findings(service, "refused")
        assert (finding["level"], "max_versions" in finding["fix"]["text"]) == ("problem", True)
        assert counted(service, 'names_refused_total{field="version"}') >= 1
    with running_service(tmp_path, max_versions=2) as service:
        assert service.client.post("/v1/rebuild").status_code == 200
        assert turns_in(report_of(service, "shop")) == 2
