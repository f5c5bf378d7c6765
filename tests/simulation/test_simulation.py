from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

from canaryloop.ingest.events.batch import check_events
from canaryloop.language.non_answers.detect import find_non_answers
from canaryloop.language.pushback.detect import find_pushback
from canaryloop.simulation import topics
from canaryloop.simulation.releases import HARMFUL, RELEASES
from canaryloop.simulation.traffic import Traffic, example_events, json_lines
from tests.support import ROOT

START = datetime(2026, 9, 1, tzinfo=UTC)
END = START + timedelta(hours=4)


@pytest.fixture(scope="module", params=RELEASES, ids=lambda release: release.agent)
def events(request):
    return list(Traffic(request.param, 0, START).until(END))


@pytest.fixture(scope="module")
def turns(events):
    return [event for event in events if event["type"] == "turn"]


def without_times(events):
    return [event | {"time": None} for event in events]


def test_the_example_file_is_what_the_simulation_writes():
    stored = (ROOT / "examples" / "simulated-events.jsonl").read_bytes()
    assert stored.splitlines(keepends=True) == list(json_lines(example_events()))


def test_the_seed_decides_the_traffic_and_the_start_only_shifts_it():
    def hour(seed, start):
        return without_times(Traffic(HARMFUL, seed, start).until(start + timedelta(hours=1)))

    assert hour(1, START) == hour(1, START + timedelta(days=40, seconds=49_999))
    assert hour(1, START) != hour(2, START)


def test_a_stream_read_in_pieces_is_the_stream_read_at_once():
    traffic = Traffic(HARMFUL, 0, START)
    pieces = [event for seconds in range(0, 3601, 2) for event in traffic.until(START + timedelta(seconds=seconds))]
    assert pieces == list(Traffic(HARMFUL, 0, START).until(START + timedelta(hours=1)))


def test_events_come_in_order_and_none_is_from_the_future(events):
    times = [datetime.fromisoformat(event["time"]) for event in events]
    assert times == sorted(times)
    assert START <= times[0] < times[-1] < END


def test_ingest_accepts_every_event_and_knows_every_field(events):
    batch = check_events(events, END)
    assert (batch.rejected, batch.notes) == ([], [])
    assert set(batch.accepted) == {"turn", "feedback", "signal", "outcome", "score"}


def test_every_turn_says_that_it_is_simulated(turns):
    assert {turn["attributes"]["simulated"] for turn in turns} == {"true"}


def test_users_keep_their_version_and_a_few_come_back_often(turns):
    versions, sessions = defaultdict(set), defaultdict(set)
    for turn in turns:
        versions[turn["user_id"]].add(turn["version"])
        sessions[turn["user_id"]].add(turn["session_id"])
    counts = sorted(map(len, sessions.values()))
    assert {len(met) for met in versions.values()} == {1}
    assert counts[len(counts) // 2] == 1
    assert counts[-1] >= 15


def test_questions_are_in_both_languages_and_mostly_distinct_though_some_recur(turns):
    questions = Counter(turn["question"] for turn in turns)
    opening = Counter(turn["question"] for turn in turns if turn["turn_id"].endswith("-1"))
    assert 0.25 < sum(question.isascii() for question in questions) / len(questions) < 0.55
    assert len(questions) > 0.6 * len(turns)
    assert max(opening.values()) >= 10


def test_the_rules_find_the_simulated_pushback_and_non_answers_in_both_languages(turns):
    asking = [turn for turn in turns if "error" not in turn and turn["answer"] not in topics.HANDING_OFF]
    for name, find, planted in (
        ("question", find_pushback, topics.PUSHBACK),
        ("answer", find_non_answers, topics.NON_ANSWERS),
    ):
        texts = pa.array([turn[name] for turn in asking])
        assert set(texts.filter(find(texts)).to_pylist()) == {text for pair in planted for text in pair}


def test_users_give_every_kind_of_feedback_and_signal_by_every_kind_of_target():
    reactions = [event for event in Traffic(HARMFUL, 0, START).until(END) if "kind" in event]
    targets = {tuple(name for name in ("session_id", "turn_id", "user_id") if name in event) for event in reactions}
    assert {event["kind"] for event in reactions} == {
        *("thumbs_up", "thumbs_down", "retract", "correction"),
        *("copy", "handoff", "reask", "manual_query"),
    }
    assert targets == {("session_id", "turn_id"), ("session_id",), ("turn_id",), ("user_id",)}


def test_corrections_and_manual_queries_say_something_that_the_agent_did_not(events, turns):
    texts = defaultdict(set)
    for event in events:
        texts[event.get("kind")].add(event.get("text"))
    assert len(texts["correction"]) > 10
    assert not (texts["correction"] | texts["manual_query"]) & {
        turn.get(name) for turn in turns for name in ("sql", "answer")
    }
