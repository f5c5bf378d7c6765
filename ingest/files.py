"""Opens an event file of any format, and gives its records."""

import codecs
import gzip
import io
import shutil
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Any, cast

from canaryloop.errors import InputError
from canaryloop.ingest.batch import Record
from canaryloop.ingest.body import GZIP_MAGIC
from canaryloop.ingest.csv_text import read_csv
from canaryloop.ingest.json_text import refuse_other_than_text, split_json
from canaryloop.ingest.limits import LONGEST_LINE, check_line
from canaryloop.ingest.mapping import ABSENT, FieldMap, find
from canaryloop.ingest.names import field_named, quote
from canaryloop.ingest.refusals import BadEvent
from canaryloop.ingest.spelling import parse_record

_BLOCK_BYTES = 2**20
_SAMPLE_RECORDS = 1000
_MOST_COLUMNS_LISTED = 60


@dataclass
class EventFile:
    """`name` is what the user called it, and `path` is where it can be read more than once."""

    name: str
    path: Path
    size: int
    _raw: IO[bytes] | None = None

    def records(self, field_map: FieldMap) -> Iterator[tuple[int, Record]]:
        """Each record with its line. InputError names the file."""
        try:
            with self.path.open("rb") as raw:
                self._raw = raw
                packed = raw.peek(2).startswith(GZIP_MAGIC)
                stream = cast(IO[bytes], gzip.GzipFile(fileobj=raw)) if packed else raw
                yield from self._read(stream, field_map, packed=packed)
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from error
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"{self.name}: The gzip file is damaged or cut off: {error}.") from error
        except OSError as error:
            raise _cannot_read(self.name, error) from error

    def progress(self) -> int:
        """About how many of its bytes are behind the records given so far."""
        return self.size if self._raw is None or self._raw.closed else self._raw.tell()

    def _read(self, stream: IO[bytes], field_map: FieldMap, *, packed: bool) -> Iterator[tuple[int, Record]]:
        head = stream.read(4096)
        stream.seek(0)
        if head.startswith(b"PAR1"):
            # Imported here because it is slow to load, and most runs have no use for it.
            from canaryloop.ingest.parquet import read_parquet

            return read_parquet(stream, packed=packed)
        if head[:1] == b"\0" and head[4:5] in (b"\n", b"("):
            raise InputError(
                "This looks like the Collector's binary export. Give it `format: json` and no compression."
            )
        refuse_other_than_text(head)
        start = head.removeprefix(codecs.BOM_UTF8).lstrip()
        suffix = Path(self.name.lower().removesuffix(".gz")).suffix
        looks_like_json = start.startswith(b"{") or (start.startswith(b"[") and suffix not in (".csv", ".tsv"))
        if looks_like_json or suffix in (".json", ".jsonl", ".ndjson"):
            return split_json(iter(partial(stream.read, _BLOCK_BYTES), b""))
        return read_csv(_lines(io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape", newline="")), field_map)


@contextmanager
def open_files(paths: Sequence[Path | str], field_map: FieldMap) -> Iterator[list[EventFile]]:
    """Find a wrong path, format or column before the first event is stored."""
    with ExitStack() as stack:
        files = []
        for given in paths:
            path = Path(given)
            try:
                if not path.is_file():
                    with path.open("rb") as pipe:
                        copy = stack.enter_context(NamedTemporaryFile(prefix="canaryloop-"))
                        shutil.copyfileobj(pipe, copy)
                    copy.flush()
                    path = Path(copy.name)
                files.append(EventFile(str(given), path, path.stat().st_size))
            except OSError as error:
                raise _cannot_read(str(given), error) from error
        for file in files:
            next(file.records(field_map), None)
        if field_map.columns:
            _check_columns(files, field_map)
        yield files


def _lines(text: IO[str]) -> Iterator[str]:
    while line := text.readline(LONGEST_LINE + 1):
        check_line(len(line))
        yield line


def _cannot_read(name: str, error: OSError) -> InputError:
    return InputError(f"{name} cannot be read: {error.strerror or error}.")


def _check_columns(files: list[EventFile], field_map: FieldMap) -> None:
    """Some file must have each mapped column, and so must every file that has no event types of its own."""
    exports = [file for file in files if not _has_types(file, field_map)]
    for group in [[file] for file in exports] or [files]:
        missing = list(dict.fromkeys(field_map.columns.values()))
        columns: dict[str, None] = {}
        # A key of JSON may first appear late, so the whole is searched before a column is called missing.
        for limit in (_SAMPLE_RECORDS, None):
            for record in (record for file in group for record in _objects(file, field_map, limit)):
                if not (missing := [column for column in missing if find(record, column) is ABSENT]):
                    break
                if limit:
                    columns.update(dict.fromkeys(_columns(record)))
            if not missing:
                break
        if missing and columns:
            raise InputError(
                f"--map names the column {quote(missing[0])}, which is not in {', '.join(f.name for f in group)}. "
                f"The columns are {', '.join(map(quote, list(columns)[:_MOST_COLUMNS_LISTED]))}."
            )


def _has_types(file: EventFile, field_map: FieldMap) -> bool:
    return any(field_named(key) == "type" for record in _objects(file, field_map, 10) for key in record)


def _objects(file: EventFile, field_map: FieldMap, limit: int | None) -> Iterator[Mapping[str, Any]]:
    for _, record in islice(file.records(field_map), limit):
        try:
            parsed = parse_record(record) if isinstance(record, bytes) else record
        except (BadEvent, RecursionError):
            continue
        if isinstance(parsed, Mapping):
            yield parsed


def _columns(record: Mapping[str, Any], depth: int = 3) -> Iterator[str]:
    for key, value in record.items():
        if isinstance(value, Mapping) and value and depth:
            yield from (f"{key}.{inner}" for inner in _columns(value, depth - 1))
        else:
            yield str(key)
