"""Opens event files, finds how each is laid out, and gives its records."""

import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Any, cast

from canaryloop.errors import InputError
from canaryloop.events import WrittenNumber
from canaryloop.formats.files import FileReader, naming_file
from canaryloop.formats.names import fold, quote
from canaryloop.formats.tables import Line
from canaryloop.formats.values import find_date_order, has_year_last
from canaryloop.ingest.events.batch import Batch, Record, opened
from canaryloop.ingest.events.limits import LONGEST_NAME
from canaryloop.ingest.events.names import field_named, word_named
from canaryloop.ingest.events.refusals import BadEvent
from canaryloop.ingest.files.chats import chat_in
from canaryloop.ingest.files.mapping import BLANKS, MESSAGES, FieldMap, has_event_type
from canaryloop.ingest.files.paths import ABSENT, find
from canaryloop.ingest.files.tables import event_schema, table_records
from canaryloop.ingest.files.trace_exports import is_langfuse_trace, other_export

LARGEST_WORKBOOK_BYTES = 2**30

_SAMPLE_RECORDS = 1000
_SAMPLE_BYTES = 2**20
_MOST_COLUMNS_LISTED = 60
_IDS_WITH_POINT = "It has ids such as 7.0, which do not match 7. Export them as text."
_AS_LANGFUSE = "It was read as Langfuse's export of traces, whose latency is in seconds."


@dataclass(eq=False)
class EventFile:
    """A file of events. `path` can be read repeatedly, and `field_map` has the options and the file's layout."""

    path: Path
    size: int
    field_map: FieldMap
    reader: FileReader
    _raw: IO[bytes] | None = None
    _has_sought_date_order: bool = False

    @property
    def name(self) -> str:
        """The file's name as the user gave it."""
        return self.reader.name

    @property
    def notes(self) -> dict[str, None]:
        return self.reader.notes

    def records(self) -> Iterator[tuple[Line, Record]]:
        """Yield each record with its line. InputError names the file."""
        schema = event_schema(self.field_map)
        with naming_file(self.name), self.path.open("rb") as raw, self.reader.records(raw, schema) as records:
            self._raw = raw
            if first := next(records, None):
                if isinstance(first[1], bytes):
                    yield from cast(Iterator[tuple[Line, bytes]], chain([first], records))
                else:
                    yield from table_records(chain([first], records), self.notes)

    def revise_layout(self, records: Sequence[Record], batch: Batch) -> None:
        """Add a date order or a layout to `field_map` if checking these later records has shown a need for one."""
        options = self.field_map
        if any(refusal.field == "time" for refusal in batch.rejected):
            self.seek_date_order(_objects(enumerate(records)))
        may_be_chat = not options.layout and any(MESSAGES in note.lower() for note in batch.notes)
        if may_be_chat and any(map(_is_chat_log, _objects(enumerate(records)))):
            self.field_map = replace(self.field_map, layout="chat")

    def seek_date_order(self, sample: Iterable[Mapping[str, Any]]) -> None:
        """Take the order of day and month from the whole column, if the sample has a date that may need it."""
        options = self.field_map
        if options.date_order or self._has_sought_date_order:
            return
        if any(has_year_last(_time_of(record, options)) for record in sample):
            # A copy is read, so that the progress of a reading that is under way is kept.
            times = (_time_of(record, options) for record in _objects(replace(self).records()))
            self.field_map, self._has_sought_date_order = replace(options, date_order=find_date_order(times)), True

    def progress(self) -> int:
        """Return about how many of the file's bytes have been read."""
        return self.size if self._raw is None or self._raw.closed else self._raw.tell()


