"""The spending cap."""

import asyncio


class Purse:
    """A call's cost is known only afterwards, so each one under way is reckoned at the dearest so far."""

    def __init__(self, cap: float | None) -> None:
        self._cap = cap
        self._spent = 0.0
        self._dearest: float | None = None
        self._under_way = 0
        self._settled = asyncio.Event()

    async def admit(self) -> bool:
        """False once the cap is reached. Each True must be followed by `settle`."""
        while self._cap is not None:
            # Ten times 0.1 is not quite 1.
            left = self._cap * (1 - 1e-9) - self._spent
            if left <= 0:
                return False
            if not self._under_way or (self._dearest is not None and self._under_way * self._dearest < left):
                break
            self._settled.clear()
            await self._settled.wait()
        self._under_way += 1
        return True

    def settle(self, cost: float | None) -> None:
        """None is for a call that failed, which says nothing of what the next will cost."""
        self._under_way -= 1
        if cost is not None:
            self._spent += cost
            self._dearest = max(self._dearest or 0, cost)
        self._settled.set()
