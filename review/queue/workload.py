"""Measures how much review work each agent has waiting, and how many cases it has."""

from collections import Counter
from datetime import UTC, datetime

import numpy as np
from pydantic import BaseModel, Field

from canaryloop.review.cases.revisions import Status, list_cases
from canaryloop.review.models import Filters
from canaryloop.review.queue.reading import Queue


class Workload(BaseModel):
    agent: str = Field(description="Empty for the cases that name none.")
    open_items: int = 0
    oldest_item: datetime | None = Field(None, description="When the oldest open item first failed.")
    last_review: datetime | None = None
    cases: dict[Status, int] = {"active": 0, "draft": 0, "retired": 0}


def measure_workloads(queue: Queue) -> list[Workload]:
    """Return the workload of each agent that has items, reviews or cases, the one with the most open items first."""
    connection, listing = queue.connection, queue.listing(Filters())
    cases = queue.recall(
        "case counts",
        ("case_revisions",),
        lambda: Counter((each.labels.agent or "", each.status) for each in list_cases(connection)),
    )
    reviewed = connection.rows("SELECT agent, max(time) FROM reviews GROUP BY agent")
    places = listing.having("open")
    agents, first_seen = listing.column("agent")[places], listing.column("first_seen")[places]
    names = {*agents, *(agent for agent, _ in reviewed), *(agent for agent, _ in cases)}
    found = {name: Workload(agent=name) for name in sorted(names)}
    for name, count in Counter(agents).items():
        # Of a plain string, numpy would drop a NUL at the end.
        oldest = np.datetime64(first_seen[agents == np.array(name, object)].min(), "us").item()
        found[name].open_items, found[name].oldest_item = count, oldest.replace(tzinfo=UTC)
    for name, time in reviewed:
        found[name].last_review = time
    for (name, status), count in cases.items():
        found[name].cases[status] = count
    return sorted(found.values(), key=lambda each: -each.open_items)
