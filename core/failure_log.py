"""Logs the failure of work that is retried once, and not at every attempt."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from canaryloop.errors import CanaryloopError

_log = logging.getLogger(__name__)


class FailureLog:
    """Writes one log line when a task begins to fail or fails in a new way, and one when it works again.

    A task is named by the subject of a sentence, such as "The settle job". Failures are told apart by their
    type, since ClickHouse words the same failure differently each time, or with `by_message` by their message.
    """

    def __init__(self, *, by_message: bool = False) -> None:
        self._kind_of: Callable[[Exception], object] = str if by_message else type
        self._errors: dict[str, object] = {}

    def failed(self, task: str, error: Exception) -> None:
        """Record a failed attempt. An error that is not one of canaryloop's own is logged with its traceback."""
        if self._kind_of(error) != self._errors.get(task):
            traceback = None if isinstance(error, CanaryloopError) else error
            _log.error("%s failed and will be retried: %s", task, error, exc_info=traceback)
        self._errors[task] = self._kind_of(error)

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
