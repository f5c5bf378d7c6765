"""Declares how settling follows the inserts into `events`."""

from canaryloop.store.follow import Follower

# Raise the edition when a rule or a definition changes, and all history is read again after the upgrade.
EVENT_BATCHES = Follower("events", "settled_batches", edition=2)
