"""Calls an agent that is a Python function."""

import inspect
import time
from collections.abc import Callable

from canaryloop.regression.agents.calls import CallError, CallResult, in_thread, time_limit
from canaryloop.regression.agents.contract import Agent, Request
from canaryloop.regression.agents.function_host import describe, to_json
from canaryloop.regression.agents.hosted import HostedFunction
from canaryloop.regression.runs.reasons import clip


class NamedFunction(Agent):
    """A sync or async function named as `module:function`. It runs in processes that are killed if it hangs."""

    def __init__(self, target: str) -> None:
        self._hosted = HostedFunction(target)

    async def open(self) -> None:
        await self._hosted.load()

    async def call(self, request: Request, seconds: float) -> CallResult:
        return await self._hosted.call([request], seconds)

    async def aclose(self) -> None:
        await self._hosted.aclose()


class Function(Agent):
    """A function of this process. At the time limit, an async one is cancelled and a sync one is abandoned."""

    def __init__(self, function: Callable[[Request], object]) -> None:
        self._function = function

    async def call(self, request: Request, seconds: float) -> CallResult:
        started = time.perf_counter()
        async with time_limit(seconds):
            try:
                result = await in_thread(lambda: self._invoke(request))
                content = to_json(await result if inspect.isawaitable(result) else result)
            except (Exception, SystemExit) as error:
                raise CallError(f"raised {clip(describe(error))}") from error
        return CallResult(content, time.perf_counter() - started)

    def _invoke(self, request: Request) -> object:
        try:
            return self._function(request)
        except StopIteration as error:  # A future cannot hold this exception.
            raise RuntimeError("StopIteration") from error
