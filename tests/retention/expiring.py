"""An expiry run at a chosen minute."""

from canaryloop.clock import utc_now
from tests.analysis.given import at

DAY = 24 * 60


def expire(office, expiry, minute=DAY):
    expiry(office.store, office.settings, at(minute), utc_now())
