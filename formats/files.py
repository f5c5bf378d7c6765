"""Recognises a file's format, and reads its records."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from canaryloop.errors import InputError
from canaryloop.formats.compression import GZIP_MAGIC, open_gzip
from canaryloop.formats.csv_text import read_csv
from canaryloop.formats.json_text import split_json
from canaryloop.formats.signatures import PARQUET_MAGIC, ZIP_MAGIC, refuse_other_formats
from canaryloop.formats.tables import Line, Row, Schema, Unreadable
from canaryloop.formats.text import find_encoding, first_character, text_lines, utf8_blocks

# The text of one JSON value in UTF-8, a row of a table, or why a row cannot be read.
Record = bytes | Row | Unreadable

_HEAD_BYTES = 4096


@dataclass
class FileReader:
    """Reads one file, any number of times. `notes` collects sentences about what was skipped.

    `name` matters only for its suffix. With `strict_json`, values may be laid out over lines in any way, and the first
    broken one ends the reading.
    """

    name: str
    largest_workbook_bytes: int
    strict_json: bool = False
    notes: dict[str, None] = field(default_factory=dict)
    _encoding: str | None = None

    @contextmanager
    def records(self, raw: IO[bytes], schema: Schema) -> Iterator[Iterator[tuple[Line, Record]]]:
        """Open the records, each with its line. A text that cannot be decoded raises InputError at once."""
        with ExitStack() as stack:
            stream = stack.enter_context(open_gzip(raw, "file")) if _head(raw).startswith(GZIP_MAGIC) else raw
            head = _head(stream)
            if not head.startswith((ZIP_MAGIC, PARQUET_MAGIC)):
                refuse_other_formats(head)
                yield self._read_text(stream, schema)
                return
            if stream is not raw:
                # Both are read from their end, and gzip cannot jump.
                unpacked = stack.enter_context(TemporaryFile())
                shutil.copyfileobj(stream, unpacked)
                stream = unpacked
            # Their libraries are slow to import, and most runs have no use for them.
            if head.startswith(ZIP_MAGIC):
                from canaryloop.formats.workbook import read_workbook

                yield read_workbook(stream, schema, self.largest_workbook_bytes, self.notes.setdefault)
            else:
                from canaryloop.formats.parquet import read_parquet

                yield read_parquet(stream, schema)

    def _read_text(self, stream: IO[bytes], schema: Schema) -> Iterator[tuple[Line, Record]]:
        encoding = self._encoding = self._encoding or find_encoding(stream)
        stream.seek(0)
        start = first_character(stream, encoding)
        suffix = Path(self.name.lower().removesuffix(".gz")).suffix
        looks_like_json = start == "{" or (start == "[" and suffix not in (".csv", ".tsv"))
        if looks_like_json or suffix in (".json", ".jsonl", ".ndjson"):
            return split_json(utf8_blocks(stream, encoding), strict=self.strict_json)
        return read_csv(text_lines(stream, encoding), schema)


@contextmanager
def naming_file(name: Path | str) -> Iterator[None]:
    """Put the file's name in front of any failure to read it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror or error}.") from error


def _head(stream: IO[bytes]) -> bytes:
    head = stream.read(_HEAD_BYTES)
    stream.seek(0)
    return head
