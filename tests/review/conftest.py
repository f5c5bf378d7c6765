import pytest

from canaryloop.analysis.sessions.settling.settle import settle
from canaryloop.review.models import Filters, ReviewRequest
from canaryloop.review.queue.intake import take_in
from canaryloop.review.service import ReviewService
from canaryloop.settings import Settings
from tests.analysis.given import NOW, add


class Office:
    """A review service on a real store, with a clock that a test can set."""

    def __init__(self, store):
        self.store, self.now = store, NOW
        self.configure()

    def configure(self, **settings):
        self.settings = Settings(**settings)
        self.review_service = ReviewService(self.store, self.settings, lambda: self.now)

    def send(self, events):
        """Returns the open items."""
        add(self.store, events, NOW)
        settle(self.store, self.settings)
        take_in(self.store, self.settings, self.now)
        return self.items()

    def items(self, status="open", **filters):
        return self.review_service.items(Filters(**filters), status).items

    def review(self, item, decision="confirmed", reviewer="first", **fields):
        return self.review_service.review(item.id, ReviewRequest(reviewer=reviewer, decision=decision, **fields))

    def next(self, reviewer, **filters):
        return self.review_service.next_item(reviewer, Filters(**filters))


@pytest.fixture
def office(store):
    return Office(store)
