"""Writes files that only their owner may read, and that are either whole or missing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkstemp


@contextmanager
def private_file(path: Path) -> Iterator[Path]:
    """Yield an empty file to fill. It is synced and renamed to `path` after the block, or deleted on an error."""
    descriptor, name = mkstemp(".part", f"{path.name}.", path.parent)
    unfinished = Path(name)
    try:
        yield unfinished
        os.fsync(descriptor)
        unfinished.replace(path)
    finally:
        os.close(descriptor)
        unfinished.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
