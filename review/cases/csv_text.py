"""Reads the rows of a CSV file that a person may have saved from a spreadsheet."""

import csv
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from canaryloop.errors import InputError


@dataclass(frozen=True)
class Header:
    line: int
    delimiter: str
    names: list[str]


class Sheet:
    """What stands above the header is a title. `spell` makes a column's name of a header's cell."""

    def __init__(self, lines: list[str], spell: Callable[[str], str]) -> None:
        self._lines, self._spell = lines, spell
        csv.field_size_limit(max(csv.field_size_limit(), sum(map(len, lines))))

    def find_header(self, fits: Callable[[set[str]], bool], within: int | None = None) -> Header | None:
        """The first line whose names fit, of the first `within`."""
        for number, line in enumerate(self._lines[:within], 1):
            for delimiter in ",;\t|":
                names = self._names(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []))
                if fits(set(names)):
                    return Header(number, delimiter, names)
        return None

    def rows(self, header: Header) -> Iterator[tuple[int, list[str] | InputError]]:
        """Each with its first line, less empty rows and repeats of the header. An open quote ends the reading."""
        reader = csv.reader(self._lines[header.line :], delimiter=header.delimiter, skipinitialspace=True, strict=True)
        line = header.line + 1
        try:
            for raw in reader:
                cells = [cell.strip() for cell in raw]
                if any(cells) and self._names(cells) != header.names:
                    yield line, cells
                line = header.line + reader.line_num + 1
        except csv.Error:
            yield line, InputError('A quote is not closed. Within a quoted cell, write a quote twice: "".')

    def _names(self, cells: list[str]) -> list[str]:
        names = [self._spell(cell.strip('\ufeff"').strip()) for cell in cells]
        while names and not names[-1]:
            names.pop()
        return names
