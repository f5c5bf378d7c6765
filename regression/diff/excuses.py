"""Decides how far a failure in the old run excuses a failure in the new one."""

import re
from collections import defaultdict

from canaryloop.regression.runs.models import Attempt, Layer
from canaryloop.regression.runs.results import CaseResult, case_result

# Paths and line numbers differ between two checkouts of one fault.
_PATHS_AND_LINES = re.compile(r"(?<!\S)[^\s/]*+/\S*|\bline \d+")


def discount_crashes(old: CaseResult, new: CaseResult | None) -> CaseResult:
    """Return the old result, with each crash that may not have been the old version's fault marked as not judged.

    A missing key or a provider's outage looks like any other crash. So a crash excuses a failure only if the new
    version crashed with the same message, and a call that did not reach the agent excuses nothing.
    """
    in_new = {_crash_message(each) for each in new.attempts if not each.reply} if new else set()

    def discounted(attempt: Attempt) -> Attempt:
        if attempt.reply:
            return attempt
        if not attempt.unreached and (not new or not new.failures or _crash_message(attempt) in in_new):
            return attempt
        return as_not_judged(attempt)

    return case_result(old.case, map(discounted, old.attempts), len(old.trials))


def as_not_judged(attempt: Attempt) -> Attempt:
    unknown = [check.model_copy(update={"status": "not_judged"}) for check in attempt.checks]
    return attempt.model_copy(update={"checks": unknown})


def lost_layers(old: CaseResult, new: CaseResult) -> set[Layer]:
    """Return the layers with a check that some wording always passed in the old run, and always fails in the new."""
    return {layer for _, layer, _ in _always(old, "passed") & _always(new, "failed")}


def _always(case: CaseResult, status: str) -> set[tuple[int, Layer, str]]:
    seen = defaultdict(set)
    for attempt in case.planned_attempts:
        for check in attempt.checks:
            seen[attempt.wording, check.layer, check.name].add(check.status)
    return {place for place, statuses in seen.items() if statuses == {status}}


def _crash_message(attempt: Attempt) -> str:
    return _PATHS_AND_LINES.sub("", attempt.checks[0].reason)
