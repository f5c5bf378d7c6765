"""Reads Parquet."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from tempfile import TemporaryFile
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from canaryloop.errors import InputError
from canaryloop.ingest.names import field_named
from canaryloop.ingest.refusals import BadEvent, not_utf8
from canaryloop.ingest.rows import TableRow

_ROWS_AT_ONCE = 2000


def read_parquet(stream: IO[bytes], *, packed: bool) -> Iterator[tuple[int, TableRow | BadEvent]]:
    """Each row with its number, from 1."""
    with ExitStack() as stack:
        if packed:
            # Parquet is read from its end, and gzip cannot jump.
            unpacked = stack.enter_context(TemporaryFile())
            shutil.copyfileobj(stream, unpacked)
            stream = unpacked
        try:
            batches = pq.ParquetFile(stream, pre_buffer=False).iter_batches(_ROWS_AT_ONCE)
            rows = (row for batch in batches for row in _rows(_in_microseconds(batch)))
            for number, row in enumerate(rows, 1):
                if isinstance(row, BadEvent) or any(cell is not None for cell in row.values()):
                    yield number, row
        except pa.ArrowException as error:
            raise InputError(f"The Parquet file is damaged or cut off: {error}") from error


def _in_microseconds(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Python's times have no nanoseconds."""
    columns = [
        column.cast(pa.timestamp("us", column.type.tz), safe=False)
        if pa.types.is_timestamp(column.type) and column.type.unit == "ns"
        else column
        for column in batch.columns
    ]
    return pa.RecordBatch.from_arrays(columns, names=batch.schema.names)


def _rows(batch: pa.RecordBatch) -> Iterator[TableRow | BadEvent]:
    try:
        rows = [
            TableRow((name, _cell(name, value)) for name, value in row.items())
            for row in batch.to_pylist(maps_as_pydicts="lossy")
        ]
    except (ValueError, OverflowError) as error:
        if batch.num_rows > 1:
            yield from _rows(batch.slice(0, batch.num_rows // 2))
            yield from _rows(batch.slice(batch.num_rows // 2))
        elif isinstance(error, UnicodeDecodeError):
            yield not_utf8()
        else:
            yield BadEvent("unreadable", f"The row has a value that cannot be read: {error}.")
    else:
        yield from rows


def _cell(column: str, value: Any) -> Any:
    if value is None or isinstance(value, str | int | list | dict):
        return value
    if isinstance(value, float):
        # A data frame turns whole numbers into floats in a column with gaps, but the id 7 is not "7.0".
        whole = value.is_integer() and abs(value) < 2**53 and field_named(column) != "version"
        return int(value) if whole else value
    return value.decode() if isinstance(value, bytes) else str(value)
