"""Counts what became of the events, and words the warnings about lost ones."""

from __future__ import annotations

import time
from dataclasses import dataclass

_QUIET_SECONDS = 10


@dataclass(frozen=True)
class Counts:
    """The fate of this client's events in this process. Each event is in exactly one count."""

    sent: int
    """Stored by the service."""
    waiting: int
    dropped: int
    """Given up by the client: the queue was full, the address is unusable, or time ran out at the end."""
    refused: int
    """Turned down by the service."""


class EventCounter:
    """Counts events, and gives one sentence for all that were lost to one cause. The owner does the locking."""

    def __init__(self) -> None:
        self.sent = self.dropped = self.refused = 0
        self._unlogged: dict[tuple[str, str], tuple[int, str]] = {}
        self._quiet_until = 0.0

    def drop(self, count: int, reason: str) -> None:
        self.dropped += count
        self._note("dropped", reason, count, reason)

    def refuse(self, cause: str, reason: str) -> None:
        """Count a refused event. Of the reasons with one cause, only the first is logged."""
        self.refused += 1
        self._note("refused", cause, 1, reason)

    def take_warnings(self, *, at_once: bool) -> list[str]:
        if not self._unlogged or (not at_once and time.monotonic() < self._quiet_until):
            return []
        unlogged, self._unlogged = self._unlogged, {}
        self._quiet_until = time.monotonic() + _QUIET_SECONDS
        return [
            f"{count} {'event was' if count == 1 else 'events were'} {fate}. {reason}"
            for (fate, _), (count, reason) in unlogged.items()
        ]

    def _note(self, fate: str, cause: str, count: int, reason: str) -> None:
        earlier, reason = self._unlogged.get((fate, cause), (0, reason))
        self._unlogged[fate, cause] = earlier + count, reason
