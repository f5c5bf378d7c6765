import pytest

from canaryloop.errors import InputError
from canaryloop.ingest.files.mapping import FieldMap
from tests.ingest.samples import TIME, event, json_lines, read, turn, write

SETS = ["type=signal", "kind=manual_query", "agent=bi"]
MAPS = ["time=started at", "user_id=用户", "text=sql"]
LOG = "Query log\nStarted At,用户,sql,type\n2026-09-14 16:00:00,007,SELECT 1,SELECT\n"
QUERY = {"type": "signal", "kind": "manual_query", "agent": "bi", "time": TIME, "user_id": "007", "text": "SELECT 1"}


def test_an_export_is_mapped_and_the_events_beside_it_are_left_alone(tmp_path):
    own = [turn(sql="SELECT 2"), event("signal", kind="copy"), event("outcome", completed=True)]
    files = write(tmp_path, "a.jsonl", json_lines(own)), write(tmp_path, "log.csv", LOG)
    assert read(*files, maps=MAPS, sets=SETS, time_zone="Asia/Shanghai") == ([*own, QUERY], [])


def test_a_path_reaches_into_json_and_an_empty_value_drops_a_column(tmp_path):
    record = {"at": "2026-09-14 16:00", "user": {"id": "007"}, "sql": "SELECT 1", "session_id": "the console's"}
    path = write(tmp_path, "log.jsonl", json_lines([record]))
    maps = ["time=at", "user_id=user.id", "text=sql"]
    assert read(path, maps=maps, sets=[*SETS, "session_id="], time_zone="+08:00") == (
        [QUERY | {"session_id": None}],
        [],
    )


def test_without_a_type_events_are_mapped_and_constants_fill_their_gaps(tmp_path):
    sent = [turn(agent=None, attributes={"build": "9"}), event("outcome", completed=True, agent="other")]
    path = write(tmp_path, "a.jsonl", json_lines(sent))
    events, messages = read(path, maps=["version=attributes.build"], sets=["agent=bi", "attributes.site=东"])
    assert events == [turn(version="9", attributes={"build": "9", "site": "东"}), sent[1]]
    assert messages == ['--set left "agent" as it was in the events that have their own.']


@pytest.mark.parametrize("log", [LOG, LOG.replace("type", "verb")])
def test_a_missing_column_lists_those_there_are(tmp_path, log):
    with pytest.raises(InputError, match=r'"login".*log.csv. The columns are "Started At", "用户", "sql"'):
        read(write(tmp_path, "log.csv", log), maps=["time=Started At", "user_id=login"], sets=SETS)


def test_a_key_that_first_appears_late_is_not_missing(tmp_path):
    path = write(tmp_path, "a.jsonl", json_lines([turn()] * 1500 + [turn(took=5)]))
    assert read(path, maps=["latency_ms=took"])[0][-1] == turn(latency_ms=5)


def test_a_local_time_that_occurs_twice_is_refused(tmp_path):
    path = write(tmp_path, "a.jsonl", json_lines([turn(time="2025-10-26 02:30")]))
    events, (message,) = read(path, time_zone="Europe/Berlin")
    assert events == []
    assert "needs an offset" in message


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((["user"], []), "field=column"),
        ((["usr_id=a"], []), 'nearest is "user_id"'),
        ((["time=a", "time=b"], []), "twice"),
        ((["agent=a"], ["agent=b"]), "both"),
        (([], ["type=signl"]), 'nearest is "signal"'),
        (([], [], "Beijing"), "Asia/Shanghai"),
    ],
)
def test_a_wrong_option_says_what_is_right(arguments, words):
    with pytest.raises(InputError, match=words):
        FieldMap.parse(*arguments)
