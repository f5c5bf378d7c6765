"""Takes event files into a store, or sends them to a service."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from canaryloop.errors import InputError
from canaryloop.formats.json_text import split_json
from canaryloop.formats.lookalikes import lookalike_notes
from canaryloop.formats.tables import Line
from canaryloop.ingest.events.batch import MOST_NOTES, Batch, Checker, Record
from canaryloop.ingest.files.mapping import FieldMap
from canaryloop.ingest.files.sources import EventFile, open_files
from canaryloop.ingest.files.workers import check_here, check_in_workers
from canaryloop.ingest.redaction import VERBATIM, Redactor
from canaryloop.ingest.traces.exports import TakeExport, signal_of
from canaryloop.store.database import Store
from canaryloop.store.events import insert_events

Progress = Callable[[int, int], object]

REFUSALS_SHOWN = 10
INSERT_BYTES = 32 * 2**20
REQUEST_BYTES = 2**20
# Below this, starting other processes takes longer than they save.
WORKERS_FROM_BYTES = 16 * 2**20
_CHECK_BYTES = 2**20
# What a row of a table is taken to weigh until it has been checked.
_ROW_BYTES = 1000


@dataclass
class Summary:
    """What became of the records of some files."""

    accepted: int = 0
    rejected: int = 0
    exports: int = 0
    """Requests of OTLP that were taken. Their spans count in `rejected`, and not in `accepted`."""
    first_refusals: list[str] = field(default_factory=list)
    notes: dict[str, None] = field(default_factory=dict)
    _explained: int = 0
    _versions_by_agent: dict[str, set[str]] = field(default_factory=dict)

    def messages(self) -> list[str]:
        """Return the first refusals as `file:line: reason`, how many more there are, and each note once."""
        more = self.rejected - self._explained
        refusals = [*self.first_refusals, *([f"… and {more:,} more refused."] if more else [])]
        return [*refusals, *self.notes, *lookalike_notes(self._versions_by_agent)]

    def count_names(self, agents_and_versions: Iterable[tuple[str, str]]) -> None:
        """Keep the names of what was sent, so that `messages` can point out those that look alike."""
        for agent, version in agents_and_versions:
            self._versions_by_agent.setdefault(agent, set()).add(version)

    def refuse(self, file: str, line: Line, reason: str, count: int = 1) -> None:
        self.rejected += count
        if len(self.first_refusals) < REFUSALS_SHOWN:
            self.first_refusals.append(f"{file}:{line}: {reason}")
            self._explained += count

    def note(self, sentences: Sequence[str]) -> None:
        if len(self.notes) < MOST_NOTES:
            self.notes.update(dict.fromkeys(sentences))

    def warn(self, sentences: Iterable[str]) -> None:
        """Add notes that are shown however many others there are."""
        self.notes.update(dict.fromkeys(sentences))


def load_files(
    store: Store,
    paths: Sequence[Path | str],
    field_map: FieldMap,
    now: datetime,
    progress: Progress | None = None,
    take_export: TakeExport | None = None,
    redactor: Redactor = VERBATIM,
) -> Summary:
    """Store the valid events of the files. `progress(done, total)` counts bytes.

    `take_export` is called with each request in a file of OTLP.
    """
    summary = Summary()
    # One insert runs while the next is being checked, which is also all that memory holds.
    with open_files(paths, field_map) as files, ThreadPoolExecutor(1, "insert") as inserter:
        files = _after_exports(files, take_export, field_map, summary, progress)
        running: Future[None] | None = None
        waiting: list[bytes] = []
        size = 0
        make_checker = partial(Checker, now, redactor=redactor)
        for _, _, batch in _check_files(files, make_checker, summary, progress, _CHECK_BYTES):
            summary.accepted += batch.accepted.total()
            waiting.append(batch.rows)
            size += len(batch.rows)
            if size >= INSERT_BYTES:
                if running:
                    running.result()
                running = inserter.submit(insert_events, store, b"".join(waiting))
                waiting, size = [], 0
        insert_events(store, b"".join(waiting))
        if running:
            running.result()
    return summary


def send_files(
    send: Callable[[bytes], dict[str, Any]],
    paths: Sequence[Path | str],
    field_map: FieldMap,
    now: datetime,
    progress: Progress | None = None,
    take_export: TakeExport | None = None,
) -> Summary:
    """Send the valid events of the files. `send` posts JSON Lines to /v1/events and returns the reply."""
    summary = Summary()
    make_checker = partial(Checker, now, for_store=False)
    with open_files(paths, field_map) as files:
        files = _after_exports(files, take_export, field_map, summary, progress)
        for file, lines, batch in _check_files(files, make_checker, summary, progress, REQUEST_BYTES):
            summary.count_names((names.agent, names.version) for names in set(batch.senders()))
            for first, body in _bodies(batch.rows):
                reply = send(body)
                summary.accepted += reply["accepted"]
                summary.note(reply.get("notes", []))
                for refusal in reply["rejected"]:
                    summary.refuse(file.name, lines[first + refusal["index"]], refusal["reason"])
    return summary


def _after_exports(
    files: list[EventFile], take: TakeExport | None, field_map: FieldMap, summary: Summary, progress: Progress | None
) -> list[EventFile]:
    """Pass the requests in the files of OTLP to `take`, and return the other files."""
    if take is None:
        return files
    exports = [file for file in files if _is_export(file)]
    done, total = 0, sum(file.size for file in exports)
    if exports and (field_map.columns or field_map.constants):
        summary.note(["--map and --set do not apply to OpenTelemetry's files. The setting otlp_names does."])
    for file in exports:
        for line, record in _requests_in(file):
            if not (signal := signal_of(record)) or not isinstance(record, bytes):
                summary.refuse(file.name, line, "This is no request of OTLP, as the file's other lines are.")
            elif signal != "other":
                try:
                    refused, reason = take(signal, record)
                    summary.exports += 1
                except InputError as error:
                    refused, reason = 1, str(error)
                if refused:
                    summary.refuse(file.name, line, reason, refused)
            if progress:
                progress(done + min(file.progress(), file.size), total)
        done += file.size
    return [file for file in files if file not in exports]


def _is_export(file: EventFile) -> bool:
    """Return whether a file holds OTLP. Its first line may be the end of a request, as in a piece of a larger file."""
    return any(signal_of(record) for _, record in islice(file.records(), 2))


def _requests_in(file: EventFile) -> Iterator[tuple[Line, Record]]:
    """Yield each request with its line. Tempo ends a trace with no newline, so traces that were joined share one."""
    for line, record in file.records():
        requests = [record]
        if isinstance(record, bytes) and b'}{"' in record:
            with suppress(InputError):
                requests = [text for _, text in split_json(iter([record]), strict=True)]
        yield from ((line, request) for request in requests)


def _bodies(rows: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield request bodies of whole rows, each with the index of its first row. An oversized row goes alone."""
    first = start = 0
    while start < len(rows):
        end = (rows.rfind(b"\n", start, start + REQUEST_BYTES) + 1) or rows.index(b"\n", start) + 1
        yield first, rows[start:end]
        first, start = first + rows.count(b"\n", start, end), end


