"""The times that the pages write and read, and their links back."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from fastapi import Request

from canaryloop.errors import InputError
from canaryloop.service.http.pages.times import read_typed_time, time_text
from canaryloop.service.http.pages.way_back import way_back


@pytest.mark.parametrize("zone", ["UTC", "Asia/Shanghai", "Asia/Kathmandu", "America/St_Johns", "Europe/Berlin"])
def test_a_shown_time_reads_back_as_the_end_of_its_minute_in_any_zone(zone):
    shown = time_text(datetime(2026, 10, 25, 0, 30, 12, tzinfo=UTC), ZoneInfo(zone))
    assert read_typed_time("At", shown, ZoneInfo("Asia/Tokyo")) == datetime(2026, 10, 25, 0, 30, 59, 999999, UTC)


def test_a_time_with_seconds_is_exact_and_an_hour_that_comes_twice_needs_an_offset():
    berlin = ZoneInfo("Europe/Berlin")
    assert read_typed_time("At", "2026-01-05 09:00:00", berlin) == datetime(2026, 1, 5, 8, tzinfo=UTC)
    with pytest.raises(InputError, match="needs an offset"):
        read_typed_time("At", "2026-10-25 02:30", berlin)


@pytest.mark.parametrize(
    ("referrer", "back"),
    [
        ("http://here/runs?page=2", "/runs?page=2"),
        ("http://here/review/items/a1/split?agent=bi", "/review/items/a1?agent=bi"),
        ("http://here/cases/absent", "/cases"),
        ("http://here//elsewhere.example", "/cases"),
        ("http://elsewhere.example/runs", "/cases"),
        ("http://[", "/cases"),
    ],
)
def test_the_way_back_is_another_page_of_this_service(referrer, back):
    headers = [(b"host", b"here"), (b"referer", referrer.encode())]
    asked = {"method": "GET", "path": "/cases/absent", "raw_path": b"/cases/absent", "query_string": b""}
    assert way_back(Request({"type": "http", "headers": headers} | asked)).address == back
