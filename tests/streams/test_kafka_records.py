"""The rules for records, which need no broker."""

import gzip
import logging
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kafka.errors import KafkaTimeoutError, RequestTimedOutError, SaslAuthenticationFailedError

from canaryloop.clock import utc_now
from canaryloop.errors import InputError, UnavailableError
from canaryloop.ingest.events.body import read_body
from canaryloop.settings import Settings, load_settings
from canaryloop.streams.kafka.checking import check_record, seal
from canaryloop.streams.kafka.clients import Client
from canaryloop.streams.kafka.producer import pack
from tests.service.in_process import invoke
from tests.service.traffic import lines, turn
from tests.support import ROOT

EXAMPLE = (ROOT / "examples" / "simulated-events.jsonl").read_bytes()


@given(st.lists(st.sampled_from([0, 1, 100_000, 262_143, 262_144, 300_000]), max_size=8))
def test_records_are_whole_lines_and_no_larger_than_they_must_be(sizes):
    body = b"".join(b"x" * size + b"\n" for size in sizes)
    records = list(pack(body))
    assert b"".join(records) == body
    assert all(each.endswith(b"\n") and (len(each) <= 262_144 or each.count(b"\n") == 1) for each in records)


def test_a_worker_makes_the_same_rows_of_a_front_ends_records_as_the_embedded_service_of_the_body():
    now = utc_now()
    rows = read_body(EXAMPLE, now).rows
    for sealed in (True, False):
        checked = (check_record(each, now, Settings(), (seal(each),) if sealed else ()) for each in pack(rows))
        assert b"".join(stored for stored, _ in checked) == rows


def test_a_record_that_was_edited_under_its_seal_is_checked():
    rows = read_body(EXAMPLE.splitlines()[0], utc_now()).rows
    stored, refused = check_record(rows.replace(b'"bi"', b'""'), utc_now(), Settings(), (seal(rows),))
    assert (stored, [each.code for each in refused]) == (b"", ["invalid_value"])


@given(st.binary(max_size=200) | st.text('[]{}",:\n 1a\\', max_size=40).map(str.encode), st.booleans())
def test_any_bytes_become_a_dead_letter(value, packed):
    rows, refused = check_record(gzip.compress(value) if packed else value, utc_now(), Settings())
    assert (rows, bool(refused)) == (b"", True)


@pytest.mark.parametrize(
    ("piece", "times", "code", "cause"),
    [
        (b"x", 2**24, "too_large", "over 16,777,216 bytes"),
        (b"1\n", 2**21, "too_large", "2,097,152 lines"),
        (b"1\n", 100_000, "unreadable", "19,999 of its first 20,000 events"),
    ],
)
def test_a_small_record_that_unpacks_to_a_flood_is_one_letter(piece, times, code, cause):
    value = gzip.compress(lines([turn(0)]) + piece * times, 1)
    rows, (refused,) = check_record(value, utc_now(), Settings())
    assert (refused.code, refused.value, bool(rows)) == (code, value, code != "too_large")
    assert cause in refused.reason


def test_the_embedded_service_imports_no_kafka_library():
    code = "import sys, canaryloop.service.cli.main, canaryloop.service.http.server\n"
    code += "print({'kafka', 'faust'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"kafka_servers": "kafka://broker"}, "with ports and no scheme"),
        ({"kafka_username": "me"}, "all three"),
        ({"kafka_ca_file": __file__}, "kafka_tls is off"),
        ({"kafka_topic": "事件"}, "kafka_topic"),
    ],
)
def test_wrong_settings_are_named(given, cause):
    with pytest.raises(InputError, match=cause):
        load_settings(**given)


def test_brokers_may_be_a_list_or_spaced_out():
    for servers in (["a:1", "b:2"], " a:1, b:2 "):
        assert load_settings(kafka_servers=servers).kafka_servers == "a:1,b:2"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["worker"], "give --kafka"),
        (["dead-letters", "list"], "give --kafka"),
        (["serve", "--kafka", "127.0.0.1:1"], "needs clickhouse_url"),
    ],
)
def test_a_command_says_which_address_it_lacks(command, cause, tmp_path):
    done = invoke(*command, cwd=tmp_path)
    assert (done.returncode, cause in done.stderr) == (2, True)


def test_a_last_attempt_that_runs_out_of_time_does_not_hide_why_the_others_failed():
    def connect(**options):
        for cause in (SaslAuthenticationFailedError("Authentication failed"), RequestTimedOutError("after 15 ms")):
            logging.getLogger("kafka.net").warning("Bootstrap failed: %s", cause)
        raise KafkaTimeoutError

    client = Client(connect, Settings(kafka_servers="127.0.0.1:1"))
    with pytest.raises(UnavailableError, match="Authentication failed"), client.use():
        pass
