from contextlib import closing

import pytest

from canaryloop_client import Client, _log
from tests.client.receiver import Receiver, serving


@pytest.fixture(autouse=True)
def nothing_said_yet():
    _log._said.clear()


@pytest.fixture
def receiver():
    with serving(Receiver()) as server:
        yield server


@pytest.fixture
def loop(receiver):
    with closing(Client("shop", "v1", url=receiver.url, exit_seconds=0.2)) as client:
        yield client


@pytest.fixture
def sent(loop, receiver):
    def flushed():
        assert loop.flush()
        return receiver.events

    return flushed
