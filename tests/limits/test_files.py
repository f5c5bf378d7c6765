"""Gzip bombs by the ways in that are not requests."""

import time
import tracemalloc
from contextlib import contextmanager

import pytest

from canaryloop.clock import utc_now
from canaryloop.errors import InputError
from canaryloop.settings import Settings
from canaryloop.streams.kafka.checking import check_record
from tests.ingest.samples import read, write
from tests.limits.capped import MIB, bomb
from tests.service.traffic import lines, turn


@contextmanager
def little_memory():
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < 300 * MIB
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "head", "limit"),
    [
        ("a.jsonl.gz", lines([turn(0)]) + b'{"a": "', "64 MiB"),
        ("a.json.gz", b'[\n{"a": "', "16 MiB"),
        ("a.csv.gz", b"type,time\n", "64 MiB"),
    ],
    ids=["lines", "array", "table"],
)
def test_a_file_with_an_endless_line_is_refused(tmp_path, name, head, limit):
    path = write(tmp_path, name, bomb(head=head))
    began = time.process_time()
    with little_memory(), pytest.raises(InputError, match=limit):
        read(path)
    # Unpacking all of it takes several times as long.
    assert time.process_time() - began < 8


def test_a_kafka_record_is_unpacked_up_to_its_limit():
    event = lines([turn(0)]).ljust(16 * MIB)
    assert check_record(event, utc_now(), Settings())[1] == []
    for value in (event + b" ", bomb(), bomb(b"{}\n")):
        with little_memory():
            rows, (letter,) = check_record(value, utc_now(), Settings())
        assert (rows, letter.code, "16,777,216 bytes" in letter.reason) == (b"", "too_large", True)