@contextmanager
def open_files(paths: Sequence[Path | str], field_map: FieldMap) -> Iterator[list[EventFile]]:
    """Open the files, and raise InputError for a wrong path, format, encoding or column before any is loaded."""
    with ExitStack() as stack:
        files = []
        for given in paths:
            path = Path(given)
            with naming_file(given):
                if not path.is_file():
                    with path.open("rb") as pipe:
                        copy = stack.enter_context(NamedTemporaryFile(prefix="canaryloop-"))
                        shutil.copyfileobj(pipe, copy)
                    copy.flush()
                    path = Path(copy.name)
                files.append(
                    EventFile(path, path.stat().st_size, field_map, FileReader(str(given), LARGEST_WORKBOOK_BYTES))
                )
        for file in files:
            _find_layout(file)
        if field_map.columns:
            _check_columns(files, field_map)
        yield files


def _find_layout(file: EventFile) -> None:
    """Add to the file's options what its first records show, and the order of day and month in its whole column."""
    options = file.field_map
    sample = list(_objects(_first_records(file)))
    if sample and not any(map(has_event_type, sample)):
        wants_turns = "type" not in options.columns and word_named(options.constants.get("type", "turn")) == "turn"
        if wants_turns and any(map(is_langfuse_trace, sample)):
            options = replace(options, layout="langfuse")
            file.notes[_AS_LANGFUSE] = None
        elif not options.gives_type and (refusal := other_export(sample[0])):
            raise InputError(f"{file.name}: {refusal}")
    asks_in_messages = fold(options.columns.get("question", "")) == MESSAGES
    if not options.layout and (asks_in_messages or any(map(_is_chat_log, sample))):
        options = replace(options, layout="chat")
    file.field_map = options
    file.seek_date_order(sample)
    if any(map(_has_id_with_point, sample)):
        file.notes[_IDS_WITH_POINT] = None


def _has_id_with_point(record: Mapping[str, Any]) -> bool:
    """Return whether a data frame has made a float of an id, as it does in a column with gaps."""
    numbers = (key for key, value in record.items() if isinstance(value, WrittenNumber) and value.text.endswith(".0"))
    return any((field_named(key) or "").endswith("_id") for key in numbers)


def _first_records(file: EventFile) -> Iterator[tuple[Line, Record]]:
    room = _SAMPLE_BYTES
    for line, record in islice(file.records(), _SAMPLE_RECORDS):
        yield line, record
        if isinstance(record, bytes) and (room := room - len(record)) < 0:
            return


def _is_chat_log(record: Mapping[str, Any]) -> bool:
    return chat_in(find(record, MESSAGES)) is not None and find(record, "question") in (ABSENT, *BLANKS)


def _time_of(record: Mapping[str, Any], options: FieldMap) -> Any:
    time = find(record, options.columns.get("time", "timestamp" if options.layout == "langfuse" else "time"))
    return find(record, "time") if time is ABSENT else time


def _check_columns(files: list[EventFile], field_map: FieldMap) -> None:
    """Raise InputError unless each mapped column is in some file, and in every file that has no event types."""
    exports = [file for file in files if not _has_types(file)]
    for group in [[file] for file in exports] or [files]:
        missing = list(dict.fromkeys(field_map.columns.values()))
        columns: dict[str, None] = {}
        # A key of JSON may first appear late, so the whole is searched before a column is called missing.
        for limit in (_SAMPLE_RECORDS, None):
            for record in (record for file in group for record in _objects(islice(file.records(), limit))):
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


def _has_types(file: EventFile) -> bool:
    return any(field_named(key) == "type" for record in _objects(islice(file.records(), 10)) for key in record)


def _objects(records: Iterator[tuple[Line, Record]]) -> Iterator[Mapping[str, Any]]:
    for _, record in records:
        try:
            parsed = opened(record)
        except (BadEvent, RecursionError):
            continue
        # Zipkin gives a list of traces, each of which is a list of spans.
        parsed = parsed[0] if isinstance(parsed, list) and parsed else parsed
        # Names are cached, so their length bounds the process's memory.
        if isinstance(parsed, Mapping) and all(len(key) <= LONGEST_NAME for key in parsed):
            yield parsed


def _columns(record: Mapping[str, Any], depth: int = 3) -> Iterator[str]:
    for key, value in record.items():
        if isinstance(value, Mapping) and value and depth:
            yield from (f"{key}.{inner}" for inner in _columns(value, depth - 1))
        else:
            yield str(key)
