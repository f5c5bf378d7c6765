"""Patches both client libraries to get past a header whose name is not UTF-8, which brokers accept.

Each would raise at that offset for ever. Neither has an option or a hook for it: names are decoded deep within the
parsing of a batch, before any deserializer runs. Seeking past the record in its place would lose its events.
"""

from collections.abc import Iterator
from typing import Any

from aiokafka.consumer.fetcher import PartitionRecords
from kafka.record.default_records import DefaultRecordBatch

_read_record = DefaultRecordBatch._read_msg
_unpack_records = PartitionRecords._unpack_records


class _LenientBuffer(bytearray):
    """A buffer whose slices decode any bytes, with replacement characters."""

    def __getitem__(self, place: Any) -> Any:
        part = super().__getitem__(place)
        return _LenientBuffer(part) if isinstance(place, slice) else part

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)


def tolerate_bad_header_names() -> None:
    """Make kafka-python read such a record, and Faust skip the rest of its batch, which a worker fetches itself."""
    DefaultRecordBatch._read_msg = _read_leniently
    PartitionRecords._unpack_records = _unpack_or_skip


def _read_leniently(batch: Any) -> Any:
    try:
        return _read_record(batch)
    except UnicodeDecodeError:
        batch._buffer = _LenientBuffer(batch._buffer)
        return _read_record(batch)


def _unpack_or_skip(records: Any) -> Iterator[Any]:
    try:
        yield from _unpack_records(records)
    except UnicodeDecodeError:
        records.next_fetch_offset += 1
