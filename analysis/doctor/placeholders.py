"""The finding on turns that are sent under a placeholder session id."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from canaryloop.analysis.comparison.warnings.recent_traffic import is_too_many
from canaryloop.analysis.doctor import fixes
from canaryloop.analysis.doctor.models import Finding
from canaryloop.analysis.doctor.unmatched import MOST_EXAMPLES, quoted
from canaryloop.phrases import counted
from canaryloop.session_ids import IS_DERIVED_SQL, PLACEHOLDER_SQL
from canaryloop.sources import Route
from canaryloop.store.database import Connection

_SESSIONS = f"""
    SELECT
        uniqIf(session_id, {IS_DERIVED_SQL}),
        uniqIf(session_id, NOT {IS_DERIVED_SQL}),
        arraySort(groupUniqArrayIf(version, {IS_DERIVED_SQL})),
        arraySort(groupUniqArrayIf({PLACEHOLDER_SQL}, {IS_DERIVED_SQL}))
    FROM sessions
    WHERE agent = {{agent:String}} AND received >= {{since:DateTime64(6, 'UTC')}} AND NOT deleted
"""


def check_placeholders(
    connection: Connection, agent: str, routes: Sequence[Route], since: datetime
) -> Iterator[Finding]:
    """Yield a finding if any of the sessions that changed lately stands in for a placeholder."""
    lone, others, versions, placeholders = connection.rows(_SESSIONS, agent=agent, since=since)[0]
    if lone:
        yield Finding(
            level="warning" if is_too_many(lone, others) else "note",
            code="placeholder_session",
            agent=agent,
            versions=versions,
            message=f"A placeholder stands for the session id of {counted(lone, 'turn')}.",
            effect="Each counts as a session of its own, so it shows no re-ask or pushback, and can have no outcome.",
            count=lone,
            examples=[f"session {quoted(name)}" for name in placeholders[:MOST_EXAMPLES]],
            fix=fixes.for_signal("session", routes),
        )
