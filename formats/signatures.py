"""Recognises formats that are not read, so that such a file gets one clear refusal and not one for each line."""

import codecs
import re
from collections.abc import Collection

from canaryloop.errors import InputError

ZIP_MAGIC = b"PK\x03\x04"
PARQUET_MAGIC = b"PAR1"

_SAVE = "Save it as .xlsx or as CSV."
_UNPACK = "Unpack it first. Only gzip is read as it is."
_EXPORT = "Export the table as CSV or JSON Lines."
_SIGNATURES = [
    (re.compile(start, re.DOTALL), what, advice)
    for start, what, advice in (
        (rb"\xd0\xcf\x11\xe0", "an old Excel workbook (.xls), or one with a password", _SAVE),
        (rb"BZh[1-9]1AY&SY", "compressed with bzip2", _UNPACK),
        (rb"\xfd7zXZ\0", "compressed with xz", _UNPACK),
        (rb"\x28\xb5\x2f\xfd", "compressed with Zstandard", _UNPACK),
        (rb"\x04\x22\x4d\x18", "compressed with LZ4", _UNPACK),
        (rb"\x1f\x8b", "gzipped twice", "Compress it once."),
        (rb"7z\xbc\xaf", "a 7-Zip archive", _UNPACK),
        (rb"Rar!\x1a", "a RAR archive", _UNPACK),
        (rb".{257}ustar(\0|  \0)", "a tar archive", _UNPACK),
        (rb"%PDF-", "a PDF document", _EXPORT),
        (rb"SQLite format 3\0", "a SQLite database", _EXPORT),
        (rb"ARROW1\0|FEA1\0", "an Arrow or Feather file", _EXPORT),
        (rb"Obj\x01", "an Avro file", _EXPORT),
        (rb"ORC[\0-\x08]", "an ORC file", _EXPORT),
        (rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)\b", "HTML or XML", _EXPORT),
        (rb"\0...[\n(]", "the Collector's binary export", "Give it `format: json` and no compression."),
    )
]
_ARCHIVES = {
    "xl/workbook.bin": ("a binary Excel workbook (.xlsb)", _SAVE),
    "content.xml": ("an OpenDocument file (.ods)", _SAVE),
    "Index/Document.iwa": ("a Numbers document", _SAVE),
    "word/document.xml": ("a Word document", _EXPORT),
}
_UNMARKED_UTF16 = re.compile(rb"\0?([^\0]\0){4}")


def refuse_other_formats(head: bytes) -> None:
    """Raise InputError if a file's first bytes are those of a known format that is not read."""
    if _UNMARKED_UTF16.match(head):
        raise InputError("The text is UTF-16 with no byte order mark. Save it as UTF-8.")
    for start, what, advice in _SIGNATURES:
        if start.match(head):
            raise InputError(f"This is {what}, which is not read. {advice}")


def refuse_other_archives(parts: Collection[str]) -> None:
    """Raise InputError unless the parts of a ZIP archive are those of an Excel workbook."""
    found = next((named for part, named in _ARCHIVES.items() if part in parts), None)
    if found or "[Content_Types].xml" not in parts:
        what, advice = found or ("a ZIP archive", _UNPACK)
        raise InputError(f"This is {what}, which is not read. {advice}")


def refuse_other_than_utf8(body: bytes) -> None:
    """Raise InputError if a request's body, which must be JSON in UTF-8, is plainly something else."""
    if body.startswith((ZIP_MAGIC, b"\xd0\xcf\x11\xe0")):
        raise InputError("This is a workbook or a ZIP archive. Send a workbook with `canaryloop import`.")
    if body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or _UNMARKED_UTF16.match(body):
        raise InputError("The text is UTF-16, not UTF-8. Save it as UTF-8.")
