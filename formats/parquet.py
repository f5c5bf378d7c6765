"""Reads the rows of a Parquet file."""

from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from canaryloop.errors import InputError
from canaryloop.formats.tables import Header, Row, Schema, Unreadable

_ROWS_AT_ONCE = 2000


def read_parquet(stream: IO[bytes], schema: Schema) -> Iterator[tuple[int, Row | Unreadable]]:
    """Yield each row with its number, from 1."""
    try:
        file = pq.ParquetFile(stream, pre_buffer=False)
        columns = file.schema_arrow.names
        header = Header(0, columns, list(map(schema.field_of, columns)))
        rows = (row for batch in file.iter_batches(_ROWS_AT_ONCE) for row in _rows(_in_microseconds(batch), header))
        for number, row in enumerate(rows, 1):
            if isinstance(row, Unreadable) or row.cells.count(None) < len(row.cells):
                yield number, row
    except (pa.ArrowException, UnicodeDecodeError) as error:
        raise InputError(f"The Parquet file is damaged or cut off: {error}") from error


def _in_microseconds(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Return the batch with its times in microseconds, since Python's have no nanoseconds."""
    columns = [
        column.cast(pa.timestamp("us", column.type.tz), safe=False)
        if pa.types.is_timestamp(column.type) and column.type.unit == "ns"
        else column
        for column in batch.columns
    ]
    return pa.RecordBatch.from_arrays(columns, names=batch.schema.names)


def _rows(batch: pa.RecordBatch, header: Header) -> Iterator[Row | Unreadable]:
    try:
        rows = [Row(header, cells) for cells in zip(*map(_cells, header.fields, batch.columns), strict=True)]
    except (ValueError, OverflowError) as error:
        if batch.num_rows > 1:
            yield from _rows(batch.slice(0, batch.num_rows // 2), header)
            yield from _rows(batch.slice(batch.num_rows // 2), header)
        elif isinstance(error, UnicodeDecodeError):
            yield Unreadable("The row has a text that is not UTF-8.")
        else:
            yield Unreadable(f"The row has a value that cannot be read: {error}.")
    else:
        yield from rows


def _cells(field: str | None, column: "pa.Array[Any]") -> list[Any]:
    """Return a column's cells. pyarrow is ten times slower if asked for maps as dicts, even where there are none."""
    values = column.to_pylist(maps_as_pydicts="lossy" if _may_hold_maps(column.type) else None)
    if pa.types.is_string(column.type) or pa.types.is_integer(column.type) or pa.types.is_boolean(column.type):
        return values
    return [None if value is None else _cell(field, value) for value in values]


def _may_hold_maps(kind: pa.DataType) -> bool:
    if pa.types.is_map(kind) or isinstance(kind, pa.BaseExtensionType):
        return True
    return any(_may_hold_maps(kind.field(place).type) for place in range(kind.num_fields))


def _cell(field: str | None, value: Any) -> Any:
    if isinstance(value, (str, int, list, dict)):
        return value
    if isinstance(value, float):
        # A data frame turns whole numbers into floats in a column with gaps, but the id 7 is not "7.0".
        whole = value.is_integer() and abs(value) < 2**53 and field != "version"
        return int(value) if whole else value
    return value.decode() if isinstance(value, bytes) else str(value)
