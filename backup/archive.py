"""The file of a backup: a ZIP archive of compressed pieces of tables, and a manifest that names them all.

The manifest and the archive's directory come last, so a file that was cut off has neither. Each member has a checksum.
"""

import io
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from zipfile import BadZipFile, ZipFile, ZipInfo

import cramjam
from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from canaryloop.backup.snapshot import Block, Columns
from canaryloop.errors import InputError, file_errors
from canaryloop.store.migrate import check_format

_MANIFEST = "manifest.json"
# A piece is one insert at a restore.
_PIECE_BYTES = 16 * 2**20
_ZSTD_LEVEL = 1
# What zipfile raises depends on which byte is wrong.
_DAMAGE = (BadZipFile, EOFError, KeyError, OSError, RuntimeError, ValueError, zlib.error, cramjam.DecompressionError)


class Table(BaseModel):
    """A table in a backup: its columns, its number of rows, and the names of the members that hold them."""

    columns: Columns
    rows: int = 0
    pieces: list[str] = []


class _Versioned(BaseModel):
    format: int = Field(ge=1)


class Manifest(_Versioned):
    taken: AwareDatetime
    """The time just before the tables were read, by ClickHouse's clock."""
    tables: dict[str, Table]
    files: list[str] = []
    key_fingerprint: str | None = None


def pack(manifest: Manifest, blocks: Iterable[Block], files: dict[str, bytes]) -> Iterator[bytes]:
    """Yield the file in chunks, and add what goes into it to the manifest."""
    output = _Output()
    archive = ZipFile(output, "w")
    waiting: dict[str, bytearray] = defaultdict(bytearray)

    def add(name: str, content: bytes) -> None:
        archive.writestr(ZipInfo(name, manifest.taken.timetuple()[:6]), content)

    def add_piece(table: str) -> bytes:
        pieces = manifest.tables[table].pieces
        pieces.append(f"{table}/{len(pieces):06}.zst")
        add(pieces[-1], bytes(cramjam.zstd.compress(waiting.pop(table), _ZSTD_LEVEL)))
        return output.take()

    with archive:
        for block in blocks:
            manifest.tables[block.table].rows += block.count
            waiting[block.table] += block.rows
            if sum(map(len, waiting.values())) >= _PIECE_BYTES:
                yield add_piece(max(waiting, key=lambda table: len(waiting[table])))
        yield from map(add_piece, list(waiting))
        for name, content in files.items():
            manifest.files.append(name)
            add(name, content)
        add(_MANIFEST, manifest.model_dump_json(indent=1).encode())
    yield output.take()


class _Output(io.RawIOBase):
    """A stream whose bytes can be taken as they come. It cannot seek, so zipfile never goes back to them."""

    def __init__(self) -> None:
        self._written: list[bytes] = []

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self._written.append(data)
        return len(data)

    def take(self) -> bytes:
        written, self._written = self._written, []
        return b"".join(written)


class Archive:
    """An open backup whose members have all been verified."""

    def __init__(self, members: ZipFile, name: str) -> None:
        self._members, self._name = members, name
        self.manifest = self._read_manifest()
        # Reading a member verifies its checksum.
        for member in chain(self.manifest.files, *(table.pieces for table in self.manifest.tables.values())):
            self.read(member)

    def read(self, name: str) -> bytes:
        with _reading(self._name):
            return self._members.read(name)

    def rows(self, piece: str) -> memoryview:
        with _reading(self._name):
            return memoryview(cramjam.zstd.decompress(self._members.read(piece)))

    def _read_manifest(self) -> Manifest:
        text = self.read(_MANIFEST)
        try:
            # The format is checked first, since the rest of a newer manifest may look different.
            check_format(self._name, _Versioned.model_validate_json(text).format)
            return Manifest.model_validate_json(text)
        except ValidationError:
            raise InputError(f"{self._name} is not a backup of canaryloop: its manifest is of another kind.") from None


@contextmanager
def open_archive(path: Path, name: str | None = None) -> Iterator[Archive]:
    """Open and verify a backup. Errors call the file `name`, or else by its path."""
    with file_errors(path, "read"):
        file = path.open("rb")
    with file:
        with _reading(name or str(path)):
            members = ZipFile(file)
        yield Archive(members, name or str(path))


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        cause = str(error).strip("\"'.") or "it ends too early"
        raise InputError(f"{name} is cut off, damaged or not a backup of canaryloop: {cause}.") from error
