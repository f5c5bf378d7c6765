from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from canaryloop.errors import InputError
from canaryloop.review.weeks import Week


def test_a_week_begins_on_monday_in_its_own_zone():
    sunday_evening = datetime(2027, 1, 3, 17, tzinfo=UTC)
    assert Week.at(sunday_evening, ZoneInfo("UTC")).name == "2026-W53"
    week = Week.at(sunday_evening, ZoneInfo("Asia/Shanghai"))
    assert (week.name, week.start) == ("2027-W01", datetime(2027, 1, 3, 16, tzinfo=UTC))


def test_a_week_in_which_the_clocks_change_is_an_hour_longer():
    week = Week.named("2026-w43", ZoneInfo("Europe/Berlin"))
    assert week.end - week.start == timedelta(days=7, hours=1)


@pytest.mark.parametrize("name", ["2025-W53", "2026-W0", "38", ""])
def test_a_week_that_does_not_exist_is_refused(name):
    with pytest.raises(InputError, match="2026-W38"):
        Week.named(name, ZoneInfo("UTC"))
