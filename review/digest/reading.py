"""Builds a week's digest."""

from datetime import datetime

from canaryloop.analysis.sessions.inventory import listed, versions_by_agent
from canaryloop.errors import UnknownAgentError
from canaryloop.review.cases.revisions import list_cases
from canaryloop.review.digest.models import Backlog, CaseCounts, Digest, Draft, OldestItem
from canaryloop.review.digest.reviews import POOLED_WEEKS, ReviewsUpTo
from canaryloop.review.digest.traffic import WeekTraffic
from canaryloop.review.models import Filters
from canaryloop.review.queue.reading import Queue
from canaryloop.review.weeks import Week
from canaryloop.settings import Settings
from canaryloop.store.database import Connection

_MAX_DRAFTS = 5

_ADDED = """
    SELECT count(), countIf(reviewed)
    FROM (
        SELECT argMin(JSONHas(body, 'provenance', 'review'), (revision, received)) AS reviewed
        FROM case_revisions
        WHERE revised_at < {end:DateTime64(6, 'UTC')}
        GROUP BY case_id
        HAVING min(revised_at) >= {start:DateTime64(6, 'UTC')}
            AND NOT argMax(retired, (revision, received))
            AND {agent:String} IN ('', argMax(agent, (revision, received)))
    )
"""


def build_digest(queue: Queue, settings: Settings, week: Week, agent: str | None, now: datetime) -> Digest:
    """Return a week's digest for one agent, or for all. An agent that was never seen raises NotFoundError."""
    if agent and agent not in (agents := versions_by_agent(queue.connection)):
        raise UnknownAgentError(agent, listed(list(agents)))
    traffic = WeekTraffic(queue, settings, week, agent, now)
    reviews = ReviewsUpTo(queue.connection, week, agent)
    return Digest(
        week=week.name,
        monday=week.monday,
        time_zone=week.zone.key,
        agent=agent or None,
        made_at=now,
        over=week.end <= now,
        pooled_weeks=POOLED_WEEKS,
        volume=traffic.volume(),
        volume_before=WeekTraffic(queue, settings, week.plus(-1), agent, now).volume(),
        decisions=reviews.decisions(),
        largest_groups=traffic.largest_groups(),
        came_back=traffic.came_back(),
        cases=_count_cases(queue.connection, week, agent),
        backlog=_read_backlog(queue, agent),
        signals=reviews.signals(),
        missed=reviews.missed(traffic.unflagged()),
        agreement=reviews.agreement(),
    )


def _count_cases(connection: Connection, week: Week, agent: str | None) -> CaseCounts:
    added, from_reviews = connection.rows(_ADDED, start=week.start, end=week.end, agent=agent or "")[0]
    drafts = [each for each in list_cases(connection, agent) if each.status == "draft"]
    oldest = [each.whole() for each in sorted(drafts, key=lambda each: each.revised_us)[:_MAX_DRAFTS]]
    return CaseCounts(
        added=added,
        from_reviews=from_reviews,
        drafts=len(drafts),
        oldest_drafts=[Draft(case_id=each.case.case_id, question=each.case.question) for each in oldest],
    )


def _read_backlog(queue: Queue, agent: str | None) -> Backlog:
    listing = queue.listing(Filters(agent=agent or None))
    places = listing.having("open")
    first = places[listing.column("first_seen")[places].argsort(kind="stable")[:1]]
    oldest = [OldestItem.model_validate(row | {"item": row["id"]}) for row in queue.rows(listing.ids(first))]
    return Backlog(
        items=places.size,
        sessions=int(listing.column("size")[places].sum()),
        came_back=sum(state.came_back for state in listing.reviewed.values()),
        oldest=oldest[0] if oldest else None,
    )