def _check_files(
    files: list[EventFile],
    make_checker: Callable[[FieldMap], Checker],
    summary: Summary,
    progress: Progress | None,
    size: int,
) -> Iterator[tuple[EventFile, list[Line], Batch]]:
    """Yield batches of about `size` bytes, with the line of each row. Refusals and notes go into the summary."""
    total = sum(file.size for file in files)
    done = 0
    for field_map, alike in groupby(files, lambda file: file.field_map):
        group = list(alike)
        check = check_in_workers if sum(file.size for file in group) > WORKERS_FROM_BYTES else check_here
        with closing(check(make_checker(field_map), _chunks_of_files(group, summary, size, done))) as batches:
            for (file, lines, records, done), batch in batches:
                file.revise_layout(records, batch)
                if file.field_map != field_map:
                    batch = make_checker(file.field_map).check(enumerate(records))
                summary.note(batch.notes)
                for refusal in batch.rejected:
                    summary.refuse(file.name, lines[refusal.position], refusal.reason)
                refused = {refusal.position for refusal in batch.rejected}
                kept = [line for i, line in enumerate(lines) if i not in refused] if refused else list(lines)
                yield file, kept, batch
                if progress:
                    progress(done, total)
    if progress:
        progress(total, total)


def _chunks_of_files(
    files: Iterable[EventFile], summary: Summary, size: int, done: int
) -> Iterator[tuple[tuple[EventFile, Sequence[Line], Sequence[Record], int], Sequence[Record]]]:
    """Yield chunks of records, each labelled with its file, its lines, its records and the bytes read so far."""
    for file in files:
        empty = True
        for records in _chunks(file.records(), size):
            empty = False
            lines, texts = zip(*records, strict=True)
            yield (file, lines, texts, done + min(file.progress(), file.size)), texts
        summary.warn(f"{file.name}: {note}" for note in file.notes)
        if empty:
            summary.note([f"{file.name} holds no events."])
        done += file.size


def _chunks(records: Iterator[tuple[Line, Record]], size: int) -> Iterator[list[tuple[Line, Record]]]:
    chunk, room = [], size
    for pair in records:
        chunk.append(pair)
        room -= len(pair[1]) if type(pair[1]) is bytes else _ROW_BYTES
        if room <= 0:
            yield chunk
            chunk, room = [], size
    if chunk:
        yield chunk
