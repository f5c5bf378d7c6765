"""How far a failure in OLD excuses one in NEW."""

import re
from collections import defaultdict

from canaryloop.regression.diff.outcomes import planned_attempts
from canaryloop.regression.runs.models import UNREACHED, Attempt, Layer
from canaryloop.regression.runs.results import CaseResult, case_result

# They differ between two checkouts of one fault.
_PLACES = re.compile(r"(?<!\S)[^\s/]*+/\S*|\bline \d+")


def as_evidence(old: CaseResult, new: CaseResult | None) -> CaseResult:
    """OLD's case, in which a call that may have failed through no fault of the old version has no result.

    A missing key or a provider's outage looks like any other crash. So a call with no reply stands against a failure
    only if NEW broke down in the same words, and one that did not reach the agent never stands.
    """
    in_new = {_breakdown(each) for each in new.attempts if not each.reply} if new else set()

    def weighed(attempt: Attempt) -> Attempt:
        if attempt.reply:
            return attempt
        if attempt.checks[0].name != UNREACHED and (not new or not new.failures or _breakdown(attempt) in in_new):
            return attempt
        unknown = [check.model_copy(update={"status": "not_judged"}) for check in attempt.checks]
        return attempt.model_copy(update={"checks": unknown})

    return case_result(old.case, map(weighed, old.attempts), len(old.trials))


def lost_layers(old: CaseResult, new: CaseResult) -> set[Layer]:
    """Those with a check that some wording always passed in OLD, and always fails in NEW."""
    return {layer for _, layer, _ in _always(old, "passed") & _always(new, "failed")}


def _always(case: CaseResult, status: str) -> set[tuple[int, Layer, str]]:
    seen = defaultdict(set)
    for attempt in planned_attempts(case):
        for check in attempt.checks:
            seen[attempt.wording, check.layer, check.name].add(check.status)
    return {place for place, statuses in seen.items() if statuses == {status}}


def _breakdown(attempt: Attempt) -> str:
    return _PLACES.sub("", attempt.checks[0].reason)
