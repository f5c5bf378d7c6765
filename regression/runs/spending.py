"""Stops a run at its spending cap."""

import asyncio


class SpendingCap:
    """A cap on a run's cost. A call's cost is known only afterwards, so one in flight counts as the highest so far."""

    def __init__(self, cap: float | None) -> None:
        self._cap = cap
        self._spent = 0.0
        self._highest_cost: float | None = None
        self._in_flight = 0
        self._recorded = asyncio.Event()

    async def admit(self) -> bool:
        """Wait for room for a call, or return False if the cap is reached. Follow each True with `record`."""
        while self._cap is not None:
            # Ten times 0.1 is not quite 1.
            left = self._cap * (1 - 1e-9) - self._spent
            if left <= 0:
                return False
            if not self._in_flight or (self._highest_cost is not None and self._in_flight * self._highest_cost < left):
                break
            self._recorded.clear()
            await self._recorded.wait()
        self._in_flight += 1
        return True

    def record(self, cost: float | None) -> None:
        """Record a call's cost. None is for a failed call, which says nothing about what the next will cost."""
        self._in_flight -= 1
        if cost is not None:
            self._spent += cost
            self._highest_cost = max(self._highest_cost or 0, cost)
        self._recorded.set()
