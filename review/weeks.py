"""ISO weeks in the review's time zone."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Self
from zoneinfo import ZoneInfo

from canaryloop.errors import InputError


@dataclass(frozen=True)
class Week:
    monday: date
    zone: ZoneInfo

    @classmethod
    def at(cls, moment: datetime, zone: ZoneInfo) -> Self:
        day = moment.astimezone(zone).date()
        return cls(day - timedelta(days=day.weekday()), zone)

    @classmethod
    def named(cls, name: str, zone: ZoneInfo) -> Self:
        if match := re.fullmatch(r"(2[01]\d\d)-?W(\d\d?)", name.strip(), re.IGNORECASE):
            with suppress(ValueError):
                return cls(date.fromisocalendar(int(match[1]), int(match[2]), 1), zone)
        raise InputError(f"There is no week {name!r}. Write an ISO week, such as 2026-W38.")

    @property
    def name(self) -> str:
        return f"{self.monday:%G-W%V}"

    @property
    def start(self) -> datetime:
        return datetime.combine(self.monday, time(), self.zone).astimezone(UTC)

    @property
    def end(self) -> datetime:
        return self.plus(1).start

    def plus(self, weeks: int) -> "Week":
        return Week(self.monday + timedelta(weeks=weeks), self.zone)
