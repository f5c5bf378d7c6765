"""Declares periodic work. Each feature supplies its own jobs, and `canaryloop.streams.scheduler` runs them."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Job:
    """A function that the scheduler calls again and again.

    `run` is called at once, and then `every_seconds` after each call ends, whether that call returned or raised.
    A call is skipped when `wanted` returns False.
    """

    name: str
    every_seconds: float
    run: Callable[[], object]
    wanted: Callable[[], bool] = lambda: True
