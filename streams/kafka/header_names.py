"""Gets both client libraries past a header whose name is not UTF-8, which brokers accept.

Each would raise at that offset for ever, and neither has an option for it.
"""

from collections.abc import Iterator
from typing import Any

from aiokafka.consumer.fetcher import PartitionRecords
from kafka.record.default_records import DefaultRecordBatch

_read_record = DefaultRecordBatch._read_msg
_unpack_records = PartitionRecords._unpack_records


class _Forgiving(bytearray):
    def __getitem__(self, place: Any) -> Any:
        part = super().__getitem__(place)
        return _Forgiving(part) if isinstance(place, slice) else part

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)


def forgive_header_names() -> None:
    """kafka-python then reads such a record. Faust skips the rest of its batch, which a worker fetches apart."""
    DefaultRecordBatch._read_msg = _read_forgivingly
    PartitionRecords._unpack_records = _unpack_or_skip


def _read_forgivingly(batch: Any) -> Any:
    try:
        return _read_record(batch)
    except UnicodeDecodeError:
        batch._buffer = _Forgiving(batch._buffer)
        return _read_record(batch)


def _unpack_or_skip(records: Any) -> Iterator[Any]:
    try:
        yield from _unpack_records(records)
    except UnicodeDecodeError:
        records.next_fetch_offset += 1
