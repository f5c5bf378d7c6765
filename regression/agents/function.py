import inspect
import time
from collections.abc import Callable

from canaryloop.regression.agents.contract import Agent, Request
from canaryloop.regression.runs.calls import CallError, Hosted, Returned, clip, in_thread, within
from canaryloop.regression.runs.function_host import describe, to_json


class NamedFunction(Agent):
    """`module:function`, sync or async, in processes that are ended when it hangs."""

    def __init__(self, target: str) -> None:
        self._hosted = Hosted(target)

    async def open(self) -> None:
        await self._hosted.load()

    async def call(self, request: Request, seconds: float) -> Returned:
        return await self._hosted.call([request], seconds)

    async def aclose(self) -> None:
        await self._hosted.aclose()


class Function(Agent):
    """A function of this process. When its time is up, an async one is cancelled and a sync one is left behind."""

    def __init__(self, function: Callable[[Request], object]) -> None:
        self._function = function

    async def call(self, request: Request, seconds: float) -> Returned:
        started = time.perf_counter()
        async with within(seconds):
            try:
                result = await in_thread(lambda: self._begin(request))
                content = to_json(await result if inspect.isawaitable(result) else result)
            except (Exception, SystemExit) as error:
                raise CallError(f"raised {clip(describe(error))}") from error
        return Returned(content, time.perf_counter() - started)

    def _begin(self, request: Request) -> object:
        try:
            return self._function(request)
        except StopIteration as error:  # No future can carry it.
            raise RuntimeError("StopIteration") from error
