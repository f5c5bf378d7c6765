"""Awaits many requests to the judge, reports their progress and adds up their cost."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TypeVar

Progress = Callable[[int, int], None]
_Result = TypeVar("_Result")


async def gather(work: Sequence[Awaitable[_Result]], progress: Progress) -> list[_Result]:
    tasks = [asyncio.ensure_future(each) for each in work]
    for done, task in enumerate(asyncio.as_completed(tasks), 1):
        await task
        progress(done, len(tasks))
    return [task.result() for task in tasks]


def total_cost(costs: Iterable[float | None]) -> float | None:
    """Return the sum of the costs, or None if any is unknown."""
    parts = list(costs)
    return None if None in parts else sum(filter(None, parts), 0.0)
