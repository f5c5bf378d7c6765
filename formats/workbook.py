"""Reads the tables of an Excel workbook (.xlsx), a row at a time."""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from typing import IO, Any
from zipfile import ZipFile

from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import column_index_from_string

from canaryloop.errors import InputError, TooLargeError
from canaryloop.formats.compression import check_unpacked
from canaryloop.formats.names import quote
from canaryloop.formats.signatures import refuse_other_archives
from canaryloop.formats.tables import HEADER_WITHIN_LINES, Header, Line, Row, Schema, Unreadable
from canaryloop.formats.workbook_cells import read_cell

_MOST_ROWS = 2**20
_MOST_COLUMNS = 1000
_HEADER_WITHIN_ROWS = 1000
# The styles are the one part that is loaded whole, as objects many times their size.
_STYLES, _LARGEST_STYLES_BYTES = "xl/styles.xml", 8 * 2**20
_MERGED = re.compile(rb'mergeCell ref="([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})"')
_LONGEST_MERGED_BYTES = 40

# openpyxl warns about styles and extensions that it would not keep if it wrote the workbook again.
warnings.filterwarnings("ignore", module=r"openpyxl\.")


def read_workbook(
    stream: IO[bytes], schema: Schema, largest_bytes: int, note: Callable[[str], None]
) -> Iterator[tuple[Line, Row | Unreadable]]:
    """Yield the rows of every visible sheet whose header fits. `note` gets a sentence on each other sheet."""
    try:
        _check_archive(stream, largest_bytes)
        with ExitStack() as stack:
            size = 0
            for line, row in _Workbook(stream, stack).rows(schema, note):
                if isinstance(row, Row):
                    # Any number of cells may share one stored text.
                    size += sum(len(cell) for cell in row.cells if isinstance(cell, str))
                    check_unpacked(size, largest_bytes, "workbook")
                yield line, row
    except InputError:
        raise
    except Exception as error:  # The library lets through whatever its parsers of ZIP and XML raise.
        cause = quote(error.__cause__ or error)
        raise InputError(f"The workbook is damaged or cut off: {cause}. Open it, and save it again.") from error


def _check_archive(stream: IO[bytes], largest_bytes: int) -> None:
    """Refuse an archive by the sizes that it declares, since `zipfile` unpacks no more than those."""
    with ZipFile(stream) as archive:
        sizes = {part.filename: part.file_size for part in archive.infolist()}
    refuse_other_archives(sizes)
    unpacked = sum(size for name, size in sizes.items() if not name.startswith("xl/media/"))
    check_unpacked(unpacked, largest_bytes, "workbook")
    if sizes.get(_STYLES, 0) > _LARGEST_STYLES_BYTES:
        limit = f"the limit of {_LARGEST_STYLES_BYTES // 2**20} MiB"
        raise TooLargeError(f"The workbook's styles are over {limit}. Paste the values into a new workbook.")


