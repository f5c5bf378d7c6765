"""Fixtures for tests whose opening events are queued together. See `tests.analysis.together`."""

import pytest

from canaryloop.review.queue.intake import take_in
from tests.analysis.given import NOW, SETTINGS
from tests.analysis.together import agent_of, sent_by, settled_together
from tests.review.conftest import Office


class AgentOffice(Office):
    """An office that sends and lists only for one agent."""

    def __init__(self, store, agent):
        super().__init__(store)
        self.agent = agent

    def send(self, events):
        return super().send(sent_by(self.agent, events))

    def items(self, status="open", **filters):
        return super().items(status, agent=self.agent, **filters)

    def next(self, reviewer, **filters):
        return super().next(reviewer, agent=self.agent, **filters)


@pytest.fixture(scope="module")
def queued_store(request):
    with settled_together(request) as store:
        take_in(store, SETTINGS, NOW)
        yield store


@pytest.fixture
def queued(queued_store, request):
    """The office of this test's agent, with the test's opening events in the queue."""
    return AgentOffice(queued_store, agent_of(request.node))
