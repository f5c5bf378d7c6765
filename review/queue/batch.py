"""Chooses a week's batch: what is left of the budget, filled with the open items that matter most.

The batch is worked out whenever it is asked for. So a grave failure on Thursday still gets in, and whatever is not
reviewed is there again next week.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from canaryloop.review.models import Filters
from canaryloop.review.queue.reading import Listing, Places, Queue
from canaryloop.review.queue.status import STANDING_REVIEWS
from canaryloop.review.weeks import Week

# Samples and second reviews take at most a part of what is left, so that a small budget still goes to failures.
_MOST_EXTRAS = 0.5

_DECISIONS = f"""
    SELECT count()
    FROM ({STANDING_REVIEWS})
    WHERE decision != 'unsure' AND ({{agent:String}} = '' OR agent = {{agent:String}})
        AND time >= {{start:DateTime64(6, 'UTC')}} AND time < {{end:DateTime64(6, 'UTC')}}
"""


class Lineup(NamedTuple):
    """The ids that are still to be reviewed, in order, with the numbers of decided and of open items."""

    ids: list[str]
    reviewed: int
    backlog: int


def count_decisions(queue: Queue, agent: str | None, week: Week) -> int:
    """Return how much of the week's budget has been spent."""
    given = {"agent": agent or "", "start": week.start, "end": week.end}
    key = ("decisions", agent, week.name)
    return queue.recall(key, ("reviews",), lambda: int(queue.connection.value(_DECISIONS, **given)))


def line_up(
    queue: Queue,
    filters: Filters,
    week: Week,
    budget: int,
    *,
    reviewer: str | None = None,
    without: Collection[str] = (),
    past_budget: bool = False,
) -> Lineup:
    """Return what is left of the week's batch. A `reviewer` is not asked for a second review of their own."""
    reviewed, listing = count_decisions(queue, filters.agent, week), queue.listing(filters)
    room = budget if past_budget else max(0, budget - reviewed)
    failures, samples = listing.having("open"), listing.having("open", samples=True)
    waiting = np.array([place for place, state in listing.reviewed.items() if state.second_review], np.intp)
    seconds = [item for item in listing.ids(listing.ranked(waiting)) if reviewer not in queue.decided[item].reviewers]
    ranked = listing.ids(_spread(listing, failures, room + len(without)))
    extras = listing.ids(listing.ranked(samples)) + seconds
    ranked, extras = ([item for item in ids if item not in without] for ids in (ranked, extras))
    extras = extras[: max(int(room * _MOST_EXTRAS), room - len(ranked))]
    backlog = (samples if filters.reason == "sample" else failures).size
    return Lineup(_interleave(ranked[: room - len(extras)], extras, reviewed, budget), reviewed, backlog)


def _spread(listing: Listing, places: Places, count: int) -> Places:
    """Return the `count` best places, where an item counts for less the more of its scenario are ahead of it."""
    places = listing.ranked(places)
    strata = listing.column("stratum")[places]
    order = np.argsort(strata, kind="stable")
    ahead = np.empty_like(order)
    ahead[order] = np.arange(order.size) - np.searchsorted(strata[order], strata[order])
    places, ahead = places[ahead < count], ahead[ahead < count]
    return places[np.argsort(-listing.priority[places] / np.sqrt(1 + ahead), kind="stable")[:count]]


def _interleave(ranked: list[str], extras: list[str], reviewed: int, budget: int) -> list[str]:
    """Put samples and second reviews at fixed places of the week, so that a reviewer who stops early meets some."""
    every = max(2, min(10, budget // max(1, len(extras))))
    order, failures, others = [], ranked[::-1], extras[::-1]
    for place in range(reviewed + 1, reviewed + 1 + len(ranked) + len(extras)):
        order.append((others if others and (place % every == 0 or not failures) else failures).pop())
    return order
