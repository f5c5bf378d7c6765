"""Writes small workbooks for tests."""

import io
import zipfile

from openpyxl import Workbook


def workbook(*rows, change=None, **sheets):
    """Return a workbook with `rows`, or with the named sheets. A cell `(value, format)` has that number format."""
    book = Workbook()
    book.remove(book.active)
    for title, lines in (sheets or {"Sheet1": rows}).items():
        sheet = book.create_sheet(title)
        for number, line in enumerate(lines, 1):
            for column, given in enumerate(line, 1):
                value, number_format = given if isinstance(given, tuple) else (given, None)
                cell = sheet.cell(number, column, value)
                cell.number_format = number_format or cell.number_format
    if change:
        change(book)
    book.save(file := io.BytesIO())
    return file.getvalue()


def archive(parts):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed:
        for name, content in parts.items():
            packed.writestr(name, content)
    return file.getvalue()


def rewritten(content, old, new, part="xl/worksheets/sheet1.xml"):
    """Return a workbook whose XML is changed, for what the library would not write."""
    with zipfile.ZipFile(io.BytesIO(content)) as packed:
        parts = {name: packed.read(name) for name in packed.namelist()}
    assert old in parts[part]
    return archive(parts | {part: parts[part].replace(old, new)})
