"""Limits how fast one address may send requests."""

import time
from collections import OrderedDict
from collections.abc import Callable

_BURST_SECONDS = 10
_MOST_ADDRESSES = 50_000


class RateLimiter:
    """A token bucket for each address, kept as the time at which it is full again. Use it from one event loop."""

    def __init__(self, per_second: float, clock: Callable[[], float] = time.monotonic) -> None:
        self.per_second, self._clock = per_second, clock
        self._full_at: OrderedDict[str, float] = OrderedDict()

    def take(self, address: str) -> float:
        """Return 0 if the request may go on, or else the seconds until one may. A refused request costs nothing."""
        now, step = self._clock(), 1 / self.per_second
        full_at = max(self._full_at.pop(address, now), now)
        wait = max(0, full_at - now - max(0, _BURST_SECONDS - step))
        self._full_at[address] = full_at if wait else full_at + step
        if len(self._full_at) > _MOST_ADDRESSES:
            self._full_at.popitem(last=False)
        return wait
