"""Defines the clock that callers inject, and converts times to and from ClickHouse's microseconds."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

Clock = Callable[[], datetime]

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def utc_now() -> datetime:
    return datetime.now(UTC)


def microseconds_of(time: datetime) -> int:
    return (time - EPOCH) // timedelta.resolution


def time_of(microseconds: int) -> datetime:
    return EPOCH + timedelta(microseconds=microseconds)
