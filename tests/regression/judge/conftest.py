import asyncio

import pytest

from canaryloop.regression.judge.judging import open_judge
from canaryloop.settings import Settings
from tests.judge_server import judge_server


@pytest.fixture
def server():
    with judge_server() as server:
        yield server


@pytest.fixture
def with_judge(server, tmp_path):
    """Opens a judge on the scripted server, and awaits `work(judge)`."""

    def run(work, **settings):
        async def opened():
            async with open_judge(Settings(**server.settings(tmp_path, **settings))) as judge:
                result = work(judge)
                return await result if asyncio.iscoroutine(result) else result

        return asyncio.run(opened())

    return run
