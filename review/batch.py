"""A week's batch: what is left of the budget, filled with the open items that matter most.

It is worked out whenever it is asked for. So a grave failure on Thursday still gets in, and whatever is not reviewed
is simply there again next week.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from canaryloop.review.models import Filters
from canaryloop.review.queue import STANDING_REVIEWS, Queue
from canaryloop.review.weeks import Week

_MOST_CANDIDATES = 3000
# Samples and second reviews take at most a part of what is left, so that a small budget still goes to failures.
_MOST_EXTRAS = 0.5


class Lineup(NamedTuple):
    ids: list[str]
    reviewed: int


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
    """The ids that are still to be reviewed, in order. A `reviewer` is not asked for a second review of their own."""
    done = queue.connection.records(
        f"""
        SELECT count() AS reviewed, countIf(has(reasons, 'sample')) AS samples
        FROM ({STANDING_REVIEWS})
        WHERE decision != 'unsure' AND ({{agent:String}} = '' OR agent = {{agent:String}})
            AND time >= {{start:DateTime64(6, 'UTC')}} AND time < {{end:DateTime64(6, 'UTC')}}
        """,
        agent=filters.agent or "",
        start=week.start,
        end=week.end,
    )[0]
    room = budget if past_budget else budget - done["reviewed"]
    if room <= 0:
        return Lineup([], done["reviewed"])
    rows = queue.select(
        "id, agent, scenario, priority, second_review OR sample_week != '' AS extra",
        filters,
        f"""
        AND (status = 'open' OR second_review AND NOT has(deciders, {{reviewer:String}}))
        AND id NOT IN {{without:Array(String)}}
        ORDER BY extra DESC, priority DESC, last_seen DESC, id
        LIMIT {{room:UInt32}} BY agent, scenario, extra
        LIMIT {_MOST_CANDIDATES}
        """,
        reviewer=reviewer or "",
        without=list(without),
        room=room,
    )
    ranked, extras = (
        spread([row for row in rows if not row["extra"]], room),
        [row["id"] for row in rows if row["extra"]],
    )
    extras = extras[: max(int(room * _MOST_EXTRAS), room - len(ranked))]
    return Lineup(_interleave(ranked[: room - len(extras)], extras, done["reviewed"], budget), done["reviewed"])


def spread(rows: Sequence[dict[str, Any]], room: int) -> list[str]:
    """Rows come by falling priority. Each counts for less the more of its scenario are ahead of it."""
    ahead: Counter[tuple[str, str]] = Counter()
    worth = {}
    for row in rows:
        ahead[row["agent"], row["scenario"]] += 1
        worth[row["id"]] = row["priority"] / ahead[row["agent"], row["scenario"]] ** 0.5
    return sorted(worth, key=lambda item: -worth[item])[:room]


def _interleave(ranked: list[str], extras: list[str], reviewed: int, budget: int) -> list[str]:
    """Extras take fixed places in the week, so that a reviewer who stops early has still met some."""
    every = max(2, min(10, budget // max(1, len(extras))))
    order, failures, others = [], ranked[::-1], extras[::-1]
    for place in range(reviewed + 1, reviewed + 1 + len(ranked) + len(extras)):
        order.append((others if others and (place % every == 0 or not failures) else failures).pop())
    return order
