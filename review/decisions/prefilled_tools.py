"""Finds and clears the expected tools that a case took from its failed turn, and that no person chose.

Such a case requires the very call that may have been the fault. Only the first release made them.
"""

from collections.abc import Collection
from datetime import datetime

from canaryloop.errors import InputError
from canaryloop.review.cases.models import Case
from canaryloop.review.cases.revisions import StoredCase, append, following, read_cases
from canaryloop.settings import Settings
from canaryloop.store.claims import claimed
from canaryloop.store.database import Connection, Store

_NAMED = """
    SELECT item, groupUniqArrayArray(JSONExtract(request, 'expected_tools', 'Array(String)'))
    FROM reviews
    GROUP BY item
"""
# Only a promotion changes the provenance, so a revision that keeps it was made by hand.
_EDITED = """
    SELECT case_id
    FROM case_revisions
    GROUP BY case_id, JSONExtractRaw(body, 'provenance')
    HAVING uniqExact(JSONExtractRaw(body, 'expected_tools')) > 1
"""


def find_prefilled(connection: Connection, settings: Settings, agent: str | None = None) -> list[StoredCase]:
    """Return the cases, apart from retired ones, whose expected tools were only prefilled."""
    named = {item: set(tools) for item, tools in connection.rows(_NAMED)}
    edited = {case_id for (case_id,) in connection.rows(_EDITED)}

    def is_prefilled(case: Case) -> bool:
        if not (case.expected_tools and case.provenance and case.provenance.review) or case.case_id in edited:
            return False
        if case.provenance.prefilled_tools is False:
            return False
        if case.provenance.item in named:
            return not set(case.expected_tools) <= named[case.provenance.item]
        # The case was imported without its reviews, so only its own fields can tell.
        called = {call.name for call in case.recorded_tools} - set(settings.handoff_tools)
        return set(case.expected_tools) == called

    return [each for each in read_cases(connection, agent) if not each.retired and is_prefilled(each.case)]


def clear_prefilled(
    store: Store, settings: Settings, agent: str | None, case_ids: Collection[str], *, by: str, now: datetime
) -> list[StoredCase]:
    """Clear the tools of the named cases, or of all that `find_prefilled` gives. Return those cases as they were."""
    with claimed(store, "reviews") as connection:
        found = find_prefilled(connection, settings, agent)
        found = [each for each in found if not case_ids or each.case.case_id in case_ids]
        if others := sorted(set(case_ids) - {each.case.case_id for each in found}):
            raise InputError(f"There is no case {others[0]!r} whose tools were only prefilled. Nothing was changed.")
        cleared = [(each, each.case.model_copy(update={"expected_tools": []})) for each in found]
        note = "Cleared the tools that were only prefilled."
        append(connection, [following(last, case, by=by, note=note, now=now) for last, case in cleared])
    return found