class _Workbook:
    def __init__(self, stream: IO[bytes], stack: ExitStack) -> None:
        self._stream, self._stack = stream, stack
        reader = self._load(results=False)
        self._workbook, self._archive = reader.wb, reader.archive
        self._paths = {sheet.name: relation.target for sheet, relation in reader.parser.find_sheets()}

    @cached_property
    def _results(self) -> Any:
        """The workbook with each formula replaced by its saved result, loaded only if there is a formula."""
        return self._load(results=True).wb

    def _load(self, *, results: bool) -> Any:
        reader: Any = ExcelReader(self._stream, read_only=True, data_only=results, keep_links=False)
        reader.read()
        for sheet in self._stack.enter_context(closing(reader.wb)).worksheets:
            sheet.reset_dimensions()  # Some programs declare too small a sheet.
        return reader

    def rows(self, schema: Schema, note: Callable[[str], None]) -> Iterator[tuple[Line, Row | Unreadable]]:
        if not self._workbook.worksheets:
            raise InputError("The workbook has no sheet that can be read. Save it as an ordinary Excel workbook.")
        headers = {sheet: header for sheet in self._workbook.worksheets if (header := _find_header(sheet, schema))}
        visible = [sheet for sheet in headers if sheet.sheet_state == "visible"]
        chosen = [sheet for sheet in visible if schema.fits(set(headers[sheet].fields))]
        if visible and not chosen:
            best = schema.best_header([headers[sheet] for sheet in visible])
            chosen = [sheet for sheet in visible if headers[sheet] is best]
        for sheet in headers:
            if sheet not in chosen:
                cause = "has no header with the needed columns" if sheet in visible else "is hidden"
                note(f"The sheet {quote(sheet.title)} {cause}, and was not read.")
        named = len(chosen) > 1
        for sheet in chosen:
            schema.check_header(replace(headers[sheet], line=_line(sheet, int(headers[sheet].line), named=named)))
        for sheet in chosen:
            for number, row in self._rows_of(sheet, headers[sheet]):
                yield _line(sheet, number, named=named), row

    def _rows_of(self, sheet: Any, header: Header) -> Iterator[tuple[int, Row | Unreadable]]:
        first = int(header.line) + 1
        with self._archive.open(self._paths[sheet.title]) as xml:
            merged = _merged_downwards(xml)
        # By column, the last row of the merged cell that is being passed, and its value.
        filling: dict[int, tuple[int, Any]] = {}
        results: Iterator[tuple[int, Any]] | None = None
        for number, cells in _numbered_rows(sheet, first, header.width):
            saved = cells
            if any(cell.data_type == "f" for cell in cells):
                results = results or _numbered_rows(self._results[sheet.title], first, header.width)
                saved = next(row for other, row in results if other == number)
            values, fault = _values(cells, saved, header)
            is_empty = all(value == "" for value in values)
            filling = {column: each for column, each in filling.items() if number <= each[0]}
            for column, (_, value) in filling.items():
                values[column] = value
            filling |= {
                column: (last, values[column]) for column, last in merged.get(number, ()) if column < len(cells)
            }
            if fault or not (is_empty or header.is_repeated_in(values)):
                yield number, fault or Row(header, values)


def _line(sheet: Any, number: int, *, named: bool) -> Line:
    return f"{quote(sheet.title)[1:-1]}!{number}" if named else number


def _numbered_rows(sheet: Any, first: int, width: int) -> Iterator[tuple[int, Any]]:
    for number, cells in enumerate(sheet.iter_rows(min_row=first, max_col=width), first):
        if number > _MOST_ROWS:
            raise TooLargeError(f"The sheet {quote(sheet.title)} is over the limit of {_MOST_ROWS:,} rows.")
        yield number, cells


def _find_header(sheet: Any, schema: Schema) -> Header | None:
    """Return the likeliest header among the first rows that hold anything, or None if the sheet is empty."""
    rows = enumerate(islice(sheet.iter_rows(values_only=True), _HEADER_WITHIN_ROWS), 1)
    filled = ((number, row[:_MOST_COLUMNS]) for number, row in rows if any(row[:_MOST_COLUMNS]))
    candidates = [
        schema.header_of(number, ("" if value is None else str(value) for value in row))
        for number, row in islice(filled, HEADER_WITHIN_LINES)
    ]
    best = schema.best_header(candidates) if candidates else None
    return best if best and best.width else None


def _values(cells: Any, saved: Any, header: Header) -> tuple[list[Any], Unreadable | None]:
    """Return a row's values, and the first fault in a column that feeds a field."""
    values, fault = [], None
    for cell, result, field in zip(cells, saved, header.fields, strict=True):
        try:
            if cell.data_type == "f" and result.value is None and result.data_type != "str":
                raise ValueError("holds a formula with no saved result. Open the workbook, and save it again")
            values.append(read_cell(result))
        except ValueError as error:
            values.append(str(result.value or ""))
            if field and not fault:
                fault = Unreadable(f"The cell {cell.coordinate} {error}.")
    return values, fault


def _merged_downwards(xml: IO[bytes]) -> dict[int, set[tuple[int, int]]]:
    """Return, by first row, the column and last row of each cell that is merged over several rows.

    The library reads merged cells only when it loads a sheet whole, so they are looked for in the sheet's XML.
    """
    merged: dict[int, set[tuple[int, int]]] = {}
    tail = b""
    for block in iter(partial(xml.read, 2**20), b""):
        for column, first, last in _MERGED.findall(tail + block):
            if int(last) > int(first):
                merged.setdefault(int(first), set()).add((column_index_from_string(column.decode()) - 1, int(last)))
        tail = block[-_LONGEST_MERGED_BYTES:]
    return merged
