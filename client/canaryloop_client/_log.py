"""The client's one logger. With no logging set up, Python prints its warnings to standard error."""

import logging
from contextlib import suppress

_MOST_REMEMBERED = 1000
_logger = logging.getLogger("canaryloop_client")
_said: set[str] = set()


def warn(message: str) -> None:
    # The handlers and filters are the application's.
    with suppress(Exception):
        _logger.warning("canaryloop: %s", message)


def warn_once(message: str) -> None:
    if message not in _said and len(_said) < _MOST_REMEMBERED:
        _said.add(message)
        warn(message)
