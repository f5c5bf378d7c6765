"""Writes a table of any length as JSON Lines, CSV or Parquet, one batch of rows at a time."""

import csv
import io
import json
from collections.abc import Generator, Iterable, Iterator
from datetime import datetime
from typing import Literal

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from canaryloop.formats.cells import DAMAGED_BY_SPREADSHEET, as_text_cell

ExportFormat = Literal["jsonl", "csv", "parquet"]

MEDIA_TYPES: dict[ExportFormat, str] = {
    "jsonl": "application/x-ndjson",
    "csv": "text/csv; charset=utf-8",
    "parquet": "application/vnd.apache.parquet",
}

# JSON allows these as they are, but some readers end a line at them.
_LINE_ENDS = {each.encode(): json.dumps(each)[1:-1].encode() for each in "\x85\u2028\u2029"}


def write_table(
    schema: pa.Schema, batches: Iterable[pa.RecordBatch], kind: ExportFormat
) -> Generator[bytes, None, None]:
    """Yield the bytes of a file. There is at least one piece, and none comes before the first batch has been read."""
    if kind == "parquet":
        yield from _parquet(schema, batches)
        return
    # Without the byte order mark, Excel misreads Chinese.
    start = "\ufeff".encode() + _csv_lines([schema.names]) if kind == "csv" else b""
    for batch in batches:
        yield start + (_csv(batch) if kind == "csv" else _json_lines(batch))
        start = b""
    yield start


def _json_lines(batch: pa.RecordBatch) -> bytes:
    lines = msgspec.json.Encoder().encode_lines(batch.to_pylist())
    for raw, escaped in _LINE_ENDS.items():
        lines = lines.replace(raw, escaped)
    return lines


def _csv(batch: pa.RecordBatch) -> bytes:
    return _csv_lines(zip(*(map(_cell, column.to_pylist()) for column in batch.columns), strict=True))


def _csv_lines(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(rows)
    return text.getvalue().encode()


def _cell(value: object) -> object:
    match value:
        case str():
            return as_text_cell(value, DAMAGED_BY_SPREADSHEET)
        case list() | bool():
            return json.dumps(value, ensure_ascii=False)
        case datetime():
            return value.isoformat().replace("+00:00", "Z")
    return value


def _parquet(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[bytes]:
    """Yield each row group as it is written. The writer counts its own place, so the buffer may be emptied."""
    buffer = io.BytesIO()
    with pq.ParquetWriter(buffer, schema, compression="zstd") as writer:
        for batch in batches:
            writer.write_batch(batch)
            yield buffer.getvalue()
            buffer.seek(0)
            buffer.truncate()
    yield buffer.getvalue()
