"""Logs the failure of work that is retried once, and not at every attempt."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from canaryloop.errors import CanaryloopError

_log = logging.getLogger(__name__)


class FailureLog:
    """Writes one log line when a task begins to fail or fails in a new way, and one when it works again.

    A task is named by the subject of a sentence, such as "The settle job".
    """

    def __init__(self) -> None:
        self._errors: dict[str, type[Exception]] = {}

    def failed(self, task: str, error: Exception) -> None:
        """Record a failed attempt. An error that is not one of canaryloop's own is logged with its traceback."""
        # Errors are told apart by type, since ClickHouse words the same failure differently each time.
        if type(error) is not self._errors.get(task):
            traceback = None if isinstance(error, CanaryloopError) else error
            _log.error("%s failed and will be retried: %s", task, error, exc_info=traceback)
        self._errors[task] = type(error)

    def succeeded(self, task: str) -> None:
        """Record a successful attempt."""
        if self._errors.pop(task, None) is not None:
            _log.info("%s works again.", task)

    @contextmanager
    def attempt(self, task: str) -> Iterator[None]:
        """Record the block as one attempt, and swallow its error. The caller tries again later."""
        try:
            yield
        except Exception as error:
            self.failed(task, error)
        else:
            self.succeeded(task)
