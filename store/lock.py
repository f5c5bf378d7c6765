"""Locks a data folder for one process, and tells a second process who holds it."""

import os
import shlex
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from canaryloop.clock import utc_now
from canaryloop.errors import ConflictError, InputError


class FolderHeldError(ConflictError):
    """Another process holds the data folder."""


@contextmanager
def hold_folder(folder: Path) -> Iterator[None]:
    """Lock the folder during the block. The system drops the lock of a process that dies."""
    lock = FileLock(folder / "lock", blocking=False, thread_local=False)
    holder = folder / "holder.txt"
    # Only the command's name is recorded: its flags may hold a password.
    command = shlex.join([Path(sys.argv[0]).name, *filter(str.isalpha, sys.argv[1:2])])
    since = f"{utc_now():%F %T}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        holder.touch()
        lock.acquire()
    except Timeout:
        raise FolderHeldError(
            f"The data folder {folder} is held by {holder.read_text() or 'another process'}. "
            "Embedded ClickHouse admits one process: reach that one with --url, stop it, or choose another --data-dir."
        ) from None
    except OSError as error:
        raise InputError(f"The data folder {folder} cannot be used: {error.strerror}.") from error
    try:
        # On a full disk, whatever needs the room will say so.
        with suppress(OSError):
            holder.write_text(f"process {os.getpid()} (`{command}`) on {socket.gethostname()}, since {since} UTC")
        yield
    finally:
        lock.release()
