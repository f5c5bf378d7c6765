"""What became of the events."""

from __future__ import annotations

import time
from dataclasses import dataclass

_QUIET_SECONDS = 10


@dataclass(frozen=True)
class Counts:
    """Each event of this client in this process is in exactly one of these."""

    sent: int
    """Stored by the service."""
    waiting: int
    dropped: int
    """Given up by the client: the queue was full, the address is unusable, or time ran out at the end."""
    refused: int
    """Turned down by the service."""


class Ledger:
    """Each lost event is told in one sentence, with the others of its cause. The owner does the locking."""

    def __init__(self) -> None:
        self.sent = self.dropped = self.refused = 0
        self._untold: dict[tuple[str, str], tuple[int, str]] = {}
        self._quiet_until = 0.0

    def drop(self, count: int, reason: str) -> None:
        self.dropped += count
        self._note("dropped", reason, count, reason)

    def refuse(self, cause: str, reason: str) -> None:
        """Of the reasons with one cause, the first is told."""
        self.refused += 1
        self._note("refused", cause, 1, reason)

    def tell(self, *, at_once: bool) -> list[str]:
        if not self._untold or (not at_once and time.monotonic() < self._quiet_until):
            return []
        untold, self._untold = self._untold, {}
        self._quiet_until = time.monotonic() + _QUIET_SECONDS
        return [
            f"{count} {'event was' if count == 1 else 'events were'} {fate}. {reason}"
            for (fate, _), (count, reason) in untold.items()
        ]

    def _note(self, fate: str, cause: str, count: int, reason: str) -> None:
        earlier, reason = self._untold.get((fate, cause), (0, reason))
        self._untold[fate, cause] = earlier + count, reason
