"""Writes the file of a run in progress, one attempt at a time."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from tempfile import gettempdir

from filelock import FileLock, Timeout

from canaryloop.errors import ConflictError, InputError, file_errors
from canaryloop.phrases import counted
from canaryloop.regression.runs.models import Attempt, Run
from canaryloop.regression.runs.results import attempts_left
from canaryloop.regression.runs.run_file import dump_attempt, dump_confirmation, dump_run, read_run
from canaryloop.review.cases.exports import replace_file


class Journal:
    def __init__(self, path: Path) -> None:
        self._path = path

    def earlier(self) -> Run | None:
        return read_run(self._path) if self._path.is_file() and self._path.stat().st_size else None

    def holds(self, run: Run) -> bool:
        """Tell whether the file holds this run, in any state."""
        try:
            earlier = self.earlier()
        except InputError:
            return False
        return earlier is not None and earlier.run_id == run.run_id

    def check_replaceable(self) -> None:
        """Raise ConflictError unless the file is absent or empty, or holds a run that is finished or never began."""
        try:
            run = self.earlier()
        except InputError:
            raise ConflictError(f"{self._path} holds something other than a run. --overwrite replaces it.") from None
        if run and run.attempts and (left := attempts_left(run)):
            raise ConflictError(
                f"{self._path} holds an unfinished run, with {left:,} of its attempts still to make. "
                "--resume goes on with it, and --overwrite starts again."
            )
        if run and run.unconfirmed:
            raise ConflictError(
                f"{self._path} holds a run with {counted(len(run.unconfirmed), 'case')} still to confirm. "
                "--resume with --against goes on with it, and --overwrite starts again."
            )

    def write(self, run: Run) -> None:
        replace_file(self._path, dump_run(run))

    def add(self, attempt: Attempt) -> None:
        self._append(dump_attempt(attempt))

    def add_confirmation(self, attempt: Attempt) -> None:
        self._append(dump_confirmation(attempt))

    def _append(self, line: bytes) -> None:
        with file_errors(self._path, "written"), self._path.open("ab") as file:
            file.write(line)


@contextmanager
def open_journal(path: Path) -> Iterator[Journal]:
    name = sha256(os.fsencode(path.resolve())).hexdigest()[:16]
    lock = FileLock(Path(gettempdir(), f"canaryloop-run-{os.getuid()}-{name}.lock"), timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise ConflictError(f"Another run is writing {path}.") from None
    try:
        yield Journal(path)
    finally:
        Path(lock.lock_file).unlink(missing_ok=True)
        lock.release()
